"""The items to train and validate on, with their features in the cache."""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from limner.datasets import Dataset
from limner.errors import DataError, MediaError
from limner.progress import track
from limner.runtimes.features import FeatureExtractor

log = logging.getLogger(__name__)

_FEWEST_TO_VALIDATE = 5  # below this, CIDEr says next to nothing
_TRAINING_ITEMS_TO_VALIDATE = 200


@dataclass(frozen=True)
class Sample:
    entry: Path  # in the feature cache
    captions: tuple[str, ...]


@dataclass(frozen=True)
class Corpus:
    train: list[Sample]
    validation: list[Sample]
    validation_is_held_out: bool
    sources: list[dict[str, str | int]]  # for the model card
    failed: list[MediaError]

    def fingerprint(self) -> dict[str, str]:
        """Changes when a file's content or a caption does, but not when the data is moved."""
        parts = {"training data": self.train, "validation data": self.validation}
        return {name: f"{len(samples)} items ({_digest(samples)})" for name, samples in parts.items()}


def build_corpus(datasets: Sequence[Dataset], extractor: FeatureExtractor, frames: int) -> Corpus:
    """Uses each set's train and val splits. A test split is never opened."""
    chosen = [{split: dataset.with_media(split) for split in ("train", "val")} for dataset in datasets]
    for dataset, splits in zip(datasets, chosen, strict=True):
        dataset.warn_of_gaps()
        for split, count in dataset.splits.items():
            if split not in ("train", "val", "test"):
                log.warning("%s: %d with the split %r, left out", dataset.source, count, split)
        if not any(splits.values()):
            raise DataError(f"{dataset.source}: no item is in a train or val split (it has {dataset.splits})")
    if not any(splits["train"] for splits in chosen):
        raise DataError(f"{datasets[0].source}: no item is in a train split (it has {datasets[0].splits})")

    paths = [item.path for splits in chosen for items in splits.values() for item in items if item.path]
    entries = dict(
        zip(paths, track(extractor.cache_files(paths, frames), "Features", len(paths)), strict=True)
    )
    failed = [entry for entry in entries.values() if isinstance(entry, MediaError)]
    for error in failed:
        log.warning("%s; left out", error)

    samples: dict[str, list[Sample]] = {"train": [], "val": []}
    sources = []
    for dataset, splits in zip(datasets, chosen, strict=True):
        source: dict[str, str | int] = {"name": dataset.source.resolve().name, "format": dataset.format}
        for split, items in splits.items():
            usable = [
                Sample(entry, item.captions)
                for item in items
                if item.path and isinstance(entry := entries[item.path], Path)
            ]
            samples[split] += usable
            source[split] = len(usable)
        sources.append(source)
    if not samples["train"]:
        raise DataError(f"{datasets[0].source}: none of the training files can be read")

    train, validation = samples["train"], samples["val"]
    is_held_out = len(validation) >= _FEWEST_TO_VALIDATE
    if not is_held_out:
        log.warning("Only %d validation items, so validation includes training items", len(validation))
        validation = validation + train[:_TRAINING_ITEMS_TO_VALIDATE]
    return Corpus(train, validation, is_held_out, sources, failed)


def _digest(samples: list[Sample]) -> str:
    digest = hashlib.sha256()
    for sample in samples:
        digest.update(json.dumps([sample.entry.name, sample.captions]).encode())
    return digest.hexdigest()[:12]
