"""The public face: media in, captions out."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np

from limner.config import Kind
from limner.errors import MediaError, UsageError
from limner.media import Source, fit_frames, guess_kind, read_media, source_path
from limner.runtimes.runtime import Extractors, Runtime
from limner.runtimes.steering import steer
from limner.search import search
from limner.store.feature_cache import Features, read_features
from limner.store.model_folder import BUILT_IN, open_model
from limner.text import as_sentence

log = logging.getLogger(__name__)

_CACHED_BATCH = 64


@dataclass(frozen=True)
class Caption:
    text: str
    confidence: float  # the geometric mean of the tokens' probabilities
    kind: Kind  # of the input
    model: str
    path: str | None = None

    def __str__(self) -> str:
        return self.text

    def to_record(self) -> dict[str, Any]:
        """The caption as one line of JSONL output."""
        return {
            "path": self.path,
            "kind": self.kind,
            "caption": self.text,
            "confidence": self.confidence,
            "model": self.model,
        }


@dataclass(frozen=True)
class _Input:
    path: str | None
    kind: Kind
    content: np.ndarray | Features  # fitted frames, or their features


class Captioner:
    """Describes images and videos. Get one from `limner.load`."""

    def __init__(self, image: Runtime, video: Runtime) -> None:
        self._runtimes: dict[Kind, Runtime] = {"image": image, "video": video}

    def caption(self, source: Source, *, beam: int | None = None, raw: bool = False) -> Caption:
        """Describe a path, a file's bytes, a PIL image or an RGB array. Raises MediaError if it is bad.

        `beam` overrides the model's beam width. `raw` gives the text as trained, not as a sentence.
        """
        return next(self.caption_many([source], beam=beam, raw=raw))

    @overload
    def caption_many(
        self, sources: Iterable[Source], *, beam: int | None = ..., raw: bool = ..., batch_size: int = ...
    ) -> Iterator[Caption]: ...

    @overload
    def caption_many(
        self,
        sources: Iterable[Source],
        *,
        beam: int | None = ...,
        raw: bool = ...,
        batch_size: int = ...,
        errors: Literal["raise", "yield"],
    ) -> Iterator[Caption | MediaError]: ...

    def caption_many(
        self,
        sources: Iterable[Source],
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
        _check_counts(beam=beam, batch_size=batch_size)
        batches = self._read_batches(sources, batch_size)
        results = (result for batch in batches for result in self._describe(batch, beam, raw))
        return results if errors == "yield" else map(_raise_if_error, results)

    def caption_cached(
        self, paths: Sequence[Path], *, beam: int | None = None
    ) -> Iterator[Caption | MediaError]:
        """The same captions by way of the feature cache, for files that will be captioned again."""
        _check_counts(beam=beam)
        for start in range(0, len(paths), _CACHED_BATCH):
            yield from self._describe(
                self._read_cached(paths[start : start + _CACHED_BATCH]), beam, raw=False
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
        path, model = source_path(source), self._runtimes[media.kind].model
        if media.kind == "video" and model.config.model.kind == "image":
            log.warning(
                "%s: %s is an image model and reads only the middle frame", path or "video", model.name
            )
        return _Input(path, media.kind, fit_frames(media.frames, model.config.backbone.preprocessing))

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
        self, batch: Sequence[_Input | MediaError], beam: int | None, raw: bool
    ) -> Iterator[Caption | MediaError]:
        inputs = [each for each in batch if isinstance(each, _Input)]
        captions = {
            kind: _caption(runtime, [each for each in inputs if each.kind == kind], beam, raw)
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


def _caption(runtime: Runtime, inputs: Sequence[_Input], beam: int | None, raw: bool) -> Iterator[Caption]:
    """Runs the model when its first caption is asked for."""
    model = runtime.model
    decoding = model.config.decoding.model_copy(update={"beam": beam} if beam else {})
    extracted = iter(
        runtime.extract([each.content for each in inputs if isinstance(each.content, np.ndarray)])
    )
    features = [next(extracted) if isinstance(each.content, np.ndarray) else each.content for each in inputs]
    found = search(runtime.start_search(features), decoding, steer(model.tokenizer, decoding))
    for each, (hypothesis, *_) in zip(inputs, found, strict=True):
        text = model.tokenizer.decode(hypothesis.tokens)
        text = as_sentence(text) if decoding.sentences and not raw else text
        yield Caption(text, hypothesis.confidence, each.kind, model.name, each.path)


def _check_counts(**counts: int | None) -> None:
    for name, value in counts.items():
        if value is not None and (not isinstance(value, int) or value < 1):
            raise UsageError(f"{name} must be a whole number of at least 1, not {value!r}")


def _raise_if_error(result: Caption | MediaError) -> Caption:
    if isinstance(result, MediaError):
        raise result
    return result
