"""Fills a weightless ONNX graph from a safetensors file, quantises it and optimises it, without PyTorch.

A weightless graph takes each weight as an input named `weights/NAME`, where NAME is the tensor's name in
the file. `limner.runtime.export` writes such graphs.
"""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from onnx.helper import make_node
from onnx.reference import ReferenceEvaluator
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file

from limner.errors import ModelError, first_line

WEIGHT_PREFIX = "weights/"
BY_TOKEN = ".by_token"
Weights = dict[str, np.ndarray]

# On processors without VNNI, sums of 8-bit products overflow unless the weights stay within 7 bits.
_LARGEST_WEIGHT = 64


def build_graph(
    weightless: bytes,
    weights_file: Path | None,
    path: Path,
    int8: bool = False,
    calibration: Path | None = None,
    adapter: Path | None = None,
) -> None:
    """Write a runnable graph to `path`, and its weights beside it. Bad weights raise ModelError.

    `calibration` is a file that gives some activations, by name, a divisor for each channel. See `_quantize`.
    `adapter` is a second file of weights, for the names that it has.
    """
    model, weights = fill_graph(weightless, weights_file, adapter)
    if int8:
        _quantize(model.graph, weights, load_file(calibration) if calibration else {})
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
    _quantize(model.graph, weights, load_file(calibration) if calibration else {}, for_openvino=True)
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
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


def weight_products(graph: onnx.GraphProto, weights: Weights) -> list[onnx.NodeProto]:
    """Return the nodes that multiply an activation by a weight matrix."""
    products = [node for node in graph.node if node.op_type == "MatMul" and node.input[1] in weights]
    return [node for node in products if weights[node.input[1]].ndim == 2]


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


def _quantize(
    graph: onnx.GraphProto, weights: Weights, calibration: Weights, for_openvino: bool = False
) -> None:
    """Run each product with a weight matrix in 8 bits, and keep each table of tokens in 16.

    A few of a transformer's values are hundreds of times the rest, which one scale for all would round away.
    So an activation is evened out first, in one or both of two ways:

    - Each channel is divided by `calibration[NAME]`, and the matrix makes up for that (SmoothQuant, Xiao et
      al. 2023). This costs next to nothing.
    - Each token is divided by its largest value, and the product is multiplied by that again. This takes
      longer, and is done if there is no calibration at all, or if it has the key `NAME.by_token`.

    OpenVINO is fast only if an activation's range is known ahead. There every token is divided, so that all
    values lie between -1 and 1.
    """
    products = {node.output[0] for node in weight_products(graph, weights)}
    nodes: list[onnx.NodeProto] = []
    quantized: set[str] = set()  # Queries, keys and values share one input, which is quantised once.
    for node in graph.node:
        if node.output[0] in products:
            x = node.input[0]
            by_token = for_openvino or not calibration or x + BY_TOKEN in calibration
            if x not in quantized:
                quantized.add(x)
                nodes += _int8_activation(x, weights, calibration.get(x), by_token, for_openvino)
            nodes += _int8_product(node, weights, calibration.get(x), by_token, for_openvino)
        elif node.op_type == "Gather" and node.input[0] in weights:
            y = node.output[0]
            weights[f"{y}.table"] = weights[node.input[0]].astype(np.float16)
            nodes.append(make_node("Gather", [f"{y}.table", node.input[1]], [f"{y}.rows"]))
            nodes[-1].attribute.extend(node.attribute)
            nodes.append(make_node("Cast", [f"{y}.rows"], [y], to=onnx.TensorProto.FLOAT))
        else:
            nodes.append(node)
    weights["last_axis"] = np.array([-1], np.int64)
    weights["smallest_size"] = np.array(1e-6, np.float32)
    _replace_nodes(graph, _fold_into_norms(nodes, weights))


def _int8_activation(
    x: str, weights: Weights, divisors: np.ndarray | None, by_token: bool, for_openvino: bool
) -> list[onnx.NodeProto]:
    nodes, even = [], x
    if divisors is not None:
        weights[f"{x}.factors"] = 1 / divisors.astype(np.float32)
        nodes.append(make_node("Mul", [x, f"{x}.factors"], [even := f"{x}.smooth"]))
    if by_token:
        nodes += [
            make_node("Abs", [even], [f"{x}.abs"]),
            make_node("ReduceMax", [f"{x}.abs", "last_axis"], [f"{x}.largest"]),
            make_node("Max", [f"{x}.largest", "smallest_size"], [f"{x}.size"]),
            make_node("Div", [even, f"{x}.size"], [even := f"{x}.unit"]),
        ]
    if for_openvino:
        weights[f"{x}.scale"], weights[f"{x}.zero"] = np.array(1 / 127, np.float32), np.array(0, np.int8)
        return [
            *nodes,
            make_node("QuantizeLinear", [even, f"{x}.scale", f"{x}.zero"], [f"{x}.q"]),
            make_node("DequantizeLinear", [f"{x}.q", f"{x}.scale", f"{x}.zero"], [f"{x}.rounded"]),
        ]
    return [*nodes, make_node("DynamicQuantizeLinear", [even], [f"{x}.q", f"{x}.scale", f"{x}.zero"])]


def _int8_product(
    node: onnx.NodeProto, weights: Weights, divisors: np.ndarray | None, by_token: bool, for_openvino: bool
) -> list[onnx.NodeProto]:
    """Round the matrix with a scale for each column. Each runtime fuses its own pattern into one product."""
    x, y = node.input[0], node.output[0]
    matrix = weights[node.input[1]] if divisors is None else weights[node.input[1]] * divisors[:, None]
    scales = np.abs(matrix).max(axis=0).clip(min=1e-12) / _LARGEST_WEIGHT
    weights[f"{y}.matrix"] = (matrix / scales).round().astype(np.int8)
    weights[f"{y}.scales"] = scales
    if for_openvino:
        return [
            make_node("DequantizeLinear", [f"{y}.matrix", f"{y}.scales"], [f"{y}.rounded_matrix"], axis=1),
            make_node("MatMul", [f"{x}.rounded", f"{y}.rounded_matrix"], [f"{y}.unit"]),
            make_node("Mul", [f"{y}.unit", f"{x}.size"], [y]),
        ]
    weights[f"{y}.zeros"] = np.zeros(len(scales), np.int8)
    nodes = [
        make_node("MatMulInteger", [f"{x}.q", f"{y}.matrix", f"{x}.zero", f"{y}.zeros"], [f"{y}.integers"]),
        make_node("Cast", [f"{y}.integers"], [f"{y}.floats"], to=onnx.TensorProto.FLOAT),
        make_node("Mul", [f"{x}.scale", f"{y}.scales"], [f"{y}.both_scales"]),
        make_node("Mul", [f"{y}.floats", f"{y}.both_scales"], [f"{y}.unit" if by_token else y]),
    ]
    return [*nodes, make_node("Mul", [f"{y}.unit", f"{x}.size"], [y])] if by_token else nodes


def _fold_into_norms(nodes: list[onnx.NodeProto], weights: Weights) -> list[onnx.NodeProto]:
    """Where only the channel factors read a layer norm's output, its own weights can apply them for free."""
    readers = Counter(name for node in nodes for name in node.input)
    folded = set()
    for node in nodes:
        x = node.output[0]
        if node.op_type == "LayerNormalization" and f"{x}.factors" in weights and readers[x] == 1:
            for place in range(1, len(node.input)):
                weights[f"{x}.{place}"] = weights[node.input[place]] * weights[f"{x}.factors"]
                node.input[place] = f"{x}.{place}"
            node.output[0] = f"{x}.smooth"
            folded.add(x)
    return [node for node in nodes if not folded.intersection(node.input)]


def _replace_nodes(graph: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> None:
    graph.ClearField("node")
    graph.node.extend(nodes)
