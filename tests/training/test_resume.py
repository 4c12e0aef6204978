import resource
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from filelock import FileLock

import limner
from builders import log_of, set_flags, trained_weights
from limner import TrainingError, UsageError
from limner.store.model_folder import open_model

QUICK = {"train.max_steps": 4}
TWO_STAGES = {
    "train.max_steps": 60,
    "train.validate_every": 20,
    "train.save_every": 7,
    "train.batch_size": 4,
    "train.device": "cpu",
    "train.workers": 1,
    "model.dropout": 0.1,
    "decoding.max_tokens": 8,
    "train.learning_rate": 0.02,
    "self_critical.max_steps": 50,
    "self_critical.batch_size": 4,
    "self_critical.learning_rate": 1e-3,
    "self_critical.collapse": 1,
}


# A shell's background job inherits Ctrl-C as ignored.
HEEDING_CTRL_C = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
from limner.cli import main
main()
"""


def stop_after(step, stop, data, run):
    command = [sys.executable, "-c", HEEDING_CTRL_C, "train", "mfeam-smoke", "--data", data, "--out", run]
    with subprocess.Popen(command + set_flags(TWO_STAGES), stderr=subprocess.PIPE, text=True) as process:
        log = run / "log.jsonl"
        while process.poll() is None and not (log.exists() and f'"step": {step},' in log.read_text()):
            time.sleep(0.002)
        process.send_signal(stop)
        messages = process.communicate()[1]
    assert process.returncode != 0
    assert "Traceback" not in messages
    assert ("saved; the same command resumes" in messages) == (stop != signal.SIGKILL)


@pytest.fixture(scope="module")
def unbroken(images, tmp_path_factory):
    run = tmp_path_factory.mktemp("unbroken")
    limner.train("mfeam-smoke", images[0], run, overrides=TWO_STAGES)
    assert log_of(run)[-1]["reward"] > 0  # or the second stage would have nothing to learn from
    return run


@pytest.mark.parametrize("stops", [(signal.SIGKILL, signal.SIGKILL), (signal.SIGINT, signal.SIGTERM)])
def test_a_run_stopped_in_each_stage_ends_on_the_same_bits(tmp_path, images, unbroken, stops):
    stop_after(14, stops[0], images[0], tmp_path)
    stop_after(77, stops[1], images[0], tmp_path)
    before = (tmp_path / "log.jsonl").read_text()
    limner.train("mfeam-smoke", images[0], tmp_path, overrides=TWO_STAGES)

    np.testing.assert_equal(trained_weights(tmp_path), trained_weights(unbroken))
    for model in ("model", "model-cross-entropy"):
        np.testing.assert_equal(
            open_model(tmp_path / model).read_weights(), open_model(unbroken / model).read_weights()
        )
    assert (tmp_path / "log.jsonl").read_text().startswith(before)
    steps = [line["step"] for line in log_of(tmp_path)]
    assert (steps.count(7), steps.count(63), steps[-1]) == (1, 1, 110)  # it resumed, and did not start again


def test_a_full_disk_leaves_the_last_state_whole(tmp_path, images, unbroken):
    """The first state has no optimiser moments yet, so it fits under a limit that the second does not."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    room = 1.5 * (unbroken / "best.safetensors").stat().st_size
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(room), limits[1]))
    try:
        with pytest.raises(TrainingError, match=r"cannot save .*make room"):
            limner.train("mfeam-smoke", images[0], tmp_path, overrides=TWO_STAGES)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path.name for path in tmp_path.iterdir()} - {".lock"} == {"log.jsonl", "state.safetensors"}
    limner.train("mfeam-smoke", images[0], tmp_path, overrides=TWO_STAGES)
    np.testing.assert_equal(trained_weights(tmp_path), trained_weights(unbroken))


@pytest.mark.parametrize("stage", ["train", "self_critical"])
def test_a_diverging_run_stops_and_stores_nothing_broken(tmp_path, images, stage):
    keys = QUICK | {"self_critical.max_steps": 4, f"{stage}.learning_rate": 1e30}
    with pytest.raises(TrainingError, match="no longer finite"):
        limner.train("mfeam-smoke", images[0], tmp_path, overrides=keys)
    assert all(np.isfinite(values).all() for values in trained_weights(tmp_path).values())
    assert (tmp_path / "model").exists() == (stage == "self_critical")


def test_another_recipe_or_other_data_is_refused_and_the_same_is_a_no_op(tmp_path, images, clips):
    first = limner.train("mfeam-smoke", images[0], tmp_path, overrides=QUICK)
    log = log_of(tmp_path)
    with pytest.raises(UsageError, match=r"model\.width = 32, not 16"):
        limner.train("mfeam-smoke", images[0], tmp_path, overrides=QUICK | {"model.width": 16})
    with pytest.raises(UsageError, match=r"train\.batch_size \* .* = 16, not 8"):
        limner.train("mfeam-smoke", images[0], tmp_path, overrides=QUICK | {"train.batch_size": 8})
    with pytest.raises(UsageError, match=r"training data = 6 items .*, not 4 items"):
        limner.train("mfeam-smoke", clips[0], tmp_path, overrides=QUICK)
    in_halves = QUICK | {"train.batch_size": 8, "train.accumulate": 2}
    assert limner.train("mfeam-smoke", images[0], tmp_path, overrides=in_halves) == first
    assert log_of(tmp_path) == log


def test_a_model_that_is_not_this_runs_is_never_replaced(tmp_path, images, video_model):
    shutil.copytree(video_model, tmp_path / "model")
    with pytest.raises(UsageError, match="choose another --out"):
        limner.train("mfeam-smoke", images[0], tmp_path)
    assert open_model(tmp_path).config.model.architecture == "uat"


def test_two_runs_cannot_share_a_folder(tmp_path, images):
    with FileLock(tmp_path / ".lock"), pytest.raises(TrainingError, match="another run"):
        limner.train("mfeam-smoke", images[0], tmp_path)


def test_a_finished_run_whose_model_was_deleted_stores_its_last_step(tmp_path, images, caplog):
    keys = {"train.max_steps": 4, "decoding.max_tokens": 4}
    shutil.rmtree(limner.train("mfeam-smoke", images[0], tmp_path, overrides=keys))
    result = limner.train("mfeam-smoke", images[0], tmp_path, overrides=keys)
    assert "is gone" in caplog.text
    assert open_model(result).config.training["step"] == result.step == 4
