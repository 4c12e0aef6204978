"""Rewrites a filled graph so that its products run in 8 bits, and its tables of tokens are kept in 16.

A few of a transformer's values are hundreds of times the rest, and one scale for all would round the rest
away. After a layer norm the outliers are channels, so a calibration shifts and divides each channel, and
the matrix makes up for it (SmoothQuant, Xiao et al. 2023; Outlier Suppression+, Wei et al. 2023). The norm's
own weights do that for free. Elsewhere the outliers are tokens, so each token gets a scale of its own.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto
from onnx.helper import get_attribute_value, make_node

Weights = dict[str, np.ndarray]

FUSED_OPERATORS = "com.microsoft"
CENTRED, TWICE = ".centred", ".twice"
_LEAST_GELU, _GELU_ZERO = -0.17, 16  # A GELU is never far below zero, so it needs few levels there.


class Wiring:
    """Which node of a filled graph makes each value, and which read it."""

    def __init__(self, nodes: Sequence[NodeProto], weights: Weights) -> None:
        self.nodes, self.weights = list(nodes), weights
        self.makers = {name: node for node in nodes for name in node.output}
        self.readers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in nodes:
            for name in node.input:
                self.readers[name].append(node)

    def is_made_by(self, name: str, *operators: str) -> bool:
        return name in self.makers and self.makers[name].op_type in operators

    def is_product(self, node: NodeProto) -> bool:
        """Whether it multiplies an activation by a weight matrix."""
        return node.op_type == "MatMul" and np.ndim(self.weights.get(node.input[1], 0)) == 2

    def bias_of(self, product: NodeProto) -> tuple[np.ndarray, str]:
        """Return what is added to a product, which may be nothing, and the name of the sum."""
        y, width = product.output[0], self.weights[product.input[1]].shape[1]
        if [each.op_type for each in self.readers[y]] == ["Add"]:
            for name in (addition := self.readers[y][0]).input:
                if np.shape(self.weights.get(name, 0)) == (width,):
                    return self.weights[name], addition.output[0]
        return np.zeros(width, np.float32), y

    def normed(self) -> list[str]:
        """Return the outputs of the layer norms that only products read. These can be calibrated."""
        found = [node.output[0] for node in self.nodes if node.op_type == "LayerNormalization"]
        return [x for x in found if self.readers[x] and all(map(self.is_product, self.readers[x]))]

    def projection_behind(self, name: str) -> tuple[str, list[NodeProto], float]:
        """Follow a value back through changes of shape and constant factors. Returns its source and those."""
        steps: list[NodeProto] = []
        factor = 1.0
        while self.is_made_by(name, "Reshape", "Transpose", "Mul"):
            node = self.makers[name]
            if node.op_type != "Mul":
                steps.insert(0, node)
            elif np.size(self.weights.get(node.input[1], ())) == 1:
                factor *= self.weights[node.input[1]].item()
            else:
                break
            name = node.input[0]
        return name, steps, factor


def quantize(
    nodes: Sequence[NodeProto], weights: Weights, calibration: Weights, for_openvino: bool
) -> list[NodeProto]:
    """`calibration` has, for a layer norm's output, two rows: each channel's middle, and its divisor.

    With the key NAME.centred, an activation's mean token is multiplied apart from how each token differs
    from it. With NAME.twice, what the rounding of an activation loses is multiplied too. The products of
    queries and keys are rounded only in a calibrated graph, whose accuracy was measured.
    """
    rewriter = (_ForOpenVino if for_openvino else _Rewriter)(Wiring(nodes, weights), calibration)
    return rewriter.rewrite()


def column_steps(matrix: np.ndarray) -> np.ndarray:
    """Return the least step for each column by which its weights fit in a byte, and no sum overflows.

    A processor without VNNI adds the products of each two neighbouring rows in 16 bits. With activations of
    up to 255, two weights must thus sum to at most 128, of which rounding can add one.
    """
    pairs = np.add.reduceat(matrix, np.arange(0, len(matrix), 2))
    return np.maximum(np.abs(matrix).max(axis=0), np.abs(pairs).max(axis=0)).clip(min=1e-12) / 127


class _Rewriter:
    def __init__(self, wiring: Wiring, calibration: Weights) -> None:
        self.wiring, self.weights = wiring, wiring.weights
        self.calibration = {name: values.astype(np.float32) for name, values in calibration.items()}
        self.nodes: list[NodeProto] = []
        self.made: set[str] = set()
        self.projections: set[str] = set()

    def rewrite(self) -> list[NodeProto]:
        for node in self.wiring.nodes:
            y = node.output[0]
            if self.wiring.is_product(node):
                self.rewrite_product(node)
            elif node.op_type == "Gather" and node.input[0] in self.weights:
                self.weights[f"{y}.table"] = self.weights[node.input[0]].astype(np.float16)
                self.add_like(node, [f"{y}.table", node.input[1]], f"{y}.rows")
                self.add("Cast", [f"{y}.rows"], y, to=TensorProto.FLOAT)
            elif y in self.calibration:
                self.rewrite_norm(node)
            elif y not in self.made and not self.rewrite_attention(node):
                self.nodes.append(node)
        return self.nodes

    def add(self, operator: str, inputs: Sequence[str | np.ndarray], *outputs: str, **settings: Any) -> str:
        """Add a node, unless it is there: queries, keys and values share the rounding of their input."""
        if outputs[0] not in self.made:
            self.made.add(outputs[0])
            names = [
                each if isinstance(each, str) else f"{outputs[0]}.{at}" for at, each in enumerate(inputs)
            ]
            for name, each in zip(names, inputs, strict=True):
                if not isinstance(each, str):
                    self.weights[name] = each
            self.nodes.append(make_node(operator, names, outputs, **settings))
        return outputs[0]

    def add_like(self, node: NodeProto, inputs: Sequence[str | np.ndarray], output: str) -> str:
        """Add a node with another's operator and settings."""
        settings = {each.name: get_attribute_value(each) for each in node.attribute}
        return self.add(node.op_type, inputs, output, **settings)

    def rewrite_norm(self, node: NodeProto) -> None:
        middles, divisors = self.calibration[node.output[0]]
        gain, bias = (self.weights[name] for name in node.input[1:])
        self.add_like(node, [node.input[0], gain / divisors, (bias - middles) / divisors], node.output[0])

    def rewrite_product(self, node: NodeProto) -> None:
        x, matrix = node.input[0], self.weights[node.input[1]]
        bias, y = self.wiring.bias_of(node)
        if x in self.calibration:
            middles, divisors = self.calibration[x]
            matrix, bias = matrix * divisors[:, None], bias + middles @ matrix
        scales = column_steps(matrix)
        self.add_product(x, (matrix / scales).round().astype(np.int8), scales, bias, y)
        self.projections.add(y)

    def add_product(self, x: str, matrix: np.ndarray, scales: np.ndarray, bias: np.ndarray, y: str) -> None:
        if x + CENTRED in self.calibration:
            mean = self.add("ReduceMean", [x, np.array([-2])], f"{x}.mean")
            self.add_by_token(mean, matrix, scales, bias, f"{y}.mean", twice=True)
            self.add_by_token(self.add("Sub", [x, mean], f"{x}.own"), matrix, scales, f"{y}.mean", y)
        elif x in self.calibration:
            rounded, scale, zero = self.round_whole(x)
            self.multiply([rounded, matrix, scale, scales, zero, "", bias], y)
        else:
            self.add_by_token(x, matrix, scales, bias, y, twice=x + TWICE in self.calibration)

    def add_by_token(
        self,
        x: str,
        matrix: np.ndarray,
        scales: np.ndarray,
        bias: np.ndarray | str,
        y: str,
        twice: bool = False,
    ) -> None:
        rounded, steps, zero = self.round_tokens(x)
        unit = self.multiply([rounded, matrix, np.array(1, np.float32), scales, zero], f"{y}.unit")
        product = self.add("Mul", [unit, steps], f"{y}.unbiased")
        if twice:
            levels = self.add("DequantizeLinear", [rounded, np.array(1, np.float32), zero], f"{x}.levels")
            lost = self.add("Sub", [x, self.add("Mul", [levels, steps], f"{x}.kept")], f"{x}.lost")
            self.add_by_token(lost, matrix, scales, bias, f"{y}.rest")
            self.add("Add", [product, f"{y}.rest"], y)
        else:
            self.add("Add", [product, bias], y)

    def rewrite_attention(self, node: NodeProto) -> bool:
        """Multiply queries by keys in 8 bits. They are rounded first, since bytes are transposed faster."""
        if node.op_type != "MatMul" or not self.calibration:
            return False
        sides = [self.wiring.projection_behind(name) for name in node.input]
        if not all(source in self.projections for source, _, _ in sides):
            return False
        rounded = []
        for source, steps, factor in sides:
            values, scale, zero = self.round_whole(source)
            for step in steps:
                values = self.add_like(step, [values, *step.input[1:]], f"{step.output[0]}.rounded")
            rounded.append(
                (values, self.add("Mul", [scale, np.array(factor, np.float32)], f"{values}.scale"), zero)
            )
        self.multiply([name for pair in zip(*rounded, strict=True) for name in pair], node.output[0])
        return True

    def round_whole(self, x: str) -> tuple[str, str, str]:
        names = f"{x}.rounded", f"{x}.scale", f"{x}.zero"
        self.add("DynamicQuantizeLinear", [x], *names)
        return names

    def round_tokens(self, x: str) -> tuple[str, str, np.ndarray]:
        level = _GELU_ZERO if self.wiring.is_made_by(x, "Gelu") else 128
        steps, zero = self.token_steps(x, level), np.array(level, np.uint8)
        # QuantizeLinear takes its scales, and as many zeros, along one axis.
        rows = self.add("Flatten", [x], f"{x}.rows", axis=-1)
        in_line = self.add("Reshape", [steps, np.array([-1])], f"{x}.steps_in_line")
        zeros = self.add("Expand", [zero, self.add("Shape", [in_line], f"{x}.count")], f"{x}.zeros")
        rows = self.add("QuantizeLinear", [rows, in_line, zeros], f"{x}.rounded_rows", axis=0)
        return self.add("Reshape", [rows, self.add("Shape", [x], f"{x}.shape")], f"{x}.rounded"), steps, zero

    def token_steps(self, x: str, zero: int) -> str:
        """Return, for each token, the least step by which 256 levels around `zero` hold its values."""
        is_gelu = zero == _GELU_ZERO
        sizes = x if is_gelu else self.add("Abs", [x], f"{x}.sizes")
        largest = self.add("ReduceMax", [sizes, np.array([-1])], f"{x}.largest")
        step = self.add("Div", [largest, np.array(255 - zero, np.float32)], f"{x}.step")
        least = np.array(-_LEAST_GELU / zero if is_gelu else 1e-8, np.float32)
        return self.add("Max", [step, least], f"{x}.steps")

    def multiply(self, inputs: Sequence[str | np.ndarray], y: str) -> str:
        return self.add("MatMulIntegerToFloat", inputs, y, domain=FUSED_OPERATORS)


class _ForOpenVino(_Rewriter):
    """OpenVINO is fast only if an activation's range is known ahead, so every token is scaled to one."""

    def add_product(self, x: str, matrix: np.ndarray, scales: np.ndarray, bias: np.ndarray, y: str) -> None:
        steps, one, zero = self.token_steps(x, 128), np.array(1, np.float32), np.array(0, np.int8)
        scaled = self.add("Div", [x, steps], f"{x}.unit")
        rounded = self.add("QuantizeLinear", [scaled, one, zero], f"{x}.bytes")
        rounded = self.add("DequantizeLinear", [rounded, one, zero], f"{x}.rounded")
        weights = self.add("DequantizeLinear", [matrix, scales], f"{y}.matrix", axis=1)
        unit = self.add("MatMul", [rounded, weights], f"{y}.unit")
        self.add("Add", [self.add("Mul", [unit, steps], f"{y}.unbiased"), bias], y)

    def rewrite_attention(self, node: NodeProto) -> bool:
        return False
