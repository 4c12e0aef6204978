"""A library's embeddings in memory, at a byte for each value, and the scan of them for a query."""

import sqlite3
from collections.abc import Iterator

import numpy as np
import simsimd

_BLOCK = 8192  # vectors
_SKETCH_WIDTH = 96


def _to_bytes(vector: np.ndarray) -> tuple[np.ndarray, np.float32]:
    """Return a vector's int8 codes, and the value of one step between codes."""
    step = np.float32(max(np.abs(vector).max(), 1e-12) / 127)
    return np.round(vector / step).astype(np.int8), step


def pack(vector: np.ndarray) -> bytes:
    """Return a vector as it is stored: int8 codes, and the float32 factor that gives them unit length."""
    codes, _ = _to_bytes(vector)
    return codes.tobytes() + np.array(1 / max(float(np.linalg.norm(codes)), 1), "<f4").tobytes()


def unpack(stored: bytes) -> np.ndarray:
    return np.frombuffer(stored[:-4], np.int8) * np.frombuffer(stored[-4:], "<f4")


class Vectors:
    """The embeddings that have been read so far. An id is never used again, so only new ones need reading."""

    def __init__(self) -> None:
        self.ids = np.zeros(0, np.int64)  # of the moments, in rising order
        self._factors = np.zeros(0, np.float32)
        self._blocks: list[np.ndarray] = []  # each [vectors, width]

    def update(self, database: sqlite3.Connection) -> None:
        last = int(self.ids[-1]) if len(self.ids) else 0
        cursor = database.execute(
            "SELECT moment, vector FROM embeddings WHERE moment > ? ORDER BY moment", [last]
        )
        ids, factors = [self.ids], [self._factors]
        while rows := cursor.fetchmany(_BLOCK):
            stored = np.frombuffer(b"".join([row[1] for row in rows]), np.int8).reshape(len(rows), -1)
            codes = stored[:, :-4].copy()
            ids.append(np.array([row[0] for row in rows]))
            factors.append(stored[:, -4:].copy().view("<f4")[:, 0])
            has_room = self._blocks and len(self._blocks[-1]) < _BLOCK
            self._blocks.append(np.vstack([self._blocks.pop(), codes]) if has_room else codes)
        if len(ids) > 1:
            self.ids, self._factors = np.concatenate(ids), np.concatenate(factors)

    def rough_cosines(self, query: np.ndarray) -> np.ndarray:
        """Compare a unit vector with every embedding, to about 0.002."""
        codes, step = _to_bytes(query)
        # NumPy has no fast product of bytes.
        parts = [np.asarray(simsimd.cdist(codes[None], block, metric="dot"))[0] for block in self._blocks]
        return np.concatenate(parts, dtype=np.float32) * self._factors * step

    def close_pairs(self, ids: np.ndarray, least: float) -> Iterator[tuple[int, int]]:
        """Yield the pairs among `ids` whose cosine is at least `least`.

        A projection never lengthens a distance, so pairs that are far apart in a short one need no more work.
        """
        places = self.ids.searchsorted(ids)
        codes = np.vstack(self._blocks)[places]
        factors = self._factors[places, None]
        sample = (codes[:: 1 + len(ids) // 4000] * factors[:: 1 + len(ids) // 4000]).astype(np.float32)
        axes = np.linalg.svd(sample - sample.mean(axis=0), full_matrices=False)[2][:_SKETCH_WIDTH].T
        starts = range(0, len(ids), _BLOCK)
        sketch = np.concatenate([codes[at : at + _BLOCK] @ axes for at in starts]) * factors
        halves = np.square(sketch).sum(axis=1) / 2
        for first in range(0, len(ids), 512):
            gaps = sketch[first : first + 512] @ sketch[first:].T - halves[first:]
            rows, columns = np.nonzero(gaps >= (halves[first : first + 512] - (1 - least) - 1e-4)[:, None])
            pairs = np.stack([rows, columns])[:, rows < columns] + first
            for one, other in np.array_split(pairs, 1 + pairs.shape[1] // _BLOCK, axis=1):
                is_close = np.vecdot(codes[one] * factors[one], codes[other] * factors[other]) >= least
                yield from zip(ids[one[is_close]].tolist(), ids[other[is_close]].tolist(), strict=True)
