"""Fills a weightless ONNX graph from a safetensors file, quantises it and optimises it, without PyTorch.

A weightless graph takes each weight as an input named `weights/NAME`, where NAME is the tensor's name in
the file. `limner.runtime.export` writes such graphs.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from onnx.helper import make_opsetid
from onnx.reference import ReferenceEvaluator
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file

from limner.errors import ModelError, first_line
from limner.runtime.quantize import FUSED_OPERATORS, Weights, quantize

WEIGHT_PREFIX = "weights/"


def build_graph(
    weightless: bytes,
    weights_file: Path | None,
    path: Path,
    int8: bool = False,
    calibration: Path | None = None,
    adapter: Path | None = None,
) -> None:
    """Write a runnable graph to `path`, and its weights beside it. Bad weights raise ModelError.

    `calibration` is a file with the usual range of some activations. See `quantize`.
    `adapter` is a second file of weights, for the names that it has.
    """
    model, weights = fill_graph(weightless, weights_file, adapter)
    if int8:
        _quantize(model, weights, calibration, for_openvino=False)
    options = onnxruntime.SessionOptions()
    # Fuse now what every start would otherwise fuse again, but use no layout that suits only this processor.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    # Weights in a file of their own are mapped into memory, which is quicker than parsing them.
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights.bin")
    try:
        start_session(model, weights, options)
    except Exception as error:  # ONNX Runtime's exceptions share no base class.
        raise OSError(f"a graph cannot be written ({first_line(error)[:200]})") from error


def build_for_openvino(
    weightless: bytes, weights_file: Path | None, path: Path, calibration: Path | None, adapter: Path | None
) -> None:
    """Like `build_graph` in int8, but in plain ONNX, which OpenVINO optimises as it opens it."""
    model, weights = fill_graph(weightless, weights_file, adapter)
    _quantize(model, weights, calibration, for_openvino=True)
    _move_weights(model.graph, weights)
    onnx.save(model, path)


def copy_as_one_file(graph: Path, path: Path) -> None:
    """Copy a runnable graph with its weights inside it."""
    onnx.save(onnx.load(graph), path)


def fill_graph(
    weightless: bytes, weights_file: Path | None, adapter: Path | None = None
) -> tuple[onnx.ModelProto, Weights]:
    """Return the graph with every step that depends on weights alone computed, and the values it reads."""
    model = onnx.load_from_string(weightless)
    graph = model.graph
    weights = (
        _take_weights(graph, weights_file, load_file(adapter) if adapter else {}) if weights_file else {}
    )
    weights |= {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    graph.ClearField("initializer")
    opsets = {each.domain: each.version for each in model.opset_import}
    remaining = []
    for node in graph.node:
        if all(name in weights for name in node.input if name):
            inputs = {name: weights[name] for name in node.input if name}
            outputs: Any = ReferenceEvaluator(node, opsets).run(None, inputs)
            weights.update(zip(node.output, outputs, strict=True))
        else:
            remaining.append(node)
    _replace_nodes(graph, remaining)
    return model, weights


def start_session(
    model: onnx.ModelProto, weights: Weights, options: onnxruntime.SessionOptions
) -> onnxruntime.InferenceSession:
    """Move the values that a graph reads out of `weights` and into it, and open it."""
    _move_weights(model.graph, weights)
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(
        model.SerializeToString(),
        options,
        providers=["CPUExecutionProvider"],
        disabled_optimizers=["SkipLayerNormFusion"],  # That operator is slower than the two that it replaces.
    )


def _move_weights(graph: onnx.GraphProto, weights: Weights) -> None:
    used = {name for node in graph.node for name in node.input}
    for name in sorted(weights):
        values = weights.pop(name)  # A text tower takes a gigabyte, so it is not held twice.
        if name in used:
            graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))


def _take_weights(graph: onnx.GraphProto, path: Path, adapter: Weights) -> Weights:
    """Remove the graph's weight inputs, and read their values as float32."""
    weights = {}
    try:
        with safe_open(path, framework="numpy") as file:
            for wanted in [each for each in graph.input if each.name.startswith(WEIGHT_PREFIX)]:
                name = wanted.name.removeprefix(WEIGHT_PREFIX)
                stored = adapter[name] if name in adapter else file.get_tensor(name)
                values = stored.astype(np.float32, copy=False)
                # A side of 0 is one that the graph leaves open, such as the size of a vocabulary.
                shape = [side.dim_value for side in wanted.type.tensor_type.shape.dim]
                if len(shape) != values.ndim or not np.all(
                    np.equal(shape, values.shape) | np.equal(shape, 0)
                ):
                    raise ModelError(f"{path}: the weights do not fit config.json ({name} is {values.shape})")
                if not np.isfinite(values).all():
                    raise ModelError(f"{path}: the weights hold values that are not finite")
                weights[wanted.name] = values
                graph.input.remove(wanted)
    except (OSError, SafetensorError) as error:
        raise ModelError(f"{path}: the weights are damaged ({first_line(error)}); copy them again") from None
    return weights


def _quantize(model: onnx.ModelProto, weights: Weights, calibration: Path | None, for_openvino: bool) -> None:
    nodes = quantize(model.graph.node, weights, load_file(calibration) if calibration else {}, for_openvino)
    wanted = {each.name for each in model.graph.output}
    needed = []
    for node in reversed(nodes):
        if wanted.intersection(node.output):
            wanted.update(node.input)
            needed.append(node)
    _replace_nodes(model.graph, needed[::-1])
    model.opset_import.append(make_opsetid(FUSED_OPERATORS, 1))


def _replace_nodes(graph: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> None:
    graph.ClearField("node")
    graph.node.extend(nodes)
