"""Recognises a user's own subjects, and pictures like their own, by the arrays that training fits."""

from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from limner.encoder.images import Embedding, unit_length

_NEAREST = 4  # A picture is compared with the mean of this many of a subject's photos, the likest.
_LEAD = 0.02  # Of two subjects that fit as well as each other, neither is named.
# Two subjects share a picture if the embedding is a mix of theirs, and each has a part of the grid to itself.
_PAIR_CANDIDATES = 3
_LEAST_FOR_PAIR, _LEAST_ADDED = 0.48, 0.15
_LEAST_FOR_CELL, _CELL_LEAD = 0.45, 0.3


class Space(NamedTuple):
    """The space in which pictures are compared.

    Attributes:
        mean: The mean embedding of ordinary pictures.
        whitening: It shrinks the directions that say what kind of thing is shown, so that two dogs of one
            breed lie further apart. Only a backbone that a text bridge maps to has it.
    """

    mean: np.ndarray
    whitening: np.ndarray | None = None

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray]) -> "Space":
        return cls(arrays["mean"], arrays["whitening"].astype(np.float32) if "whitening" in arrays else None)

    def direction(self, features: np.ndarray) -> np.ndarray:
        """Return how an item's features [..., width] differ from ordinary ones, at unit length."""
        vector = unit_length(features).reshape(-1, len(self.mean)).mean(axis=0)
        if self.whitening is None:
            return unit_length(vector - self.mean)
        return unit_length(np.vecdot(self.whitening, unit_length(vector) - self.mean))


class Sighting(NamedTuple):
    """The numbers of the subjects in a picture, and its cosine with their photos."""

    subjects: tuple[int, ...] = ()
    likeness: float = -1.0


def prototype(photos: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Return the mean of the photos that are likest a picture. The mean of many would be any such dog."""
    return unit_length(photos[np.argsort(-np.vecdot(photos, direction))[:_NEAREST]].mean(axis=0))


def cell_directions(grid: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Return the cells of all of an item's frames, as [cells, width]."""
    return unit_length(unit_length(grid).reshape(-1, len(mean)) - mean)


class Recogniser:
    """A group is the photos that show the same subjects: Rex's, Tom's, or those of both together."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        photos, groups = arrays["photos"].astype(np.float32), arrays["photo_groups"]
        self._least = arrays["group_least"]
        self._subjects = [tuple(np.flatnonzero(each).tolist()) for each in arrays["group_subjects"]]
        self._photos = [photos[groups == number] for number in range(len(self._subjects))]
        self._cells, self._cell_mean = arrays["group_cells"].astype(np.float32), arrays["cell_mean"]

    def find(self, embedding: Embedding, direction: np.ndarray) -> Sighting:
        prototypes = np.stack([prototype(each, direction) for each in self._photos])
        cosines = np.vecdot(prototypes, direction)
        ranked = np.argsort(-cosines, kind="stable").tolist()
        best, subjects = ranked[0], self._subjects[ranked[0]]
        is_known = cosines[best] >= self._least[best]
        pair = self._pair(embedding, prototypes, cosines, ranked)
        if pair.subjects and not (is_known and set(pair.subjects) <= set(subjects)):
            return pair
        rivals = [each for each in ranked if cosines[each] > cosines[best] - _LEAD]
        subjects = tuple(each for each in subjects if all(each in self._subjects[rival] for rival in rivals))
        return Sighting(subjects, float(cosines[best])) if is_known and subjects else Sighting()

    def _pair(
        self, embedding: Embedding, prototypes: np.ndarray, cosines: np.ndarray, ranked: list[int]
    ) -> Sighting:
        alone = [each for each in ranked if len(self._subjects[each]) == 1]
        found = Sighting()
        for first, second in combinations(alone[:_PAIR_CANDIDATES], 2):
            overlap = float(prototypes[first] @ prototypes[second])
            added = (cosines[second] - overlap * cosines[first]) / max(1 - overlap**2, 1e-3) ** 0.5
            together = float(np.hypot(cosines[first], added))  # the cosine with their best mix
            is_mix = added >= _LEAST_ADDED and together >= max(_LEAST_FOR_PAIR, found.likeness)
            if is_mix and first == alone[0] and self._lie_apart(embedding, first, second):
                found = Sighting(self._subjects[first] + self._subjects[second], together)
        return found

    def _lie_apart(self, embedding: Embedding, *groups: int) -> bool:
        cells = cell_directions(embedding.features["grid"], self._cell_mean)
        first, second = (np.vecdot(cells, self._cells[each]) for each in groups)
        return all(
            ((own >= _LEAST_FOR_CELL) & (own - other >= _CELL_LEAD)).any()
            for own, other in ((first, second), (second, first))
        )
