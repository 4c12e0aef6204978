"""The result of scoring."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from limner.errors import DataError, UsageError
from limner.metrics.diagnostics import diagnose
from limner.metrics.measure import Measure, middle_95
from limner.metrics.ptb import tokenize
from limner.text import name_some

LABELS = {f"bleu_{order}": f"BLEU-{order}" for order in range(1, 5)} | {
    "meteor": "METEOR",
    "rouge_l": "ROUGE-L",
    "cider": "CIDEr-D",
    "spice": "SPICE",
    "siglip": "SigLIP match",
    "chair_i": "CHAIR-i",
    "chair_s": "CHAIR-s",
    "names_subject": "Names it",
    "names_kind": "Or its kind",
    "keyword_subject": "In keywords",
}


@dataclass(frozen=True)
class Comparison:
    """The result of a paired test between two systems on one metric.

    Attributes:
        baseline: The baseline's score.
        difference: This system's score minus the baseline's.
        interval: The 95% interval of the difference, by paired bootstrap.
        p_value: The two-sided p-value, by approximate randomisation.
    """

    baseline: float
    difference: float
    interval: tuple[float, float]
    p_value: float


class Scores(dict[str, Any]):
    """A dictionary of each metric's score times 100, with the further keys `items` and `signature`.

    Args:
        captions: The captions that were scored, by id, in the order of the measures' rows.
        measures: The per-item statistics of each metric, by the metric's name.
        signature: A summary of the settings and the references, which shows whether scores are comparable.
    """

    def __init__(self, captions: Mapping[str, str], measures: Mapping[str, Measure], signature: str) -> None:
        self.captions = dict(captions)
        self.measures = {name: measures[name] for name in LABELS if name in measures}
        values = {name: measure.value for name, measure in self.measures.items()}
        super().__init__(values, items=len(captions), signature=signature)

    def per_item(self) -> dict[str, dict[str, float]]:
        """Return each item's own scores, by id. Corpus BLEU and METEOR are not the means of these."""
        columns = {name: measure.of(measure.statistics).tolist() for name, measure in self.measures.items()}
        return {key: {name: columns[name][row] for name in columns} for row, key in enumerate(self.captions)}

    def intervals(self, samples: int = 1000, seed: int = 0) -> dict[str, tuple[float, float]]:
        """Return each metric's 95% percentile bootstrap interval over the items.

        Args:
            samples: How many times the items are resampled.
            seed: The seed of the resampling.
        """
        _check_sampling(samples, seed)
        return {name: middle_95(measure.bootstrap(samples, seed)) for name, measure in self.measures.items()}

    def compare(self, baseline: "Scores", samples: int = 1000, seed: int = 0) -> dict[str, Comparison]:
        """Run a paired test against another system, for each metric that both have.

        Args:
            baseline: The other system's scores, on the same items and references.
            samples: How many random samples the interval and the p-value each use.
            seed: The seed of the sampling.
        """
        _check_sampling(samples, seed)
        if unshared := sorted(self.captions.keys() ^ baseline.captions.keys()):
            names = name_some(unshared)
            raise DataError(f"a paired test needs the same items, but only one system has {names}")
        row_of = {key: row for row, key in enumerate(baseline.captions)}
        rows = [row_of[key] for key in self.captions]
        comparisons = {}
        for name, ours in self.measures.items():
            if name in baseline.measures:
                theirs = Measure(baseline.measures[name].statistics[rows], ours.formula)
                interval = middle_95(ours.bootstrap(samples, seed) - theirs.bootstrap(samples, seed))
                p_value = ours.p_value(theirs, samples, seed)
                comparisons[name] = Comparison(theirs.value, ours.value - theirs.value, interval, p_value)
        return comparisons

    def diagnostics(self) -> dict[str, float]:
        """Return the captions' length and variety, and the share that end on a function word."""
        return diagnose([tokenize(caption) for caption in self.captions.values()])


def _check_sampling(samples: int, seed: int) -> None:
    if samples < 1 or seed < 0:
        raise UsageError(f"samples must be at least 1 and the seed at least 0, not {samples} and {seed}")
