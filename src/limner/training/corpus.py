"""Which items a run trains on, and which it validates on."""

import hashlib
import json
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from limner.config import Kind
from limner.datasets import Dataset, Item
from limner.errors import DataError, MediaError
from limner.training.samples import Sample, SampleMaker, spread
from limner.training.settings import DataSettings

log = logging.getLogger(__name__)

FEWEST_TO_VALIDATE = 5  # below this, CIDEr says next to nothing
_MOST_TO_HOLD_OUT = 1000
_TRAINING_ITEMS_TO_VALIDATE = 200


@dataclass(frozen=True)
class Corpus:
    train: list[Sample]
    validation: list[Sample]
    validation_is_held_out: bool
    sources: list[dict[str, Any]]  # for the log and the model card
    failed: list[MediaError]

    def fingerprint(self) -> dict[str, str]:
        """Changes when a file's content or a caption does, but not when the data is moved."""
        parts = {"training data": self.train, "validation data": self.validation}
        return {name: f"{len(samples)} items ({_digest(samples)})" for name, samples in parts.items()}


def build_corpus(datasets: Sequence[Dataset], maker: SampleMaker) -> Corpus:
    """Uses each set's train and val splits. A test split is never opened."""
    chosen = [_choose_items(dataset, maker.recipe.data) for dataset in datasets]
    if not any(splits["train"] for splits in chosen):
        raise DataError(f"{datasets[0].source}: no item is in a train split (it has {datasets[0].splits})")

    samples: dict[str, list[Sample]] = {}
    failed: list[MediaError] = []
    for split in ("train", "val"):
        items = [(source, item) for source, splits in enumerate(chosen) for item in splits[split]]
        made = maker.from_media([each for each in items if each[1].path])
        failed += [each for each in made if isinstance(each, MediaError)]
        samples[split] = [each for each in made if isinstance(each, Sample)]
        samples[split] += maker.from_captions([each for each in items if not each[1].path])
    for error in failed:
        log.warning("%s; left out", error)
    if not samples["train"]:
        raise DataError(f"{datasets[0].source}: none of the training files can be read")

    train, validation = _hold_out(samples["train"], samples["val"], maker.recipe.model.kind)
    counts = [Counter(sample.source for sample in split) for split in (train, validation)]
    sources = [
        {
            "name": dataset.source.resolve().name,
            "format": "captions alone" if dataset.captions_only else dataset.format,
            "train": counts[0][source],
            "val": counts[1][source],
        }
        for source, dataset in enumerate(datasets)
    ]
    is_held_out = len(validation) >= FEWEST_TO_VALIDATE
    if not is_held_out:
        log.warning("Only %d validation items, so validation includes training items", len(validation))
        validation = validation + train[:_TRAINING_ITEMS_TO_VALIDATE]
    return Corpus(train, validation, is_held_out, sources, failed)


def _choose_items(dataset: Dataset, settings: DataSettings) -> dict[str, list[Item]]:
    if dataset.captions_only:
        log.info("%s names no media files, so it is learned from its captions alone", dataset.source)
        if not dataset.has_splits:
            return {"train": spread(dataset.items, settings.train_items), "val": []}
        chosen = {
            split: [item for item in dataset.items if item.split == split] for split in ("train", "val")
        }
    else:
        chosen = {split: dataset.with_media(split) for split in ("train", "val")}
    dataset.warn_of_gaps()
    for split, count in dataset.splits.items():
        if split not in ("train", "val", "test"):
            log.warning("%s: %d with the split %r, left out", dataset.source, count, split)
    if not any(chosen.values()):
        raise DataError(f"{dataset.source}: no item is in a train or val split (it has {dataset.splits})")
    return {
        "train": spread(chosen["train"], settings.train_items),
        "val": spread(chosen["val"], settings.validation_items),
    }


def _hold_out(train: list[Sample], given: list[Sample], own: Kind) -> tuple[list[Sample], list[Sample]]:
    """Validate on what is most like the model's real input: given for it, or else a tenth of training."""
    for kinds in ({own}, {"image", "video"}, {"image", "video", "text"}):
        validation = [sample for sample in given if sample.kind in kinds]
        if len(validation) >= FEWEST_TO_VALIDATE:
            return train, validation
        # By content, so that copies of one file stay together.
        digests = sorted({sample.digest for sample in train if sample.kind in kinds})
        held = set(digests[: min(len(digests) // 10, _MOST_TO_HOLD_OUT)])
        if len(validation) + len(held) >= FEWEST_TO_VALIDATE:
            log.info("Holding out %d training items to validate on", len(held))
            validation += [sample for sample in train if sample.digest in held]
            return [sample for sample in train if sample.digest not in held], validation
    return train, given


def _digest(samples: list[Sample]) -> str:
    digest = hashlib.sha256()
    for sample in samples:
        digest.update(json.dumps([sample.digest, sample.source, sample.captions]).encode())
    return digest.hexdigest()[:12]
