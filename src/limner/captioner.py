"""Media in, captions out: the calls that users make. `limner.pipeline` has a picture's way."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, TypeVar, overload

from limner.batches import Batches
from limner.captions import Caption, Explanation, join_equal_neighbours
from limner.encoder.images import Embedding, Frames
from limner.environment import Engine
from limner.errors import MediaError, UsageError, require_pytorch
from limner.loading.pair import ModelPair, open_pairs
from limner.media.reader import Source, is_one_source, read_media, source_path
from limner.media.shots import SegmentLengths
from limner.options import CaptionOptions, as_options, changed_flags, check_counts
from limner.text import as_valid_text

T = TypeVar("T")
ModelName = str | os.PathLike[str]


class Captioner:
    """Describes images and videos. Get one from `limner.load`. Several threads may share it."""

    def __init__(self, models: ModelPair) -> None:
        self.models = models

    def caption(
        self, source: Source | Embedding, options: CaptionOptions | None = None, **changes: Any
    ) -> Caption:
        """Describe one image or video. Raises MediaError if it cannot be read.

        Args:
            source: A path, a file's bytes, an open binary file, a PIL image, an RGB array, or what `embed`
                made of one of these.
            options: How the caption is searched for and shown.
            changes: Any option of `CaptionOptions`, such as `count=3`.
        """
        batches = self._batches(options, changes)
        return _or_raise(batches.caption([batches.read(source)])[0])

    @overload
    def caption_many(
        self,
        sources: Iterable[Source | Embedding],
        options: CaptionOptions | None = ...,
        *,
        errors: Literal["raise"] = ...,
        **changes: Any,
    ) -> Iterator[Caption]: ...

    @overload
    def caption_many(
        self,
        sources: Iterable[Source | Embedding],
        options: CaptionOptions | None = ...,
        *,
        errors: Literal["raise", "yield"],
        **changes: Any,
    ) -> Iterator[Caption | MediaError]: ...

    def caption_many(
        self,
        sources: Iterable[Source | Embedding],
        options: CaptionOptions | None = None,
        *,
        batch_size: int | None = None,
        errors: Literal["raise", "yield"] = "raise",
        **changes: Any,
    ) -> Iterator[Caption | MediaError]:
        """Describe each source, lazily and in order. Threads read the next files while the model runs.

        Args:
            sources: Any number of what `caption` takes.
            options: How the captions are searched for and shown.
            batch_size: About how many frames go through the model at a time: by default 8, or 128 on a GPU.
            errors: With "raise", a bad file raises MediaError at its turn. With "yield", that error takes
                its place among the results, and the rest go on.
            changes: Any option of `CaptionOptions`, such as `count=3`.
        """
        if is_one_source(sources) or not isinstance(sources, Iterable):
            raise UsageError("caption_many takes several sources; use caption for one")
        if errors not in ("raise", "yield"):
            raise UsageError(f"errors must be 'raise' or 'yield', not {errors!r}")
        check_counts(batch_size=batch_size)
        results = self._batches(options, changes).caption_all(sources, batch_size or self.models.batch_size)
        return results if errors == "yield" else map(_or_raise, results)

    def caption_segments(
        self,
        source: Source,
        options: CaptionOptions | None = None,
        *,
        lengths: SegmentLengths | None = None,
        **changes: Any,
    ) -> Iterator[Caption]:
        """Describe a long video shot by shot, lazily. Each caption has a `start` and an `end`.

        Neighbours that have the same text are joined. An image gives its one caption, without times.

        Args:
            source: A path, a file's bytes, or an open binary file.
            options: How the captions are searched for and shown.
            lengths: The shortest and the longest part that the video is divided into.
            changes: Any option of `CaptionOptions`, such as `beam=3`.
        """
        batches = self._batches(options, changes)
        yield from join_equal_neighbours(batches.caption_parts(source, lengths or SegmentLengths()))

    def embed(self, source: Source) -> Embedding:
        """Run only the backbone, which is nearly all of a caption's cost. `caption` takes the result.

        Args:
            source: A path, a file's bytes, an open binary file, a PIL image or an RGB array.
        """
        item = _or_raise(Batches(self.models, CaptionOptions()).read(source))
        return self.models.own(item.kind, "gives no embeddings").embed([item])[0]

    def explain(
        self, source: Source, options: CaptionOptions | None = None, *, text: str = "", **changes: Any
    ) -> Explanation:
        """Find what each word of a caption rests on: regions of an image, or of a video's frames.

        It needs PyTorch.

        Args:
            source: A path, a file's bytes, an open binary file, a PIL image or an RGB array.
            options: How the caption is searched for and shown.
            text: Words to explain in place of the model's own, such as a correction.
            changes: Any option of `CaptionOptions`, such as `prefix="A cat"`.
        """
        require_pytorch("explaining a caption")
        options = self._batches(options, changes).options
        if options.read:
            raise UsageError("only the network's own words can be explained; leave out read and detail")
        if text.strip() and (unused := changed_flags(options, "style")):
            raise UsageError(f"the given text is explained, and no caption is made; leave out {unused[0]}")
        media = read_media(source, self.models.video.frames, self.models.image.side_needed)
        model = self.models.own(media.kind, "cannot be explained")
        [seen] = model.observe([Frames(model.fit(media.frames), media.kind, source_path(source))])
        caption = self.caption(seen.embedded, options)
        if text := as_valid_text(text).strip():
            caption = Caption(text, 0.0, caption.kind, caption.model, caption.path)
        return Explanation(
            caption, model.as_seen(media.frames), model.explain(seen, caption.text, options.style)
        )

    def _batches(self, options: CaptionOptions | None, changes: dict[str, Any]) -> Batches:
        options = as_options(options, **changes)
        self.models.check(options)
        return Batches(self.models, options)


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
        precision: The model's: "int8", "fp32", "bf16" or "fp16". "auto" is int8 in ONNX Runtime, fp16
            on a GPU, and otherwise fp32.
        quality: "default"; "fast", which is twice as quick and sees less; or "best", which runs the
            backbone in fp32 and chooses among more drafts.
    """
    return load_several([] if model is None else [model], Engine(device, runtime, precision, quality))[None]


def load_several(names: Sequence[ModelName], engine: Engine) -> dict[str | None, Captioner]:
    """Return a captioner for each name, and under None one that picks a model by the file's kind."""
    return {name: Captioner(pair) for name, pair in open_pairs(names, engine).items()}


def _or_raise(result: T | MediaError) -> T:
    if isinstance(result, MediaError):
        raise result
    return result
