"""Products in 8 bits, on small graphs that hold the kinds of outliers that transformers have."""

import numpy as np
import onnx.parser
import pytest
from onnx.numpy_helper import from_array
from safetensors.numpy import save_file

from limner.runtime.graph_builder import build_graph
from limner.runtime.graphs import open_session
from limner.runtime.quantize import CENTRED, TWICE, column_steps

WIDTH = 64
RANDOM = np.random.default_rng(0)
WEIGHTS = {
    "matrix": RANDOM.standard_normal((WIDTH, WIDTH), np.float32),
    "bias": RANDOM.standard_normal(WIDTH, np.float32),
    "gain": np.float32([100] + [1] * (WIDTH - 1)),
}


@pytest.fixture
def error_of(tmp_path_factory):
    """Gives each token's relative error in `y`, which the steps make of `x`."""

    def measure(steps, x, calibration=None, **weights):
        head = f'<ir_version: 9, opset_import: ["": 20]> g (float[1, N, {WIDTH}] x) => (float[1, N, M] y)'
        model = onnx.parser.parse_model(f"{head} {{{steps}}}")
        model.graph.initializer.extend(from_array(each, name) for name, each in (WEIGHTS | weights).items())
        results = []
        for int8 in (False, True):
            folder = tmp_path_factory.mktemp("graph")
            save_file(calibration or {}, folder / "calibration")
            build_graph(model.SerializeToString(), None, folder / "graph.onnx", int8, folder / "calibration")
            results += open_session(folder / "graph.onnx").run(None, {"x": np.float32(x)[None]})
        return np.linalg.norm(results[1] - results[0], axis=-1) / np.linalg.norm(results[0], axis=-1)

    return measure


def tokens(count=20):
    return np.random.default_rng(1).standard_normal((count, WIDTH))


@pytest.mark.parametrize("before", ["Identity", "Gelu"])
def test_a_huge_token_does_not_round_the_others_away(error_of, before):
    x = tokens() * np.array([1000] + [1] * 19)[:, None]
    assert error_of(f"h = {before}(x)  p = MatMul(h, matrix)  y = Add(bias, p)", x).max() < 0.03


@pytest.mark.parametrize("marks", [{}, {"h" + CENTRED: np.ones(1)}])
def test_a_calibration_evens_out_a_norms_channels(error_of, marks):
    steps = "h = LayerNormalization(x, gain, offsets)  y = MatMul(h, small)"
    weights = {"offsets": 50 * WEIGHTS["bias"], "small": WEIGHTS["matrix"] / WEIGHTS["gain"][:, None]}
    calibration = {"h": np.stack([weights["offsets"], WEIGHTS["gain"]])} | marks
    assert error_of(steps, tokens(), calibration, **weights).max() < 0.001
    assert error_of(steps, tokens(), **weights).max() > 0.005


def test_a_second_pass_recovers_what_rounding_an_activation_lost(error_of):
    steps, same = "y = MatMul(x, same)", np.eye(WIDTH, dtype=np.float32)
    assert error_of(steps, tokens(), same=same).min() > 1e-3
    assert error_of(steps, tokens(), {"x" + TWICE: np.ones(1)}, same=same).max() < 1e-4


def test_tokens_that_differ_little_keep_their_differences(error_of):
    steps, same = "y = MatMul(x, same)", np.eye(WIDTH, dtype=np.float32)
    alike = 1000 * WEIGHTS["bias"] + tokens()
    assert error_of(steps, alike, same=same).min() > 1e-3
    assert error_of(steps, alike, {"x" + CENTRED: np.ones(1)}, same=same).max() < 1e-4


def test_no_two_neighbouring_weights_overflow_a_processor_without_vnni(error_of):
    matrix = np.abs(WEIGHTS["matrix"]) * np.float32([1, -1] * (WIDTH // 2))
    rounded = (matrix / column_steps(matrix)).round()
    assert 255 * np.abs(rounded[::2] + rounded[1::2]).max() < 2**15
    assert np.abs(rounded).max() > 64
    for count in (1, 20):  # One row has a kernel of its own.
        assert error_of("y = MatMul(x, alike)", np.ones((count, WIDTH)), alike=matrix).max() < 0.005
