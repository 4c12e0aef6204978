"""Run a backbone and a captioning network in ONNX Runtime, with neither torch nor transformers."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnxruntime

from limner.config import BackboneConfig
from limner.environment import usable_cores
from limner.errors import ModelError, first_line
from limner.runtimes.engine import Engine
from limner.runtimes.graphs import backbone_graph, network_graphs, text_graph
from limner.store.feature_cache import Features
from limner.store.model_folder import StoredModel


class OnnxTower:
    def __init__(self, config: BackboneConfig, engine: Engine, folder: Path | None) -> None:
        self._session = _open(backbone_graph(config, engine, folder))
        self._names = [output.name for output in self._session.get_outputs()]

    def __call__(self, pictures: np.ndarray) -> Features:
        # One at a time: int8 takes its scale from all that it is given, so a batch would change each caption.
        outputs = [self._session.run(None, {"picture": picture[None]}) for picture in pictures]
        return dict(zip(self._names, map(np.concatenate, zip(*outputs, strict=True)), strict=True))


class OnnxTextTower:
    def __init__(self, config: BackboneConfig) -> None:
        self._session = _open(text_graph(config))

    def __call__(self, tokens: np.ndarray) -> np.ndarray:
        rows = tokens.astype(np.int64)[:, None]  # one at a time, like the pictures
        return np.concatenate([self._session.run(None, {"tokens": row})[0] for row in rows])


class OnnxNetwork:
    def __init__(self, model: StoredModel) -> None:
        self._encoder, self._decoder = map(_open, network_graphs(model))

    def __call__(self, features: Mapping[str, np.ndarray]) -> "OnnxStepper":
        inputs = {name: values.astype(np.float32) for name, values in features.items()}
        return OnnxStepper(self._decoder, self._encoder.run(None, inputs))


class OnnxStepper:
    """The `search.Stepper` of a converted network. Each layer has a key and a value in memory and cache."""

    def __init__(self, decoder: onnxruntime.InferenceSession, memory: list[np.ndarray]) -> None:
        self._decoder, self.items = decoder, len(memory[0])
        self._memory = {f"memory_{index}": values for index, values in enumerate(memory)}
        self._cache = {
            each.name: np.zeros((self.items, each.shape[1], 0, each.shape[3]), np.float32)
            for each in decoder.get_inputs()
            if each.name.startswith("past_")
        }
        self._beams = 1

    def advance(self, tokens: np.ndarray, parents: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        rows = (parents + self._beams * np.arange(self.items)[:, None]).ravel()
        step = {"tokens": tokens.reshape(-1, 1).astype(np.int64), "rows": rows.astype(np.int64)}
        step["count"] = np.array([count], np.int64)
        scores, ids, *cache = self._decoder.run(None, step | self._memory | self._cache)
        self._cache, self._beams = dict(zip(self._cache, cache, strict=True)), tokens.shape[1]
        return scores.reshape(*tokens.shape, -1), ids.reshape(*tokens.shape, -1)


def _open(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = usable_cores()
    options.log_severity_level = 3
    # Three sessions take turns on the same cores, so one that has finished must let go of them at once.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # its exceptions share no base
        raise ModelError(f"{path}: damaged ({first_line(error)[:120]}); delete it, or export again") from None
