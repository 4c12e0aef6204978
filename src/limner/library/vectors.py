"""A library's embeddings in memory, at a byte for each value, and the scan of them for a query."""

import sqlite3
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from limner.store.graphs import cached_graph, open_session

_BLOCK = 8192  # vectors
_OFFSET = 64
_SKETCH_WIDTH = 96


def pack(vector: np.ndarray) -> bytes:
    """Return a vector as it is stored: int8 codes, and the float32 factor that gives them unit length."""
    codes = np.round(vector * (127 / max(np.abs(vector).max(), 1e-12))).astype(np.int8)
    return codes.tobytes() + np.array(1 / max(float(np.linalg.norm(codes)), 1), "<f4").tobytes()


def unpack(stored: bytes) -> np.ndarray:
    return np.frombuffer(stored[:-4], np.int8) * np.frombuffer(stored[-4:], "<f4")


class Vectors:
    """The embeddings that have been read so far. An id is never used again, so only new ones need reading."""

    def __init__(self) -> None:
        self.ids = np.zeros(0, np.int64)  # of the moments, in rising order
        self._factors = np.zeros(0, np.float32)
        self._offsets = np.zeros(0, np.int32)  # what the query's offset adds to each product
        self._blocks: list[np.ndarray] = []  # each [width, vectors], the layout that is scanned fastest

    def update(self, database: sqlite3.Connection) -> None:
        last = int(self.ids[-1]) if len(self.ids) else 0
        cursor = database.execute(
            "SELECT moment, vector FROM embeddings WHERE moment > ? ORDER BY moment", [last]
        )
        ids, factors, offsets = [self.ids], [self._factors], [self._offsets]
        while rows := cursor.fetchmany(_BLOCK):
            stored = np.frombuffer(b"".join([row[1] for row in rows]), np.int8).reshape(len(rows), -1)
            codes = np.ascontiguousarray(stored[:, :-4].T)
            ids.append(np.array([row[0] for row in rows]))
            factors.append(stored[:, -4:].copy().view("<f4")[:, 0])
            offsets.append(self._multiply(np.full(len(codes), _OFFSET), codes))
            has_room = self._blocks and self._blocks[-1].shape[1] < _BLOCK
            self._blocks.append(np.hstack([self._blocks.pop(), codes]) if has_room else codes)
        if len(ids) > 1:
            self.ids, self._factors = np.concatenate(ids), np.concatenate(factors)
            self._offsets = np.concatenate(offsets)

    def rough_cosines(self, query: np.ndarray) -> np.ndarray:
        """Compare a unit vector with every embedding, to about 0.002.

        The query is rounded to seven bits without a sign, with which no processor's sums overflow.
        """
        step = np.float32(max(np.abs(query).max(), 1e-12) / (_OFFSET - 1))
        codes = np.round(query / step) + _OFFSET
        products = np.concatenate([self._multiply(codes, block) for block in self._blocks]) - self._offsets
        return products.astype(np.float32) * self._factors * step

    def close_pairs(self, ids: np.ndarray, least: float) -> Iterator[tuple[int, int]]:
        """Yield the pairs among `ids` whose cosine is at least `least`.

        A projection never lengthens a distance, so pairs that are far apart in a short one need no more work.
        """
        places = self.ids.searchsorted(ids)
        codes, factors = (
            np.ascontiguousarray(np.hstack(self._blocks)[:, places].T),
            self._factors[places, None],
        )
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

    def _multiply(self, query: np.ndarray, block: np.ndarray) -> np.ndarray:
        """NumPy has no fast product of bytes, and ONNX Runtime has."""
        return self._session.run(None, {"query": query.astype(np.uint8)[None], "block": block})[0][0]

    @cached_property
    def _session(self) -> Any:
        return open_session(cached_graph("the search", "product of bytes", _write_product_graph))


def _write_product_graph(path: Path) -> None:
    from onnx import TensorProto, helper, save

    types = {"query": TensorProto.UINT8, "block": TensorProto.INT8, "products": TensorProto.INT32}
    *inputs, output = (
        helper.make_tensor_value_info(name, each, [None, None]) for name, each in types.items()
    )
    node = helper.make_node("MatMulInteger", ["query", "block"], ["products"])
    graph = helper.make_graph([node], "scan", inputs, [output])
    save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)]), path)
