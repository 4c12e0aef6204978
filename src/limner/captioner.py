"""Media in, captions out. `Captioner._caption_batch` shows the whole way."""

import copy
import hashlib
import logging
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from limner.captions import Caption, Explanation, Wordings, join_equal_neighbours
from limner.config import BackboneConfig, Kind
from limner.detail.pipeline import READING_SIDE, read_original, with_text
from limner.encoder.images import Embedding, Frames
from limner.environment import Engine, usable_cores
from limner.errors import MediaError, UnsuitedOptionsError, UsageError, require_pytorch
from limner.loading.models import Model, open_models
from limner.media.fitted import read_fitted, read_fitted_parts
from limner.media.images import fit_frames
from limner.media.moments import Moment
from limner.media.prefetch import map_ahead, map_overlapping
from limner.media.reader import Source, guess_kind, is_one_source, read_media, source_path
from limner.media.shots import Part, SegmentLengths
from limner.options import CaptionOptions, as_options, changed_flags, check_counts
from limner.reading.ocr import require_ocr
from limner.store.model_folder import BUILT_IN
from limner.text import as_valid_text
from limner.writers.detail import check_detail

if TYPE_CHECKING:
    from limner.pytorch.vlm import VisionLanguageModel

log = logging.getLogger(__name__)

T = TypeVar("T")
ModelName = str | os.PathLike[str]
_Item = Frames | Embedding | MediaError  # A file that could not be read keeps its place as an error.
_CACHED_BATCH = 64
_MOST_READERS = 8  # Each reading thread may hold a picture at its full size.


class Captioner:
    """Describes images and videos. Get one from `limner.load`. Several threads may share it."""

    def __init__(self, image: "Model | VisionLanguageModel", video: "Model | VisionLanguageModel") -> None:
        self._models: dict[Kind, Model | VisionLanguageModel] = {"image": image, "video": video}
        self.batch_size = image.engine.batch_size
        # Limner's own models are quick and take no prompt. A vision-language model is slow and takes one.
        self.is_quick = isinstance(image, Model)
        self.gives_support = any(isinstance(each, Model) and each.has_check for each in (image, video))
        self.takes_prompts = not any(isinstance(each, Model) for each in (image, video))
        self._is_isolated = self._keeps_vectors = False
        # Copies and threads share these counts, so that only the first video gets a warning.
        self._videos_without: dict[bool, Iterator[int]] = {each: count() for each in (False, True)}

    @property
    def backbone(self) -> BackboneConfig | None:
        """The backbone that embeds both images and videos, or None if there is no such one."""
        image, video = (
            each.encoder.config if isinstance(each, Model) else None for each in self._models.values()
        )
        return image if image == video else None

    def configured(self, *, isolated: bool = False, with_vectors: bool = False) -> "Captioner":
        """Return a captioner that shares this one's models.

        Args:
            isolated: Decode files that are named by a string in helper processes. One that crashes its
                decoder then raises MediaError, instead of ending the program.
            with_vectors: Give each caption the `vector` of the embedding that it was made from.
        """
        other = copy.copy(self)
        other._is_isolated, other._keeps_vectors = isolated, with_vectors
        return other

    def _caption_batch(self, batch: Sequence[_Item], options: CaptionOptions) -> list[Caption | MediaError]:
        """Take what `_read` made of some files through the encoder and the decoder, keeping their order."""
        captions: dict[_Item, Caption | MediaError] = {}
        for kind, model in self._models.items():
            items = [each for each in batch if not isinstance(each, MediaError) and each.kind == kind]
            if not items:
                continue
            if refusal := _refusal(model, options):
                captions |= {item: UnsuitedOptionsError(str(refusal), item.path) for item in items}
                continue
            embeddings: list[Embedding] = []
            if isinstance(model, Model):
                embeddings = model.embed(items)
                keywords = [model.keywords(each, options) for each in embeddings]
                found = model.decoder.decode(embeddings, options)
            else:
                keywords = [None] * len(items)
                found = list(map(Wordings, model.describe(items, options)))
            made = list(map(partial(_as_caption, model.name), items, found, keywords))
            for at, embedding in enumerate(embeddings if self._keeps_vectors else ()):
                if isinstance(caption := made[at], Caption):
                    made[at] = replace(caption, vector=embedding.vector)
            if options.read and kind == "image":
                made = with_text(model, items, embeddings, made, options)
            elif options.read and next(self._videos_without[options.detail]) == 0:
                log.warning(
                    "%s is for images, so videos go without it", "--detail" if options.detail else "--read"
                )
            captions.update(zip(items, made, strict=True))
        return [each if isinstance(each, MediaError) else captions[each] for each in batch]

    def caption(
        self,
        source: Source | Embedding,
        options: CaptionOptions | None = None,
        *,
        beam: int | None = None,
        raw: bool = False,
        **changes: Any,
    ) -> Caption:
        """Describe one image or video. Raises MediaError if it cannot be read.

        Args:
            source: A path, a file's bytes, an open binary file, a PIL image, an RGB array, or what `embed`
                made of one of these.
            options: How the caption is searched for and shown.
            beam: Short for `CaptionOptions(beam=...)`.
            raw: Short for `CaptionOptions(raw=True)`.
            changes: Any other option of `CaptionOptions`, such as `count=3`.
        """
        options = self._checked(options, beam, raw, **changes)
        return _or_raise(self._caption_batch([self._read(source, options.read)], options)[0])

    @overload
    def caption_many(
        self,
        sources: Iterable[Source | Embedding],
        options: CaptionOptions | None = ...,
        *,
        beam: int | None = ...,
        raw: bool = ...,
        batch_size: int | None = ...,
        errors: Literal["raise"] = ...,
        **changes: Any,
    ) -> Iterator[Caption]: ...

    @overload
    def caption_many(
        self,
        sources: Iterable[Source | Embedding],
        options: CaptionOptions | None = ...,
        *,
        beam: int | None = ...,
        raw: bool = ...,
        batch_size: int | None = ...,
        errors: Literal["raise", "yield"],
        **changes: Any,
    ) -> Iterator[Caption | MediaError]: ...

    def caption_many(
        self,
        sources: Iterable[Source | Embedding],
        options: CaptionOptions | None = None,
        *,
        beam: int | None = None,
        raw: bool = False,
        batch_size: int | None = None,
        errors: Literal["raise", "yield"] = "raise",
        **changes: Any,
    ) -> Iterator[Caption | MediaError]:
        """Describe each source, lazily and in order. Threads read the next files while the model runs.

        Args:
            sources: Any number of what `caption` takes.
            options: How the captions are searched for and shown.
            beam: Short for `CaptionOptions(beam=...)`.
            raw: Short for `CaptionOptions(raw=True)`.
            batch_size: About how many frames go through the model at a time: by default 8, or 128 on a GPU.
            errors: With "raise", a bad file raises MediaError at its turn. With "yield", that error takes
                its place among the results, and the rest go on.
            changes: Any other option of `CaptionOptions`, such as `count=3`.
        """
        if is_one_source(sources) or not isinstance(sources, Iterable):
            raise UsageError("caption_many takes several sources; use caption for one")
        if errors not in ("raise", "yield"):
            raise UsageError(f"errors must be 'raise' or 'yield', not {errors!r}")
        check_counts(batch_size=batch_size)
        chosen = self._checked(options, beam, raw, **changes)
        size = batch_size or self.batch_size
        batches = self._read_batches(sources, size, chosen.read)
        caption = partial(self._caption_batch, options=chosen)
        # An iterator may be a camera's frames, whose captions must not wait for further ones.
        at_once = self._batches_at_once(chosen, size) if isinstance(sources, Sequence) else 1
        results = chain.from_iterable(map_overlapping(caption, batches, at_once))
        return results if errors == "yield" else map(_or_raise, results)

    def caption_segments(
        self,
        source: Source,
        options: CaptionOptions | None = None,
        *,
        lengths: SegmentLengths | None = None,
        join: bool = True,
        **changes: Any,
    ) -> Iterator[Caption]:
        """Describe a long video shot by shot, lazily. Each caption has a `start` and an `end`.

        An image gives its one caption, without times.

        Args:
            source: A path, a file's bytes, or an open binary file.
            options: How the captions are searched for and shown.
            lengths: The shortest and the longest part that the video is divided into.
            join: Whether to join neighbours that have the same text.
            changes: Any option of `CaptionOptions`, such as `beam=3`.
        """
        options = self._checked(options, **changes)
        parts = self._caption_parts(source, options, lengths or SegmentLengths())
        segments = (
            join_equal_neighbours(parts)
            if join
            else (replace(each, start=round(start, 3), end=round(end, 3)) for start, end, each in parts)
        )
        yield next(segments, None) or self.caption(source, options)
        yield from segments

    def caption_cached(
        self,
        paths: Sequence[Path | Moment],
        options: CaptionOptions | None = None,
        *,
        beam: int | None = None,
    ) -> Iterator[Caption | MediaError]:
        """Like `caption_many` with errors="yield", but keep the embeddings in the feature cache.

        Args:
            paths: The files.
            options: How the captions are searched for and shown.
            beam: Short for `CaptionOptions(beam=...)`.
        """
        options = self._checked(options, beam)
        if options.read:  # Text is read from the pixels, which the cache does not hold.
            yield from self.caption_many(paths, options, errors="yield")
            return
        for start in range(0, len(paths), _CACHED_BATCH):
            yield from self._caption_batch(self._read_cached(paths[start : start + _CACHED_BATCH]), options)

    def embed(self, source: Source) -> Embedding:
        """Run only the backbone, which is nearly all of a caption's cost. `caption` takes the result.

        Args:
            source: A path, a file's bytes, an open binary file, a PIL image or an RGB array.
        """
        item = _or_raise(self._read(source))
        return self._own_model(item.kind, "gives no embeddings").embed([item])[0]

    def explain(
        self, source: Source, options: CaptionOptions | None = None, *, text: str = "", **changes: Any
    ) -> Explanation:
        """Find what each word of a caption rests on: regions of an image, or frames of a video.

        It needs PyTorch.

        Args:
            source: A path, a file's bytes, an open binary file, a PIL image or an RGB array.
            options: How the caption is searched for and shown.
            text: Words to explain in place of the model's own, such as a correction.
            changes: Any option of `CaptionOptions`, such as `prefix="A cat"`.
        """
        require_pytorch("explaining a caption")
        options = self._checked(options, **changes)
        if options.read:
            raise UsageError("only the network's own words can be explained; leave out read and detail")
        if text.strip() and (unused := changed_flags(options, "style")):
            raise UsageError(f"the given text is explained, and no caption is made; leave out {unused[0]}")
        media = read_media(source, self._models["video"].frames, self._models["image"].side_needed)
        model = self._own_model(media.kind, "cannot be explained")
        frames = Frames(model.fit(media.frames), media.kind, source_path(source))
        [embedding] = model.embed([frames])
        caption = self.caption(embedding, options)
        if text := as_valid_text(text).strip():
            caption = Caption(text, 0.0, caption.kind, caption.model, caption.path)
        words = model.explain(frames, embedding, caption.text, options.style)
        return Explanation(caption, model.as_seen(media.frames), words)

    def check(self, options: CaptionOptions, sources: Sequence[Source] = ()) -> None:
        """Raise UsageError if neither the image model nor the video model can follow the options.

        Args:
            options: The options that a later call is to get.
            sources: If given, only the models that these go to count.
        """
        image = self._models["image"]
        if options.detail and not (isinstance(image, Model) and image.has_check):
            raise UsageError(f"--detail needs a model with a check, and {image.name} has none; use mfeam")
        if options.detail:
            check_detail(options, image.engine)
        if options.read:
            require_ocr()
        refusals = {
            kind: found for kind, model in self._models.items() if (found := _refusal(model, options))
        }
        if len(refusals) == len(self._models):
            raise refusals["image"]
        if refusals and sources and all(guess_kind(each) in refusals for each in sources):
            raise next(iter(refusals.values()))

    def fingerprint(self, earlier: bool = False) -> str:
        """Return the models' names and a digest of their files, which changes when one is retrained.

        Args:
            earlier: Return what the first release did, whose built-in models had other weights.
        """
        models = {model.name: model.fingerprint(earlier) for model in self._models.values()}
        return f"{'+'.join(models)} ({hashlib.sha256(' '.join(models.values()).encode()).hexdigest()[:12]})"

    def _checked(
        self, options: CaptionOptions | None, beam: int | None = None, raw: bool = False, **changes: Any
    ) -> CaptionOptions:
        options = as_options(options, **changes)
        options = replace(options, beam=options.beam if beam is None else beam, raw=raw or options.raw)
        self.check(options)
        return options

    def _batches_at_once(self, options: CaptionOptions, size: int) -> int:
        """Enough to give each core a frame, and one more, whose words are being searched for meanwhile."""
        cores = usable_cores()
        is_light = self.is_quick and not options.detail and self._models["image"].engine.runtime != "torch"
        return min(math.ceil(cores / size) + 1, cores) if is_light else 1

    def _own_model(self, kind: Kind, refusal: str) -> Model:
        if not isinstance(model := self._models[kind], Model):
            raise UsageError(f"{model.name} {refusal}; use a model that Limner trained")
        return model

    def _read(self, source: Source | Embedding, for_text: bool = False) -> _Item:
        """Decode a source into frames of the size that its model takes."""
        if isinstance(source, Embedding):
            self._own_model(source.kind, "reads no embeddings")
            if for_text and source.kind == "image":
                raise UsageError("text cannot be read from an embedding; give the picture itself")
            return source
        # Most pictures are never needed at full size, so those that can be read again are not held.
        fittings = {kind: model.fitting for kind, model in self._models.items()}
        frames, side = self._models["video"].frames, self._models["image"].side_needed
        whole: Source = source
        try:
            if for_text and _may_be_reused(source):
                media = read_media(source, frames, READING_SIDE)
                kind, pixels, whole = (
                    media.kind,
                    fit_frames(media.frames, fittings[media.kind]),
                    media.frames[0],
                )
            else:
                kind, pixels = read_fitted(source, frames, side, fittings, self._is_isolated)
        except MediaError as error:
            return error
        if kind == "video":
            self._warn_of_image_model(source, "the middle frame")
        original = cache(partial(read_original, whole)) if for_text and kind == "image" else None
        if original and _may_be_reused(source):
            original()
        return Frames(pixels, kind, source_path(source), original)

    def _read_batches(
        self, sources: Iterable[Source | Embedding], size: int, for_text: bool
    ) -> Iterator[list[_Item]]:
        """Every `size` sources end a batch, so that a list divided there gives the same batches."""
        batch: list[_Item] = []
        frames = 0
        threads = min(usable_cores(), _MOST_READERS)
        is_fixed = isinstance(sources, list) and len(set(map(id, sources))) == len(sources)
        read = partial(self._read, for_text=for_text)
        items = map_ahead(
            read, sources, threads=threads, ahead=size, must_wait=None if is_fixed else _may_be_reused
        )
        for number, item in enumerate(items, 1):
            batch.append(item)
            frames += len(item.pixels) if isinstance(item, Frames) else 1
            if frames >= size or number % size == 0 or not self.is_quick:
                yield batch
                batch, frames = [], 0
        if batch:
            yield batch

    def _read_cached(self, paths: Sequence[Path | Moment]) -> list[_Item]:
        items: dict[Path | Moment, _Item] = {}
        kinds = {path: guess_kind(path) for path in paths}
        for kind, model in self._models.items():
            chosen = [path for path in kinds if kinds[path] == kind]
            if isinstance(model, Model):
                items.update(zip(chosen, model.encoder.embed_cached(chosen, model.frames), strict=True))
        return [items.get(path) or self._read(path) for path in paths]

    def _caption_parts(
        self, source: Source, options: CaptionOptions, lengths: SegmentLengths
    ) -> Iterator[tuple[float, float, Caption]]:
        model = self._models["video"]

        def caption(part: Part) -> tuple[float, float, Caption]:
            [result] = self._caption_batch([Frames(part.frames, "video", source_path(source))], options)
            return part.start, part.end, _or_raise(result)

        parts = read_fitted_parts(source, lengths, model.frames, model.fitting, self._is_isolated)
        at_once = self._batches_at_once(options, model.frames)
        for number, captioned in enumerate(map_overlapping(caption, parts, at_once)):
            if number == 0:
                self._warn_of_image_model(source, "the middle frame of each part")
            yield captioned

    def _warn_of_image_model(self, video: Source, seen: str) -> None:
        if (model := self._models["video"]).kind == "image":
            log.warning(
                "%s: %s is an image model and reads only %s", source_path(video) or "video", model.name, seen
            )


def load(
    model: ModelName | None = None,
    *,
    device: str = "auto",
    runtime: str = "auto",
    precision: str = "auto",
    quality: str = "default",
) -> Captioner:
    """Open a model for captioning. Its weights are downloaded and loaded when they are first needed.

    Args:
        model: A built-in name, a model folder or a Hugging Face repository id. A named model takes every
            input. Without one, images go to `mfeam` and videos to `uat`.
        device: "cpu", "cuda", "cuda:1" and so on. "auto" takes a GPU if PyTorch has one.
        runtime: "onnx", "openvino" or "torch". "auto" is ONNX Runtime on a CPU, and PyTorch elsewhere.
        precision: The backbone's: "int8", "fp32", "bf16" or "fp16". "auto" is int8 in ONNX Runtime, fp16
            on a GPU, and otherwise fp32.
        quality: "default"; "fast", which is twice as quick and sees less; or "best", which reranks
            five captions by how well they match the picture.
    """
    return load_several([] if model is None else [model], Engine(device, runtime, precision, quality))[None]


def load_several(names: Sequence[ModelName], engine: Engine) -> dict[str | None, Captioner]:
    """Return a captioner for each name, and under None one that picks a model by the file's kind."""
    models = open_models(list(dict.fromkeys(names or BUILT_IN.values())), engine)
    image, video = (next((each for each in models if each.kind == kind), models[0]) for kind in BUILT_IN)
    return {None: Captioner(image, video), **{each.name: Captioner(each, each) for each in models}}


def _as_caption(
    model: str, item: Frames | Embedding, wordings: Wordings, keywords: tuple[str, ...] | None
) -> Caption | MediaError:
    if not wordings.candidates:
        return MediaError("the model found no caption within the options; loosen them", item.path)
    best, *others = wordings.candidates
    return Caption(
        best.text,
        best.confidence,
        item.kind,
        model,
        item.path,
        alternatives=tuple(others),
        keywords=keywords,
        form=wordings.form,
        words=best.words,
        support=best.support,
    )


def _refusal(model: "Model | VisionLanguageModel", options: CaptionOptions) -> UsageError | None:
    try:
        model.check(options)
    except UsageError as error:
        return error
    return None


def _may_be_reused(source: Source | Embedding) -> bool:
    """A generator may write its next frame into the same array, or close a file that it has yielded."""
    return not isinstance(source, str | os.PathLike | bytes)


def _or_raise(result: T | MediaError) -> T:
    if isinstance(result, MediaError):
        raise result
    return result
