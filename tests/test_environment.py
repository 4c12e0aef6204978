import pytest

from limner import UsageError, environment
from limner.environment import cpu_quotas, usable_cores
from limner.runtimes import engine
from limner.runtimes.engine import Engine


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "max 100000"}, []),
        ({"cpu.max": "150000 100000"}, [2]),
        ({"jobs/cpu.max": "300000 100000", "jobs/7/cpu.max": "max 100000"}, [3]),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, [1]),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, []),
    ],
)
def test_a_containers_quota_is_read_in_both_layouts(tmp_path, files, expected):
    for name, content in (files | {"membership": "0::/jobs/7\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert list(cpu_quotas(tmp_path, tmp_path / "membership")) == expected


@pytest.mark.parametrize(
    ("affinity", "quota", "asked", "expected"), [(3, 8, "", 3), (8, 4, "", 4), (8, 4, "2", 2)]
)
def test_the_least_limit_counts(monkeypatch, affinity, quota, asked, expected):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(affinity)), raising=False)
    monkeypatch.setattr(environment, "cpu_quotas", lambda: [quota])
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert usable_cores() == expected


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
    ],
)
def test_auto_settles_by_the_machine(monkeypatch, has_gpu, asked, expected):
    monkeypatch.setattr(engine, "_has_gpu", lambda: has_gpu)
    assert Engine(**asked).settled() == Engine(*expected)


@pytest.mark.parametrize(
    "asked",
    [{"runtime": "torch", "precision": "int8"}, {"runtime": "onnx", "device": "cuda"}, {"quality": "good"}],
)
def test_an_impossible_engine_is_refused(asked):
    with pytest.raises(UsageError):
        Engine(**asked).settled()
