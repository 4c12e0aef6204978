"""Turn items into samples: run the frozen towers into the cache, or check the files for end-to-end use."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch

from limner.config import BackboneConfig
from limner.datasets import Item
from limner.errors import MediaError
from limner.media.reader import open_regular_file, read_media
from limner.progress import track
from limner.runtimes.engine import Engine
from limner.runtimes.features import FeatureExtractor
from limner.runtimes.texts import TextEncoder
from limner.store.feature_cache import EntryKind, content_digest, describe_entry
from limner.text import normalize
from limner.training.processes import Processes
from limner.training.settings import Recipe

T = TypeVar("T")
_CAPTIONS_JOINED = 5  # about what the text tower's window holds


@dataclass(frozen=True)
class Sample:
    file: Path  # an entry in the feature cache or, in end-to-end training, the media
    digest: str  # of the content
    kind: EntryKind
    captions: tuple[str, ...]
    source: int  # its place among the run's sources


def spread(items: Sequence[T], most: int | None) -> list[T]:
    """At most `most` of the items, evenly spaced, since files are often sorted by subject."""
    count = min(len(items), most or len(items))
    return [items[place * len(items) // count] for place in range(count)]


class SampleMaker:
    """The processes share the work."""

    def __init__(
        self, recipe: Recipe, backbone: BackboneConfig, initial_folder: Path | None, processes: Processes
    ) -> None:
        self.recipe, self.backbone, self.processes = recipe, backbone, processes
        self.initial_folder = initial_folder

    def from_media(self, items: Sequence[tuple[int, Item]]) -> list[Sample | MediaError]:
        """Takes each item with the number of its source."""
        paths = [item.path for _, item in items if item.path]
        found = self._cached(paths) if self.recipe.backbone.frozen else self._checked(paths)
        return [
            each if isinstance(each, MediaError) else Sample(*each, item.captions, source)
            for each, (source, item) in zip(found, items, strict=True)
        ]

    def from_captions(self, items: Sequence[tuple[int, Item]]) -> list[Sample]:
        entries = self.embed([item.captions for _, item in items])
        return [
            Sample(entry, *describe_entry(entry), item.captions, source)
            for entry, (source, item) in zip(entries, items, strict=True)
        ]

    def embed(self, captions: Sequence[Sequence[str]]) -> list[Path]:
        """The cache entry of each item's captions, joined."""
        if not captions:
            return []
        texts = [". ".join(map(normalize, each[:_CAPTIONS_JOINED])) for each in captions]
        encoder = TextEncoder(self.backbone, Engine(str(self.processes.device)).settled())
        return self._fill_cache(encoder.cache_texts, texts, "Captions")

    def _cached(self, paths: Sequence[Path]) -> list[tuple[Path, str, EntryKind] | MediaError]:
        device = str(self.processes.device)
        in_int8 = device == "cpu" and self.recipe.backbone.cpu_precision == "int8"
        engine = Engine(device, "onnx", "int8") if in_int8 else Engine.exact(device)
        extractor = FeatureExtractor(self.backbone, engine, self.initial_folder)
        entries = self._fill_cache(
            lambda some: extractor.cache_files(some, self.recipe.model.frames), paths, "Features"
        )
        return [each if isinstance(each, MediaError) else (each, *describe_entry(each)) for each in entries]

    def _fill_cache(
        self, cache: Callable[[Sequence[Any]], Iterable[Any]], inputs: Sequence[Any], label: str
    ) -> list[Any]:
        if self.processes.count > 1:
            self.processes.map(lambda share: [None for _ in track(cache(share), label, len(share))], inputs)
        # Where the processes share a cache, this only looks the entries up.
        return list(track(cache(inputs), label, len(inputs)))

    def _checked(self, paths: Sequence[Path]) -> list[tuple[Path, str, EntryKind] | MediaError]:
        def check(share: Sequence[Path]) -> Iterator[dict[str, str]]:
            with ThreadPoolExecutor(max(self.recipe.train.workers, torch.get_num_threads())) as pool:
                yield from track(pool.map(self._check, share), "Checking files", len(share))

        return [
            MediaError(each["error"], str(path)) if "error" in each else (path, each["digest"], each["kind"])
            for path, each in zip(paths, self.processes.map(check, paths), strict=True)
        ]

    def _check(self, path: Path) -> dict[str, str]:
        try:
            with open_regular_file(path) as file:
                return {
                    "digest": content_digest(file),
                    "kind": read_media(path, self.recipe.model.frames).kind,
                }
        except MediaError as error:
            return {"error": error.cause}
