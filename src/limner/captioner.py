"""The public face: media in, captions out."""

import hashlib
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, overload

import numpy as np

from limner.captions import Caption, CaptionOptions, check_counts
from limner.config import Kind
from limner.errors import MediaError, UsageError
from limner.media import SegmentLengths, Source, fit_frames, guess_kind, read_media, read_parts, source_path
from limner.runtimes.runtime import Extractors, Runtime
from limner.runtimes.steering import steer
from limner.search import search
from limner.segments import TimedCaption, join_equal_neighbours
from limner.store.feature_cache import Features, content_digest, read_features
from limner.store.model_folder import BUILT_IN, CONFIG, TOKENIZER, WEIGHTS, open_model
from limner.text import as_sentence

log = logging.getLogger(__name__)

_CACHED_BATCH = 64


@dataclass(frozen=True)
class _Input:
    path: str | None
    kind: Kind
    content: np.ndarray | Features  # fitted frames, or their features


class Captioner:
    """Describes images and videos. Get one from `limner.load`."""

    def __init__(self, image: Runtime, video: Runtime) -> None:
        self._runtimes: dict[Kind, Runtime] = {"image": image, "video": video}

    def caption(
        self,
        source: Source,
        options: CaptionOptions | None = None,
        *,
        beam: int | None = None,
        raw: bool = False,
    ) -> Caption:
        """Describe a path, a file's bytes, a PIL image or an RGB array. Raises MediaError if it is bad.

        `beam` and `raw` are short for the `options` of the same names.
        """
        return next(self.caption_many([source], options, beam=beam, raw=raw))

    @overload
    def caption_many(
        self,
        sources: Iterable[Source],
        options: CaptionOptions | None = ...,
        *,
        beam: int | None = ...,
        raw: bool = ...,
        batch_size: int = ...,
    ) -> Iterator[Caption]: ...

    @overload
    def caption_many(
        self,
        sources: Iterable[Source],
        options: CaptionOptions | None = ...,
        *,
        beam: int | None = ...,
        raw: bool = ...,
        batch_size: int = ...,
        errors: Literal["raise", "yield"],
    ) -> Iterator[Caption | MediaError]: ...

    def caption_many(
        self,
        sources: Iterable[Source],
        options: CaptionOptions | None = None,
        *,
        beam: int | None = None,
        raw: bool = False,
        batch_size: int = 8,
        errors: Literal["raise", "yield"] = "raise",
    ) -> Iterator[Caption | MediaError]:
        """Describe each source: lazily, in batches of about `batch_size` frames, and in order.

        A bad file raises MediaError at its turn or, with errors="yield", takes its place in the results.
        """
        if isinstance(sources, str | bytes | os.PathLike):
            raise UsageError("caption_many takes several sources; use caption for one")
        if errors not in ("raise", "yield"):
            raise UsageError(f"errors must be 'raise' or 'yield', not {errors!r}")
        check_counts(batch_size=batch_size)
        chosen = _with_shorthands(options, beam, raw)
        batches = self._read_batches(sources, batch_size)
        results = (result for batch in batches for result in self._describe(batch, chosen))
        return results if errors == "yield" else map(_raise_if_error, results)

    def caption_segments(
        self, source: Source, options: CaptionOptions | None = None, *, lengths: SegmentLengths | None = None
    ) -> Iterator[Caption]:
        """Describe a long video shot by shot, lazily. Each caption has a `start` and an `end`.

        Neighbours with the same text are joined. An image gives its one caption, without times.
        """
        parts = self._caption_parts(source, options or CaptionOptions(), lengths or SegmentLengths())
        segments = join_equal_neighbours(parts)
        yield next(segments, None) or self.caption(source, options)
        yield from segments

    def caption_cached(
        self, paths: Sequence[Path], options: CaptionOptions | None = None, *, beam: int | None = None
    ) -> Iterator[Caption | MediaError]:
        """The same captions by way of the feature cache, for files that will be captioned again."""
        chosen = _with_shorthands(options, beam, raw=False)
        for start in range(0, len(paths), _CACHED_BATCH):
            yield from self._describe(self._read_cached(paths[start : start + _CACHED_BATCH]), chosen)

    def fingerprint(self) -> str:
        """The models' names and a digest of their files, which tells a retrained model from the old one."""
        models = {runtime.model.name: runtime.model.folder for runtime in self._runtimes.values()}
        digest = hashlib.sha256()
        for folder in models.values():
            for name in (CONFIG, WEIGHTS, TOKENIZER):
                with (folder / name).open("rb") as file:
                    digest.update(content_digest(file).encode())
        return f"{'+'.join(models)} ({digest.hexdigest()[:12]})"

    def _caption_parts(
        self, source: Source, options: CaptionOptions, lengths: SegmentLengths
    ) -> Iterator[TimedCaption]:
        runtime = self._runtimes["video"]
        config = runtime.model.config
        parts = read_parts(
            source,
            lengths,
            config.model.frames,
            lambda frame: fit_frames([frame], config.backbone.preprocessing)[0],
        )
        for number, part in enumerate(parts):
            if number == 0:
                self._warn_of_image_model(source, "the middle frame of each part")
            [caption] = _caption(runtime, [_Input(source_path(source), "video", part.frames)], options)
            yield part.start, part.end, caption

    def _warn_of_image_model(self, video: Source, seen: str) -> None:
        model = self._runtimes["video"].model
        if model.config.model.kind == "image":
            log.warning(
                "%s: %s is an image model and reads only %s", source_path(video) or "video", model.name, seen
            )

    def _read_batches(self, sources: Iterable[Source], size: int) -> Iterator[list[_Input | MediaError]]:
        batch: list[_Input | MediaError] = []
        frames = 0
        for source in sources:
            batch.append(read := self._read(source))
            frames += len(read.content) if isinstance(read, _Input) else 1
            if frames >= size:
                yield batch
                batch, frames = [], 0
        if batch:
            yield batch

    def _read(self, source: Source) -> _Input | MediaError:
        try:
            media = read_media(source, self._runtimes["video"].model.config.model.frames)
        except MediaError as error:
            return error
        if media.kind == "video":
            self._warn_of_image_model(source, "the middle frame")
        preprocessing = self._runtimes[media.kind].model.config.backbone.preprocessing
        return _Input(source_path(source), media.kind, fit_frames(media.frames, preprocessing))

    def _read_cached(self, paths: Sequence[Path]) -> list[_Input | MediaError]:
        read: dict[Path, _Input | MediaError] = {}
        kinds = {path: guess_kind(path) for path in paths}
        for kind, runtime in self._runtimes.items():
            chosen, names = [path for path in kinds if kinds[path] == kind], runtime.model.config.model.inputs
            for path, entry in zip(chosen, runtime.cache_files(chosen), strict=True):
                if isinstance(entry, MediaError):
                    read[path] = entry
                else:
                    read[path] = _Input(str(path), kind, read_features(entry, names))
        return [read[path] for path in paths]

    def _describe(
        self, batch: Sequence[_Input | MediaError], options: CaptionOptions
    ) -> Iterator[Caption | MediaError]:
        inputs = [each for each in batch if isinstance(each, _Input)]
        captions = {
            kind: _caption(runtime, [each for each in inputs if each.kind == kind], options)
            for kind, runtime in self._runtimes.items()
        }
        return (each if isinstance(each, MediaError) else next(captions[each.kind]) for each in batch)


def load(model: str | os.PathLike[str] | None = None, *, device: str = "auto") -> Captioner:
    """Load a built-in name, a model folder or a Hugging Face repository id.

    Without one, images go to `mfeam` and videos to `uat`. `device` is "auto" or a PyTorch device.
    """
    extractors: Extractors = {}
    if model is None:
        return Captioner(
            **{kind: Runtime(open_model(name), device, extractors) for kind, name in BUILT_IN.items()}
        )
    runtime = Runtime(open_model(model), device, extractors)
    return Captioner(runtime, runtime)


def _caption(runtime: Runtime, inputs: Sequence[_Input], options: CaptionOptions) -> Iterator[Caption]:
    """Runs the model when its first caption is asked for."""
    model = runtime.model
    decoding = options.applied_to(model.config.decoding)
    extracted = iter(
        runtime.extract([each.content for each in inputs if isinstance(each.content, np.ndarray)])
    )
    features = [next(extracted) if isinstance(each.content, np.ndarray) else each.content for each in inputs]
    found = search(runtime.start_search(features), decoding, steer(model.tokenizer, decoding))
    for each, (hypothesis, *_) in zip(inputs, found, strict=True):
        text = model.tokenizer.decode(hypothesis.tokens)
        text = as_sentence(text) if decoding.sentences else text
        yield Caption(text, hypothesis.confidence, each.kind, model.name, each.path)


def _with_shorthands(options: CaptionOptions | None, beam: int | None, raw: bool) -> CaptionOptions:
    options = options or CaptionOptions()
    return replace(options, beam=options.beam if beam is None else beam, raw=raw or options.raw)


def _raise_if_error(result: Caption | MediaError) -> Caption:
    if isinstance(result, MediaError):
        raise result
    return result
