"""The result of scoring."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from limner.errors import DataError, UsageError
from limner.metrics.diagnostics import diagnose
from limner.metrics.measure import Measure, middle_95
from limner.metrics.ptb import tokenize
from limner.text import name_some

LABELS = {
    **{f"bleu_{order}": f"BLEU-{order}" for order in range(1, 5)},
    **{
        "meteor": "METEOR",
        "rouge_l": "ROUGE-L",
        "cider": "CIDEr-D",
        "spice": "SPICE",
        "siglip": "SigLIP match",
    },
}


@dataclass(frozen=True)
class Comparison:
    baseline: float
    difference: float  # this system less the baseline
    interval: tuple[float, float]  # 95%, of the difference, by paired bootstrap
    p_value: float  # two-sided, by approximate randomisation


class Scores(dict[str, Any]):
    """A dictionary of each score times 100, with `items` and `signature`."""

    def __init__(self, captions: Mapping[str, str], measures: Mapping[str, Measure], signature: str) -> None:
        self.captions = dict(captions)  # by id, in the order of the measures' rows
        self.measures = {name: measures[name] for name in LABELS if name in measures}
        values = {name: measure.value for name, measure in self.measures.items()}
        super().__init__(values, items=len(captions), signature=signature)

    def per_item(self) -> dict[str, dict[str, float]]:
        """Each item's own scores. Corpus BLEU and METEOR are not the means of theirs."""
        columns = {name: measure.of(measure.statistics).tolist() for name, measure in self.measures.items()}
        return {
            key: {name: values[row] for name, values in columns.items()}
            for row, key in enumerate(self.captions)
        }

    def intervals(self, samples: int = 1000, seed: int = 0) -> dict[str, tuple[float, float]]:
        """95% percentile bootstrap intervals over the items."""
        _check_sampling(samples, seed)
        return {name: middle_95(measure.bootstrap(samples, seed)) for name, measure in self.measures.items()}

    def compare(self, baseline: "Scores", samples: int = 1000, seed: int = 0) -> dict[str, Comparison]:
        """A paired test against another system's scores on the same items and references."""
        _check_sampling(samples, seed)
        if unshared := sorted(self.captions.keys() ^ baseline.captions.keys()):
            raise DataError(
                f"a paired test needs the same items, but only one system has {name_some(unshared)}"
            )
        row_of = {key: row for row, key in enumerate(baseline.captions)}
        rows, comparisons = [row_of[key] for key in self.captions], {}
        for name, ours in self.measures.items():
            if name in baseline.measures:
                theirs = Measure(baseline.measures[name].statistics[rows], ours.formula)
                interval = middle_95(ours.bootstrap(samples, seed) - theirs.bootstrap(samples, seed))
                p_value = ours.p_value(theirs, samples, seed)
                comparisons[name] = Comparison(theirs.value, ours.value - theirs.value, interval, p_value)
        return comparisons

    def diagnostics(self) -> dict[str, float]:
        """Length, variety, and the share of captions that end on a function word."""
        return diagnose([tokenize(caption) for caption in self.captions.values()])


def _check_sampling(samples: int, seed: int) -> None:
    if samples < 1 or seed < 0:
        raise UsageError(f"samples must be at least 1 and the seed at least 0, not {samples} and {seed}")
