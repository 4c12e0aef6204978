"""Chooses the weightless graph and the weights from which each runnable graph is built.

A graph that ships with Limner, or that training wrote into a model's folder, needs no PyTorch. Any other is
exported on the spot. The builder and the exporter are slow to import, so only a first use imports them.
"""

from pathlib import Path
from types import ModuleType

from limner.config import BackboneConfig
from limner.encoder.checkpoints import backbone_weights, fast_adapter, find_checkpoint, published_weights
from limner.environment import Engine
from limner.errors import require_pytorch
from limner.store.model_folder import WEIGHTS, StoredModel


def image_tower(config: BackboneConfig, engine: Engine, model: StoredModel | None, path: Path) -> None:
    from limner.runtime.graph_builder import build_for_openvino, build_graph

    folder = model.folder if model else None
    fast = engine.is_fast
    calibration = None
    checkpoint = find_checkpoint(config.name, config.revision)
    if checkpoint and checkpoint.config == config:
        graph = checkpoint.graph("image", fast).read_bytes()
        calibration = checkpoint.calibration(fast)
    elif model and not fast and (stored := model.weightless_graph("backbone")):
        graph = stored
    else:
        graph = _exporter(f"{config.name} ({engine.variant})").export_image_tower(config, folder, fast)
    weights, adapter = backbone_weights(config, folder), fast_adapter(config) if fast else None
    if engine.runtime == "openvino":
        build_for_openvino(graph, weights, path, calibration, adapter)
    else:
        build_graph(graph, weights, path, engine.precision == "int8", calibration, adapter)


def text_tower(config: BackboneConfig, engine: Engine, path: Path) -> None:
    from limner.runtime.graph_builder import build_graph

    if checkpoint := find_checkpoint(config.name, config.revision):
        graph = checkpoint.graph("text").read_bytes()
    else:
        graph = _exporter(f"the text tower of {config.name}").export_text_tower(config)
    build_graph(graph, published_weights(config, "text"), path, engine.precision == "int8")


def network(model: StoredModel, part: str, precision: str, path: Path) -> None:
    from limner.runtime.graph_builder import build_graph

    graph = model.weightless_graph(part) or _exporter(model.name).export_network(model.config)[part]
    build_graph(graph, model.folder / WEIGHTS, path, precision == "int8")


def _exporter(label: str) -> ModuleType:
    require_pytorch(f"{label}: no ONNX graph that fits it is stored, and making one")
    from limner.runtime import export

    return export
