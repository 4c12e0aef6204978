"""Choose the items that a run trains on and those that it validates on."""

import hashlib
import json
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from limner.config import Kind
from limner.datasets import Dataset, Item
from limner.errors import DataError, MediaError
from limner.training.samples import Sample, SampleBuilder, evenly_spaced
from limner.training.settings import DataSettings, Recipe

log = logging.getLogger(__name__)

FEWEST_TO_VALIDATE = 5  # CIDEr on fewer items than this says next to nothing
FEW_ITEMS = 200  # A set with fewer is too small to spare any, or to teach pictures at large.
_FEWEST_TO_TRUST = 50
_MOST_TO_HOLD_OUT = 1000
_TRAINING_ITEMS_TO_VALIDATE = 200


@dataclass(frozen=True)
class Corpus:
    """The samples of a run. `sources` describes each dataset for the log and the model card.

    There is no `validation` if the set is small and trains whole. It is then scored in folds.
    """

    train: list[Sample]
    validation: list[Sample]
    validation_is_held_out: bool
    sources: list[dict[str, Any]]
    failed: list[MediaError]

    def fingerprint(self) -> dict[str, str]:
        """Summarise the data, so that a resumed run notices a changed file or caption but not a moved one."""
        parts = {"training data": self.train, "validation data": self.validation}
        return {name: f"{len(samples)} items ({_digest(samples)})" for name, samples in parts.items()}


def build_corpus(datasets: Sequence[Dataset], builder: SampleBuilder) -> Corpus:
    """Prepare the train and val splits of each dataset. A test split is never opened."""
    is_whole = _trains_whole(datasets, builder.recipe)
    chosen = [_choose_items(dataset, builder.recipe.data, is_whole) for dataset in datasets]
    if not any(splits["train"] for splits in chosen):
        raise DataError(f"{datasets[0].source}: no item is in a train split (it has {datasets[0].splits})")

    samples: dict[str, list[Sample]] = {}
    failed: list[MediaError] = []
    for split in ("train", "val"):
        items = [(source, item) for source, splits in enumerate(chosen) for item in splits[split]]
        built = builder.from_media([each for each in items if each[1].path])
        failed += [each for each in built if isinstance(each, MediaError)]
        samples[split] = [each for each in built if isinstance(each, Sample)]
        samples[split] += builder.from_captions([each for each in items if not each[1].path])
    for error in failed:
        log.warning("%s; left out", error)
    if not samples["train"]:
        raise DataError(f"{datasets[0].source}: none of the training files can be read")

    train, validation = samples["train"], samples["val"]
    if not is_whole:
        train, validation = _hold_out(train, validation, builder.recipe.model.kind)
    sources = [
        {
            "name": dataset.source.resolve().name,
            "format": "captions alone" if dataset.captions_only else dataset.format,
            "train": sum(sample.source == source for sample in train),
            "val": sum(sample.source == source for sample in validation),
            **({"whole": True} if is_whole and not dataset.has_splits else {}),
        }
        for source, dataset in enumerate(datasets)
    ]
    if share := builder.recipe.data.fast_share:
        media = [
            (source, item) for source, splits in enumerate(chosen) for item in splits["train"] if item.path
        ]
        digests = {sample.digest for sample in train}  # Some were held out.
        again = builder.from_media(evenly_spaced(media, math.ceil(share * len(media))), "fast")
        train = train + [each for each in again if isinstance(each, Sample) and each.digest in digests]
    is_held_out = is_whole or len(validation) >= FEWEST_TO_VALIDATE
    if not is_held_out:
        log.warning(
            "Only %d validation items, so the log's CIDEr shows how well the training items are memorised, "
            "and the model gets no score",
            len(validation),
        )
        validation = validation + train[:_TRAINING_ITEMS_TO_VALIDATE]
    elif 0 < len(validation) < _FEWEST_TO_TRUST:
        log.warning(
            "Validation has only %d items, so its CIDEr is rough, and may be far too high", len(validation)
        )
    return Corpus(train, validation, is_held_out, sources, failed)


def _trains_whole(datasets: Sequence[Dataset], recipe: Recipe) -> bool:
    """Whether a fine-tune's set is small, and the user has not set enough of it aside to validate on."""
    is_routed = recipe.init and recipe.train.keep_init and recipe.backbone.frozen
    if not (recipe.data.folds and is_routed) or any(each.captions_only for each in datasets):
        return False
    splits = [
        item.split if each.has_splits else "train" for each in datasets for item in each.items if item.path
    ]
    return splits.count("train") < FEW_ITEMS and splits.count("val") < FEWEST_TO_VALIDATE


def _choose_items(dataset: Dataset, settings: DataSettings, is_whole: bool) -> dict[str, list[Item]]:
    if dataset.captions_only:
        log.info("%s names no media files, so it is learned from its captions alone", dataset.source)
        if not dataset.has_splits:
            return {"train": evenly_spaced(dataset.items, settings.train_items), "val": []}
        chosen = {name: [item for item in dataset.items if item.split == name] for name in ("train", "val")}
    elif is_whole:
        chosen = {"train": dataset.with_media("train" if dataset.has_splits else "all"), "val": []}
        if dataset.has_splits and (unused := dataset.splits.get("val")):
            log.warning(
                "%s: its %d val items are too few to validate on, and go unused", dataset.source, unused
            )
    else:
        chosen = {split: dataset.with_media(split) for split in ("train", "val")}
        if not dataset.has_splits and (unused := dataset.splits.get("test")):
            log.warning(
                "%s names no splits, so %d of its %d items are set aside to test on and %d to validate on. "
                "To keep no test split, put the files under train/, or give each row the split train",
                *(dataset.source, unused, len(dataset.items), len(chosen["val"])),
            )
    dataset.warn_of_gaps()
    for split, count in dataset.splits.items():
        if split not in ("train", "val", "test"):
            log.warning("%s: %d with the split %r, left out", dataset.source, count, split)
    if not any(chosen.values()):
        raise DataError(f"{dataset.source}: no item is in a train or val split (it has {dataset.splits})")
    return {
        "train": evenly_spaced(chosen["train"], settings.train_items),
        "val": evenly_spaced(chosen["val"], settings.validation_items),
    }


def _hold_out(train: list[Sample], given: list[Sample], own: Kind) -> tuple[list[Sample], list[Sample]]:
    """Return the training and validation samples, validating on what is most like the model's real input.

    The model's `own` kind of media is tried first, then any media, and then text too. If the `given`
    validation samples have too few of those kinds, a tenth of the training samples is held out as well.
    """
    for kinds in ({own}, {"image", "video"}, {"image", "video", "text"}):
        validation = [sample for sample in given if sample.kind in kinds]
        if len(validation) >= FEWEST_TO_VALIDATE:
            return train, validation
        # Samples are held out by content, so that copies of one file do not end up on both sides.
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
        digest.update(json.dumps([sample.digest, sample.source, sample.marked or sample.captions]).encode())
    return digest.hexdigest()[:12]
