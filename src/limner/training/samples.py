"""Prepare a dataset's items as samples before training, and read samples into tensors during it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

from limner.config import BackboneConfig, Preprocessing
from limner.datasets import Item
from limner.encoder.images import stack_clips
from limner.english.wording import in_american, normalize
from limner.environment import Engine
from limner.errors import MediaError
from limner.loading.models import image_encoder, text_encoder
from limner.media.images import fit_frames
from limner.media.moments import Moment
from limner.media.reader import media_digest, read_media
from limner.progress import track
from limner.store.feature_cache import (
    EntryKind,
    Features,
    describe_entry,
    read_features,
)
from limner.store.model_folder import StoredModel
from limner.store.tokenizer import BAR
from limner.training.processes import Processes
from limner.training.settings import Recipe

T = TypeVar("T")
File = Path | Moment
Inputs = dict[str, torch.Tensor]
_CAPTIONS_JOINED = 5  # about as many captions as fit in the text tower's window
_MEMORY_CACHE_BYTES = 2**30


@dataclass(frozen=True)
class Sample:
    """An item that is ready to train on.

    Attributes:
        file: Its entry in the feature cache or, in end-to-end training, its media file.
        digest: A hash of its content.
        kind: Whether it is an image, a video, or text with no media.
        captions: Its reference captions.
        source: The index of its dataset among those of the run.
        marked: The captions with the bars between their phrases, if the recipe reads those.
    """

    file: File
    digest: str
    kind: EntryKind
    captions: tuple[str, ...]
    source: int
    marked: tuple[str, ...] = ()


def training_captions(samples: Sequence[Sample], recipe: Recipe) -> list[str]:
    """Return the captions as the network learns them."""
    captions = [caption for sample in samples for caption in sample.marked or sample.captions]
    captions = list(map(normalize, captions)) if recipe.text.normalize else captions
    return list(map(in_american, captions)) if recipe.text.american else captions


def evenly_spaced(items: Sequence[T], most: int | None) -> list[T]:
    """Pick at most `most` items from all over the list, because files are often sorted by subject."""
    count = min(len(items), most or len(items))
    return [items[place * len(items) // count] for place in range(count)]


@dataclass(frozen=True)
class SampleBuilder:
    """Turns items, each given with the index of its source, into samples. The processes share the work."""

    recipe: Recipe
    backbone: BackboneConfig
    initial: StoredModel | None
    processes: Processes

    def from_media(
        self, items: Sequence[tuple[int, Item]], quality: str = "default"
    ) -> list[Sample | MediaError]:
        """Cache each file's features or, if the backbone is trained too, only check that it can be read."""
        paths = [item.source for _, item in items if item.source]
        found = (
            self._cache_features(paths, quality) if self.recipe.backbone.frozen else self._check_files(paths)
        )
        return [
            each if isinstance(each, MediaError) else self._sample(each, item, source)
            for each, (source, item) in zip(found, items, strict=True)
        ]

    def from_captions(self, items: Sequence[tuple[int, Item]]) -> list[Sample]:
        entries = self.embed([self._references(item) for _, item in items])
        return [
            self._sample((entry, *describe_entry(entry)), item, source)
            for entry, (source, item) in zip(entries, items, strict=True)
        ]

    def embed(self, captions: Sequence[Sequence[str]]) -> list[Path]:
        """Embed each item's captions as one text, and return the paths of the cache entries."""
        if not captions:
            return []
        texts = [". ".join(map(normalize, each[:_CAPTIONS_JOINED])) for each in captions]
        encoder = text_encoder(self.backbone, Engine(str(self.processes.device)).resolved())
        return self._fill_cache(encoder.cache_texts, texts, "Captions")

    def _sample(self, found: tuple[File, str, EntryKind], item: Item, source: int) -> Sample:
        return Sample(
            *found, self._references(item), source, item.captions if self.recipe.text.phrases else ()
        )

    def _references(self, item: Item) -> tuple[str, ...]:
        return (
            tuple(each.replace(BAR, " ") for each in item.captions)
            if self.recipe.text.phrases
            else item.captions
        )

    def _cache_features(
        self, paths: Sequence[File], quality: str
    ) -> list[tuple[File, str, EntryKind] | MediaError]:
        device = str(self.processes.device)
        in_int8 = device == "cpu" and self.recipe.backbone.cpu_precision == "int8"
        engine = (
            Engine(device, "onnx", "int8", quality) if in_int8 else Engine(device, "torch", "fp32", quality)
        )
        encoder = image_encoder(self.backbone, engine, self.initial)
        frames = self.recipe.model.frames
        entries = self._fill_cache(lambda some: encoder.cache_files(some, frames), paths, "Features")
        return [each if isinstance(each, MediaError) else (each, *describe_entry(each)) for each in entries]

    def _fill_cache(
        self, cache: Callable[[Sequence[Any]], Iterable[Any]], inputs: Sequence[Any], label: str
    ) -> list[Any]:
        """Have each process cache its share of the inputs, and then return the entries of all of them.

        The second pass only looks the entries up, unless the processes have separate caches.
        """
        if self.processes.count > 1:
            self.processes.map(lambda share: [None for _ in track(cache(share), label, len(share))], inputs)
        return list(track(cache(inputs), label, len(inputs)))

    def _check_files(self, paths: Sequence[File]) -> list[tuple[File, str, EntryKind] | MediaError]:
        def check(share: Sequence[File]) -> Iterator[dict[str, str]]:
            with ThreadPoolExecutor(max(self.recipe.train.workers, torch.get_num_threads())) as pool:
                yield from track(pool.map(self._check_file, share), "Checking files", len(share))

        return [
            MediaError(each["error"], str(path)) if "error" in each else (path, each["digest"], each["kind"])
            for path, each in zip(paths, self.processes.map(check, paths), strict=True)
        ]

    def _check_file(self, path: File) -> dict[str, str]:
        try:
            return {"digest": media_digest(path), "kind": read_media(path, self.recipe.model.frames).kind}
        except MediaError as error:
            return {"error": error.cause}


class InputReader:
    """Reads samples into tensors: cached features, text embeddings or, in end-to-end training, frames.

    The first features that it reads stay in memory, because opening a file for every caption would leave
    a GPU waiting.
    """

    def __init__(self, recipe: Recipe, preprocessing: Preprocessing) -> None:
        self.recipe = recipe
        self.preprocessing = preprocessing
        self._cache: dict[File, Features] = {}
        self._free_bytes = _MEMORY_CACHE_BYTES

    def read(self, samples: Sequence[Sample]) -> Inputs:
        """Stack the media samples as [items, frames, ...], and any text samples separately under "text".

        Indexing the media rows followed by the text rows with "order" restores the order of `samples`.
        """
        is_text = np.array([sample.kind == "text" for sample in samples])
        media = [self._read(sample) for sample in samples if sample.kind != "text"]
        arrays = stack_clips(media, list(media[0]), self.recipe.model.frames) if media else {}
        if is_text.any():
            texts = [self._read(sample)["text"] for sample in samples if sample.kind == "text"]
            arrays["text"] = np.stack(texts)
            arrays["order"] = is_text.argsort(kind="stable").argsort()
        return {name: torch.from_numpy(values) for name, values in arrays.items()}

    def _read(self, sample: Sample) -> Features:
        if not self.recipe.backbone.frozen:
            frames = read_media(sample.file, self.recipe.model.frames, self.preprocessing.side_needed).frames
            return {"pictures": fit_frames(frames, self.preprocessing)}
        if (features := self._cache.get(sample.file)) is None:
            names = ["text"] if sample.kind == "text" else self.recipe.model.inputs
            features = read_features(sample.file, names)
            if self._free_bytes > 0:
                self._cache[sample.file] = features
                self._free_bytes -= sum(values.nbytes for values in features.values())
        return features
