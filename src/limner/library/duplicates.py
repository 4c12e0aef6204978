"""Groups the files that look nearly the same."""

import sqlite3
from collections import defaultdict
from dataclasses import replace
from threading import Lock

import numpy as np

from limner.library.filters import Condition
from limner.library.hits import wholes
from limner.library.records import Hit
from limner.library.tables import AMONG, as_list
from limner.library.vectors import split, unpack
from limner.store.database import transaction

_SKETCH_WIDTH = 63
_ROWS, _COLUMNS = 256, 4096  # A block of products fits in the processor's cache.


class Duplicates:
    """Finds the files that are copies, or that a chain of high cosines joins. It keeps its last result."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._compared: tuple[list[int], float] = ([], 0)
        self._labels: dict[int, int] = {}

    def groups(self, database: sqlite3.Connection, where: Condition, least: float) -> list[list[Hit]]:
        query = f"SELECT file, moment FROM shown WHERE {where.sql} ORDER BY path"
        moments: dict[int, int] = dict(database.execute(query, where.values).fetchall())
        labels = self._label(database, sorted(set(moments.values())), least)
        groups: dict[int, list[int]] = defaultdict(list)
        for file, moment in moments.items():
            groups[labels.get(moment, -file)].append(file)
        with transaction(database, writes=False):
            found = (_scored(database, files) for files in groups.values() if len(files) > 1)
            return [group for group in found if len(group) > 1]

    def _label(self, database: sqlite3.Connection, ids: list[int], least: float) -> dict[int, int]:
        """The library is not locked during the comparison, so others may search and write."""
        with self._lock:
            if self._compared != (ids, least):  # An id is never used again.
                query = f"SELECT moment, vector FROM embeddings WHERE moment {AMONG}"
                stored: dict[int, bytes] = dict(database.execute(query, [as_list(ids)]).fetchall())
                labels = label_alike(*split(list(stored.values())), least).tolist() if stored else []
                self._compared, self._labels = (ids, least), dict(zip(stored, labels, strict=True))
            return self._labels


def _scored(database: sqlite3.Connection, files: list[int]) -> list[Hit]:
    query = f"SELECT file, vector FROM shown JOIN embeddings USING (moment) WHERE file {AMONG}"
    vectors = {file: unpack(vector) for file, vector in database.execute(query, [as_list(files)])}
    hits = wholes(database, files)
    return [replace(hit, score=float(vectors[hit.id] @ vectors[hits[0].id])) for hit in hits]


def label_alike(codes: np.ndarray, factors: np.ndarray, least: float) -> np.ndarray:
    """Give the vectors that a chain of close pairs joins one label.

    A projection never lengthens a distance. So the vectors are sorted along the first principal axis, where
    only near neighbours can be close, and those that are far apart in a short sketch need no more work.
    """
    step, factors = 1 + len(codes) // 4000, factors[:, None]
    sample = codes[::step] * factors[::step]
    centre = sample.mean(axis=0)
    axes = np.linalg.eigh((sample - centre).T @ (sample - centre))[1][:, ::-1][:, :_SKETCH_WIDTH]
    blocks = (slice(at, at + _COLUMNS) for at in range(0, len(codes), _COLUMNS))
    sketch = np.concatenate([(codes[each] * factors[each] - centre) @ axes for each in blocks])
    order = np.argsort(sketch[:, 0])
    sketch = sketch[order]
    halves = np.square(sketch).sum(axis=1, keepdims=True) / 2
    # With one more column, a product is a row's half less half the squared distance.
    left, right = np.hstack([sketch, np.ones_like(halves)]), np.hstack([sketch, -halves])
    floors = halves[:, 0] - (1 - least) - 1e-4
    reach = sketch[:, 0].searchsorted(sketch[:, 0] + np.sqrt(2 * (1 - least) + 1e-3))
    labels = np.arange(len(codes))
    for top in range(0, len(codes), _ROWS):
        rows = slice(top, top + _ROWS)
        for first in range(top, reach[rows].max(), _COLUMNS):
            products = left[rows] @ right[first : first + _COLUMNS].T
            if first == top:
                np.fill_diagonal(products, -np.inf)
            for row in np.flatnonzero(products.max(axis=1) >= floors[rows]).tolist():
                near = order[first + np.flatnonzero(products[row] >= floors[top + row])]
                _join(labels, order[top + row], near, codes, factors, least)
    return _roots(labels, labels)


def _join(
    labels: np.ndarray, one: int, near: np.ndarray, codes: np.ndarray, factors: np.ndarray, least: float
) -> None:
    """`labels` is a forest. What is joined already is not compared, so a thousand blank scans stay quick."""
    [root], roots = _roots(labels, np.array([one])), _roots(labels, near)
    labels[near] = roots
    near, roots = near[roots != root], roots[roots != root]
    cosines = np.vecdot(codes[near] * factors[near], codes[one] * factors[one])
    joined = np.append(roots[cosines >= least - 1e-6], root)
    labels[joined] = joined.min()


def _roots(labels: np.ndarray, items: np.ndarray) -> np.ndarray:
    while (labels[items] != items).any():
        items = labels[items]
    return items
