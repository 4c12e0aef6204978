"""The order of the examples. A step's batch depends on the seed and the step alone, so a run can resume."""

import math
from functools import lru_cache

import numpy as np

# Sorting this many batches by length leaves a tenth of their tokens as padding, and keeps the order random.
_BATCHES_SORTED_TOGETHER = 16


class Order:
    """An epoch shows a source's examples `weight` times: 0.5 draws a fresh half, and 2 all of them twice."""

    def __init__(
        self, sources: np.ndarray, lengths: np.ndarray, weights: tuple[float, ...], size: int, seed: int
    ) -> None:
        self._lengths, self._size, self._seed = lengths, size, seed
        self._members = {int(source): np.flatnonzero(sources == source) for source in np.unique(sources)}
        self._shown = {
            source: math.ceil(len(members) * (weights[source] if weights else 1))
            for source, members in self._members.items()
        }
        self.steps_per_epoch = math.ceil(sum(self._shown.values()) / size)
        self._batches = lru_cache(maxsize=2)(self._plan)

    def at(self, step: int) -> np.ndarray:
        """The examples of a step, counted from 0."""
        epoch, place = divmod(step, self.steps_per_epoch)
        return self._batches(epoch)[place]

    def _plan(self, epoch: int) -> list[np.ndarray]:
        random = np.random.default_rng([self._seed, epoch])
        shown = [
            np.resize(random.permutation(self._members[each]), count) for each, count in self._shown.items()
        ]
        batches = []
        for group in _split(random.permutation(np.concatenate(shown)), self._size * _BATCHES_SORTED_TOGETHER):
            batches += _split(group[np.argsort(self._lengths[group], kind="stable")], self._size)
        return [batches[index] for index in random.permutation(len(batches))]


def _split(indices: np.ndarray, size: int) -> list[np.ndarray]:
    return np.split(indices, range(size, len(indices), size))
