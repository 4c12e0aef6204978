"""Score captions against references."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from limner import __version__
from limner.errors import DataError, UsageError
from limner.metrics.bleu import bleu_from, bleu_statistics
from limner.metrics.cider import CiderD
from limner.metrics.ngrams import References
from limner.metrics.ptb import tokenize
from limner.metrics.rouge import rouge_l
from limner.text import name_some

log = logging.getLogger(__name__)

METRICS = ("bleu", "rouge_l", "cider")


class Scores(dict[str, Any]):
    """Each score times 100, with `items` and `signature`."""


def choose_metrics(metrics: Iterable[str] | str | None) -> list[str]:
    if metrics is None:
        return list(METRICS)
    names = [name.strip().lower() for name in (metrics.split(",") if isinstance(metrics, str) else metrics)]
    if unknown := [name for name in names if name not in METRICS] or not names:
        raise UsageError(f"unknown metric {unknown}; choose from {', '.join(METRICS)}")
    return [name for name in METRICS if name in names]


def score(
    results: Mapping[Any, str],
    references: Mapping[Any, Sequence[str]],
    metrics: Iterable[str] | str | None = None,
) -> Scores:
    chosen = choose_metrics(metrics)
    known = {str(key): value for key, value in references.items()}
    if not results:
        raise DataError("there are no results to score")
    if unknown := [str(key) for key in results if not known.get(str(key))]:
        raise DataError(f"no references for {name_some(unknown)}")
    candidates = [tokenize(text) for text in results.values()]
    truths = [[tokenize(text) for text in known[str(key)]] for key in results]
    values = {name: 100 * float(value) for name, value in _compute(chosen, candidates, truths)}
    return Scores(values, items=len(candidates), signature=f"limner:{__version__}")


def _compute(chosen: list[str], candidates: list[str], truths: list[list[str]]) -> Iterator[tuple[str, Any]]:
    references = References(truths)
    counted = references.count(candidates)
    if "bleu" in chosen:
        statistics = bleu_statistics(counted, references).sum(axis=0)
        yield from ((f"bleu_{order}", bleu_from(statistics, order)) for order in range(1, 5))
    if "rouge_l" in chosen:
        yield "rouge_l", np.mean(list(map(rouge_l, candidates, truths)))
    if "cider" in chosen:
        if len(candidates) == 1:
            log.warning("CIDEr is 0 for a single item: the corpus is too small to weigh its words")
        yield "cider", CiderD(references)(counted).mean()
