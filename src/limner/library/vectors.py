"""A library's embeddings in memory, at a byte for each value, and the scan of them for a query."""

import sqlite3

import numpy as np
import simsimd

_BLOCK = 8192  # vectors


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


def split(stored: list[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """Return the codes and the factors of some stored vectors."""
    rows = np.frombuffer(b"".join(stored), np.int8).reshape(len(stored), -1)
    return rows[:, :-4].copy(), rows[:, -4:].copy().view("<f4")[:, 0]


def stored_vector(database: sqlite3.Connection, moment: int) -> np.ndarray:
    return unpack(database.execute("SELECT vector FROM embeddings WHERE moment = ?", [moment]).fetchone()[0])


class Vectors:
    """The embeddings that have been read so far. An id is never used again, so only new ones need reading."""

    def __init__(self, after: int = 0) -> None:
        self._after = after  # Moments up to this id are left out.
        self.ids = np.zeros(0, np.int64)  # of the moments, in rising order
        self._factors = np.zeros(0, np.float32)
        self._blocks: list[np.ndarray] = []  # each [vectors, width]

    def update(self, database: sqlite3.Connection) -> None:
        last = int(self.ids[-1]) if len(self.ids) else self._after
        cursor = database.cursor()
        cursor.row_factory = None  # Plain tuples are quicker to make.
        cursor.execute("SELECT moment, vector FROM embeddings WHERE moment > ? ORDER BY moment", [last])
        ids, factors = [self.ids], [self._factors]
        while rows := cursor.fetchmany(_BLOCK):
            codes, its_factors = split([row[1] for row in rows])
            ids.append(np.array([row[0] for row in rows]))
            factors.append(its_factors)
            has_room = self._blocks and len(self._blocks[-1]) < _BLOCK
            self._blocks.append(np.vstack([self._blocks.pop(), codes]) if has_room else codes)
        if len(ids) > 1:
            self.ids, self._factors = np.concatenate(ids), np.concatenate(factors)

    def rough_cosines(self, query: np.ndarray) -> np.ndarray:
        """Compare a unit vector with every embedding, to about 0.002."""
        codes, step = _to_bytes(query)
        # NumPy has no fast product of bytes.
        parts = [np.asarray(simsimd.cdist(codes[None], block, metric="dot"))[0] for block in self._blocks]
        return np.concatenate(parts or [[]], dtype=np.float32) * self._factors * step
