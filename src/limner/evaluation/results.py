"""Score a file of results."""

import os
from collections.abc import Iterable, Sequence

from limner.datasets import Item, match_results, read_dataset, read_results
from limner.metrics import Scores, choose_metrics, score


def score_file(
    results: str | os.PathLike[str],
    references: str | os.PathLike[str],
    metrics: Iterable[str] | str | None = None,
) -> Scores:
    """Only the items that have a result are scored, whatever their split."""
    chosen = choose_metrics(metrics)
    return score_items(
        match_results(read_results(results), read_dataset(references, find_media=False)), chosen
    )


def score_items(captioned: Sequence[tuple[Item, str]], metrics: list[str]) -> Scores:
    results = {item.id: caption for item, caption in captioned}
    return score(results, {item.id: item.captions for item, _ in captioned}, metrics)
