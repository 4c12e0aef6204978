"""The public face: media in, captions out."""

import hashlib
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, overload

from limner.captions import Candidate, Caption, CaptionOptions, check_counts
from limner.config import Kind
from limner.environment import usable_cores
from limner.errors import MediaError, UsageError
from limner.explanations import Explanation
from limner.media.prefetch import map_ahead
from limner.media.reader import Source, guess_kind, read_media, read_parts, source_path
from limner.media.shots import SegmentLengths
from limner.runtimes.engine import Engine
from limner.runtimes.runtime import Content, Runtime
from limner.runtimes.stored import Extractors, StoredRuntime
from limner.segments import TimedCaption, join_equal_neighbours
from limner.store.model_folder import BUILT_IN, find_model, is_hub_model, read_model

log = logging.getLogger(__name__)

ModelName = str | os.PathLike[str]
_CACHED_BATCH = 64
_MOST_READERS = 8  # each may hold a picture at its full size


@dataclass(frozen=True)
class _Input:
    path: str | None
    kind: Kind
    content: Content


class Captioner:
    """Describes images and videos. Get one from `limner.load`."""

    def __init__(self, image: Runtime, video: Runtime) -> None:
        self._runtimes: dict[Kind, Runtime] = {"image": image, "video": video}
        self.batch_size = image.engine.batch_size
        # Limner's own models are quick and take no prompt; a vision-language model is the reverse.
        self.is_quick = isinstance(image, StoredRuntime)
        self.takes_prompts = not any(isinstance(each, StoredRuntime) for each in (image, video))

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
        batch_size: int | None = ...,
    ) -> Iterator[Caption]: ...

    @overload
    def caption_many(
        self,
        sources: Iterable[Source],
        options: CaptionOptions | None = ...,
        *,
        beam: int | None = ...,
        raw: bool = ...,
        batch_size: int | None = ...,
        errors: Literal["raise", "yield"],
    ) -> Iterator[Caption | MediaError]: ...

    def caption_many(
        self,
        sources: Iterable[Source],
        options: CaptionOptions | None = None,
        *,
        beam: int | None = None,
        raw: bool = False,
        batch_size: int | None = None,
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
        self.check(chosen)
        batches = self._read_batches(sources, batch_size or self.batch_size)
        results = (result for batch in batches for result in self._describe(batch, chosen))
        return results if errors == "yield" else map(_raise_if_error, results)

    def caption_segments(
        self, source: Source, options: CaptionOptions | None = None, *, lengths: SegmentLengths | None = None
    ) -> Iterator[Caption]:
        """Describe a long video shot by shot, lazily. Each caption has a `start` and an `end`.

        Neighbours with the same text are joined. An image gives its one caption, without times.
        """
        self.check(options := options or CaptionOptions())
        parts = self._caption_parts(source, options, lengths or SegmentLengths())
        segments = join_equal_neighbours(parts)
        yield next(segments, None) or self.caption(source, options)
        yield from segments

    def caption_cached(
        self, paths: Sequence[Path], options: CaptionOptions | None = None, *, beam: int | None = None
    ) -> Iterator[Caption | MediaError]:
        """The same captions by way of the feature cache, for files that will be captioned again."""
        chosen = _with_shorthands(options, beam, raw=False)
        self.check(chosen)
        for start in range(0, len(paths), _CACHED_BATCH):
            yield from self._describe(self._read_cached(paths[start : start + _CACHED_BATCH]), chosen)

    def explain(self, source: Source, options: CaptionOptions | None = None) -> Explanation:
        """For each word of the caption, the regions of an image, or the frames and steps of a video."""
        self.check(options := options or CaptionOptions())
        media = read_media(source, self._runtimes["video"].frames, self._side_needed)
        runtime = self._runtimes[media.kind]
        if not isinstance(runtime, StoredRuntime):
            raise UsageError(f"{runtime.name} cannot be explained; only models that Limner trained can")
        read = _Input(source_path(source), media.kind, frames := runtime.fit(media.frames))
        found, words = runtime.explain(frames, options)
        return Explanation(
            _raise_if_error(_as_caption(runtime, read, found)), runtime.as_seen(media.frames), words
        )

    def check(self, options: CaptionOptions) -> None:
        """Raise UsageError for an option that a model cannot follow."""
        for runtime in self._runtimes.values():
            runtime.check(options)

    def fingerprint(self) -> str:
        """The models' names and a digest of their files, which tells a retrained model from the old one."""
        models = {runtime.name: runtime.fingerprint() for runtime in self._runtimes.values()}
        return f"{'+'.join(models)} ({hashlib.sha256(' '.join(models.values()).encode()).hexdigest()[:12]})"

    @property
    def _side_needed(self) -> int:
        return self._runtimes["image"].side_needed

    def _caption_parts(
        self, source: Source, options: CaptionOptions, lengths: SegmentLengths
    ) -> Iterator[TimedCaption]:
        runtime = self._runtimes["video"]
        parts = read_parts(source, lengths, runtime.frames, lambda frame: runtime.fit([frame])[0])
        for number, part in enumerate(parts):
            if number == 0:
                self._warn_of_image_model(source, "the middle frame of each part")
            [caption] = _caption(runtime, [_Input(source_path(source), "video", part.frames)], options)
            yield part.start, part.end, _raise_if_error(caption)

    def _warn_of_image_model(self, video: Source, seen: str) -> None:
        if (runtime := self._runtimes["video"]).kind == "image":
            name = source_path(video) or "video"
            log.warning("%s: %s is an image model and reads only %s", name, runtime.name, seen)

    def _read_batches(self, sources: Iterable[Source], size: int) -> Iterator[list[_Input | MediaError]]:
        """No batch spans a multiple of `size` sources, so a list divided there gives the same batches."""
        batch: list[_Input | MediaError] = []
        frames = 0
        threads = min(usable_cores(), _MOST_READERS)
        ahead = map_ahead(self._read, sources, threads=threads, ahead=size, is_fleeting=_may_be_reused)
        for count, read in enumerate(ahead, 1):
            batch.append(read)
            frames += len(read.content) if isinstance(read, _Input) else 1
            if frames >= size or count % size == 0 or not self.is_quick:
                yield batch
                batch, frames = [], 0
        if batch:
            yield batch

    def _read(self, source: Source) -> _Input | MediaError:
        try:
            media = read_media(source, self._runtimes["video"].frames, self._side_needed)
        except MediaError as error:
            return error
        if media.kind == "video":
            self._warn_of_image_model(source, "the middle frame")
        return _Input(source_path(source), media.kind, self._runtimes[media.kind].fit(media.frames))

    def _read_cached(self, paths: Sequence[Path]) -> list[_Input | MediaError]:
        read: dict[Path, _Input | MediaError] = {}
        kinds = {path: guess_kind(path) for path in paths}
        for kind, runtime in self._runtimes.items():
            chosen = [path for path in kinds if kinds[path] == kind]
            for path, content in zip(chosen, runtime.read_cached(chosen), strict=True):
                read[path] = content if isinstance(content, MediaError) else _Input(str(path), kind, content)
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


def load(
    model: ModelName | None = None,
    *,
    device: str = "auto",
    runtime: str = "auto",
    precision: str = "auto",
    quality: str = "default",
) -> Captioner:
    """Load a built-in name, a model folder or a Hugging Face repository id.

    Without one, images go to `mfeam` and videos to `uat`. docs/speed.md explains the other arguments.
    """
    return load_several([] if model is None else [model], Engine(device, runtime, precision, quality))[None]


def load_several(models: Sequence[ModelName], engine: Engine) -> dict[str | None, Captioner]:
    """A captioner for each name. The one under None sends a file to the first model of its kind."""
    extractors: Extractors = {}
    runtimes = [_open(model, engine, extractors) for model in dict.fromkeys(models or BUILT_IN.values())]
    image, video = (next((each for each in runtimes if each.kind == kind), runtimes[0]) for kind in BUILT_IN)
    return {None: Captioner(image, video), **{each.name: Captioner(each, each) for each in runtimes}}


def _open(model: ModelName, engine: Engine, extractors: Extractors) -> Runtime:
    if is_hub_model(folder := find_model(model)):
        from limner.runtimes.vlm import VlmRuntime

        return VlmRuntime(os.fspath(model), folder, engine)
    return StoredRuntime(read_model(model, folder), engine, extractors)


def _caption(
    runtime: Runtime, inputs: Sequence[_Input], options: CaptionOptions
) -> Iterator[Caption | MediaError]:
    """Runs the model when its first caption is asked for."""
    for each, found in zip(inputs, runtime.describe([each.content for each in inputs], options), strict=True):
        yield _as_caption(runtime, each, found)


def _as_caption(runtime: Runtime, read: _Input, found: list[Candidate]) -> Caption | MediaError:
    if not found:
        return MediaError("the model found no caption within the options; loosen them", read.path)
    best, *others = found
    return Caption(best.text, best.confidence, read.kind, runtime.name, read.path, alternatives=tuple(others))


def _may_be_reused(source: Source) -> bool:
    """A camera loop may write its next frame into the same array."""
    return not isinstance(source, str | os.PathLike | bytes)


def _with_shorthands(options: CaptionOptions | None, beam: int | None, raw: bool) -> CaptionOptions:
    options = options or CaptionOptions()
    return replace(options, beam=options.beam if beam is None else beam, raw=raw or options.raw)


def _raise_if_error(result: Caption | MediaError) -> Caption:
    if isinstance(result, MediaError):
        raise result
    return result
