"""Hold a metric as per-item statistics that can be summed, which makes intervals and paired tests cheap."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

_CELLS_AT_A_TIME = 2**22


@dataclass(frozen=True)
class Measure:
    """One metric on one corpus.

    Attributes:
        statistics: An array [items, numbers] whose rows can be summed.
        formula: Turns summed statistics [..., numbers] into scores [...].
    """

    statistics: np.ndarray
    formula: Callable[[np.ndarray], np.ndarray]

    @classmethod
    def mean_of(cls, values: ArrayLike) -> Self:
        values = np.asarray(values, dtype=float)
        return cls(np.stack([values, np.ones_like(values)], axis=1), _ratio)

    def of(self, sums: np.ndarray) -> np.ndarray:
        """Score summed statistics, multiplied by 100 as papers report them."""
        return 100 * self.formula(sums)

    @property
    def value(self) -> float:
        return float(self.of(self.statistics.sum(axis=0)))

    def bootstrap(self, samples: int, seed: int) -> np.ndarray:
        """Score `samples` resampled corpora. The same seed draws the same items for every measure."""
        random = np.random.default_rng(seed)
        items = len(self.statistics)
        scores = []
        for rows in _chunks(samples, items):
            counts = [np.bincount(random.integers(items, size=items), minlength=items) for _ in range(rows)]
            scores.append(self.of(np.stack(counts) @ self.statistics.astype(float)))
        return np.concatenate(scores)

    def p_value(self, other: Self, samples: int, seed: int) -> float:
        """Estimate how often randomly swapping two systems' captions gives at least as large a difference."""
        random = np.random.default_rng(seed)
        gaps = (self.statistics - other.statistics).astype(float)
        ours, theirs = self.statistics.sum(axis=0), other.statistics.sum(axis=0)
        as_large = 0
        for rows in _chunks(samples, len(gaps)):
            moved = (random.random((rows, len(gaps))) < 0.5) @ gaps
            differences = self.of(ours - moved) - self.of(theirs + moved)
            as_large += int((np.abs(differences) >= abs(self.value - other.value) - 1e-9).sum())
        return (as_large + 1) / (samples + 1)


def middle_95(values: np.ndarray) -> tuple[float, float]:
    low, high = np.percentile(values, [2.5, 97.5])
    return float(low), float(high)


def _ratio(sums: np.ndarray) -> np.ndarray:
    return sums[..., 0] / sums[..., 1]


def _chunks(samples: int, items: int) -> Iterator[int]:
    size = max(1, _CELLS_AT_A_TIME // items)
    return (min(size, samples - start) for start in range(0, samples, size))
