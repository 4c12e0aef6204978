"""Caption a split with a model, and score the captions."""

import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass

from limner.captioner import Caption, load
from limner.datasets import Dataset, read_dataset
from limner.datasets.splits import standard_split
from limner.errors import DataError, MediaError, UsageError
from limner.evaluation.results import score_items
from limner.metrics import Scores, choose_metrics
from limner.progress import track

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    captions: dict[str, Caption]  # by item id
    failed: tuple[MediaError, ...]  # files that could not be read and were not scored


def evaluate(
    data: str | os.PathLike[str],
    model: str | os.PathLike[str] | None = None,
    *,
    split: str | None = None,
    metrics: Iterable[str] | str | None = None,
    beam: int | None = None,
    device: str = "auto",
) -> Evaluation:
    """`split` may be "all". By default it is test, or the only split that the data has."""
    chosen = choose_metrics(metrics)
    captioner = load(model, device=device)
    dataset = read_dataset(data)
    items = dataset.with_media(_choose_split(dataset, split))
    dataset.warn_of_gaps()

    results = captioner.caption_cached([item.path for item in items if item.path], beam=beam)
    captioned, failed = [], []
    for item, result in zip(items, track(results, "Captioning", len(items)), strict=True):
        if isinstance(result, MediaError):
            log.warning("%s; left out", result)
            failed.append(result)
        else:
            captioned.append((item, result))
    if not captioned:
        raise DataError(f"{data}: none of the split's files can be read")
    scores = score_items([(item, caption.text) for item, caption in captioned], chosen)
    return Evaluation(scores, {item.id: caption for item, caption in captioned}, tuple(failed))


def _choose_split(dataset: Dataset, asked: str | None) -> str:
    splits = dataset.splits
    split = standard_split(asked) or (next(iter(splits)) if len(splits) == 1 else "test")
    if split != "all" and split not in splits:
        listed = ", ".join(f"{name} ({count:,})" for name, count in splits.items())
        raise UsageError(f"{dataset.source}: it has no {split} split; choose --split from {listed} or all")
    return split
