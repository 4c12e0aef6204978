"""Runs an image tower in OpenVINO, whose int8 beats ONNX Runtime's on a processor with VNNI."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from limner.encoder.images import FEATURE_NAMES
from limner.environment import usable_cores
from limner.errors import ModelError, first_line, install_hint
from limner.store.feature_cache import Features

_TELEMETRY = "openvino_telemetry"


def import_openvino() -> Any:
    """OpenVINO reports each import to its makers over the network, unless that package is hidden from it."""
    modules: dict[str, Any] = sys.modules
    modules.setdefault(_TELEMETRY, None)
    try:
        import openvino
    except ImportError:
        raise ModelError(f"the openvino runtime is not installed: {install_hint('openvino')}") from None
    finally:
        if modules[_TELEMETRY] is None:
            del modules[_TELEMETRY]
    return openvino


class OpenVinoImageTower:
    """Each core takes a picture of its own. Callers in several threads share them."""

    def __init__(self, graph: Path) -> None:
        core, self._cores = import_openvino().Core(), usable_cores()
        settings = {
            "NUM_STREAMS": self._cores,
            "INFERENCE_NUM_THREADS": self._cores,
            "ENABLE_CPU_PINNING": False,  # Two processes would pin their threads to the same cores.
        }
        try:
            self._model = core.compile_model(graph, "CPU", settings)
        except RuntimeError as error:
            raise ModelError(
                f"OpenVINO cannot run this backbone ({first_line(error)}); use --runtime onnx"
            ) from None

    def __call__(self, pictures: np.ndarray) -> Features:
        with ThreadPoolExecutor(self._cores) as pool:
            rows = list(pool.map(self._run, pictures))
        return {name: np.concatenate([row[name] for row in rows]) for name in FEATURE_NAMES}

    def _run(self, picture: np.ndarray) -> Features:
        request = self._model.create_infer_request()
        request.start_async(picture[None])  # Unlike `infer`, this waits in line for a free core.
        request.wait()
        return {name: request.get_tensor(name).data.copy() for name in FEATURE_NAMES}
