"""Runs the towers and the captioning networks in ONNX Runtime."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from limner.config import BackboneConfig
from limner.encoder.images import FEATURE_NAMES
from limner.encoder.texts import TextTokenizer
from limner.environment import usable_cores
from limner.runtime.graphs import RowByRow, open_session
from limner.store.feature_cache import Features


class OnnxImageTower:
    def __init__(self, graph: Path, may_have_convolutions: bool) -> None:
        self._graph = RowByRow(graph, optimize=may_have_convolutions)

    def __call__(self, pictures: np.ndarray) -> Features:
        return dict(zip(FEATURE_NAMES, self._graph("picture", pictures, FEATURE_NAMES), strict=True))


class OnnxTextTower:
    def __init__(self, config: BackboneConfig, graph: Path) -> None:
        self._tokenize, self._graph = TextTokenizer(config), RowByRow(graph)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        return self._graph("tokens", self._tokenize(texts), ["text"])[0]


class OnnxNetwork:
    """Runs a captioning network's two graphs in ONNX Runtime."""

    def __init__(self, encoder: Path, decoder: Path) -> None:
        # Its steps are small, and run beside the next batch's tower. More threads would mostly wait.
        threads = max(1, usable_cores() // 2)
        self.encoder, self.decoder = open_session(encoder, threads), open_session(decoder, threads)

    def __call__(self, features: Mapping[str, np.ndarray]) -> "OnnxStepper":
        inputs = {name: values.astype(np.float32) for name, values in features.items()}
        return OnnxStepper(self, self.encoder.run(None, inputs))


class OnnxStepper:
    """A `Stepper` that feeds the decoder graph its memory of the items, and its cache of their words."""

    def __init__(self, network: OnnxNetwork, memory: list[np.ndarray]) -> None:
        self.items = len(memory[0])
        self._network = network
        self._memory = {f"memory_{index}": values for index, values in enumerate(memory)}
        self._cache = {
            each.name: np.zeros((self.items, each.shape[1], 0, each.shape[3]), np.float32)
            for each in network.decoder.get_inputs()
            if each.name.startswith("past_")
        }
        self._outputs = ["scores", "ids", *(name.replace("past", "present") for name in self._cache)]
        self._first_rows = np.arange(self.items)  # where each item's beams start in the cache

    def advance(self, tokens: np.ndarray, parents: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        rows = (parents + self._first_rows[:, None]).ravel().astype(np.int64)
        step = {"tokens": tokens.reshape(-1, 1), "rows": rows, "count": np.array([count], np.int64)}
        scores, ids, *cache = self._network.decoder.run(self._outputs, step | self._memory | self._cache)
        self._cache = dict(zip(self._cache, cache, strict=True))
        self._first_rows = tokens.shape[1] * np.arange(self.items)
        return ids.reshape(*tokens.shape, -1), scores.reshape(*tokens.shape, -1)

    def keep(self, items: np.ndarray) -> None:
        self.items, self._first_rows = len(items), self._first_rows[items]
        self._memory = {name: values[items] for name, values in self._memory.items()}
