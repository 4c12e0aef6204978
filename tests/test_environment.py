import os
import subprocess
import sys

import pytest

from limner import UsageError, environment
from limner.environment import Engine, usable_cores


@pytest.mark.parametrize(
    ("allowed", "asked", "expected"), [(4, "", 4), (4, "2", 2), (4, "8", 4), (4, "0", 1)]
)
def test_the_least_limit_on_cores_counts(monkeypatch, allowed, asked, expected):
    monkeypatch.setattr("loky.cpu_count", lambda: allowed)
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert usable_cores() == expected


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_a_process_that_is_bound_to_one_core_uses_one():
    bound = "import os; os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})"
    count = "from limner.environment import usable_cores; print(usable_cores())"
    assert subprocess.check_output([sys.executable, "-c", f"{bound}; {count}"], text=True) == "1\n"


@pytest.mark.parametrize(
    ("has_gpu", "asked", "expected"),
    [
        (False, {}, ("cpu", "onnx", "int8")),
        (False, {"precision": "fp32"}, ("cpu", "onnx", "fp32")),
        (False, {"precision": "bf16"}, ("cpu", "torch", "bf16")),
        (False, {"runtime": "torch"}, ("cpu", "torch", "fp32")),
        (True, {}, ("cuda", "torch", "fp16")),
        (True, {"device": "cpu"}, ("cpu", "onnx", "int8")),
        (True, {"runtime": "onnx"}, ("cpu", "onnx", "int8")),
        (True, {"runtime": "openvino"}, ("cpu", "openvino", "int8")),
    ],
)
def test_auto_settles_by_the_machine(monkeypatch, has_gpu, asked, expected):
    monkeypatch.setattr(environment, "_has_gpu", lambda: has_gpu)
    assert Engine(**asked).resolved() == Engine(*expected)


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ({}, "openvino"),
        ({"quality": "best"}, "onnx"),
        ({"precision": "bf16"}, "torch"),
        ({"runtime": "onnx"}, "onnx"),
    ],
)
def test_openvino_as_the_default_yields_to_what_it_cannot_do(monkeypatch, asked, expected):
    monkeypatch.setenv("LIMNER_RUNTIME", "openvino")
    engine = Engine(**asked).resolved()
    assert engine.runtime == expected
    assert engine.resolved() == engine


@pytest.mark.parametrize(
    "asked",
    [
        {"runtime": "torch", "precision": "int8"},
        {"runtime": "onnx", "device": "cuda"},
        {"runtime": "openvino", "device": "cuda"},
        {"runtime": "openvino", "quality": "best"},
        {"quality": "good"},
    ],
)
def test_an_impossible_engine_is_refused(asked):
    with pytest.raises(UsageError):
        Engine(**asked).resolved()
