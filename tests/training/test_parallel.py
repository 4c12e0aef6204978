import os
import socket
import subprocess
import sys

import numpy as np
import pytest

import limner
from builders import log_of, set_flags, trained_weights
from limner.store.feature_cache import FeatureCache
from limner.store.model_folder import open_model

# Seven examples in steps of six: every other step has fewer examples than there are processes.
KEYS = {
    "backbone.cpu_precision": "int8",
    "train.max_steps": 12,
    "train.log_every": 1,
    "train.device": "cpu",
    "train.clip_norm": 1,
    "decoding.max_tokens": 6,
    "data.weights": 1.1,
    "self_critical.max_steps": 2,
}


def batches_of(size):
    return KEYS | {"train.batch_size": size, "self_critical.batch_size": size}


def assert_same_training(ours, theirs):
    for our_line, their_line in zip(log_of(ours), log_of(theirs), strict=True):
        assert our_line == pytest.approx(their_line | {"seconds": our_line["seconds"]}, abs=2e-3)
    weights = trained_weights(theirs)
    for name, values in trained_weights(ours).items():
        # A key's bias has no true gradient, and Adam magnifies the rounding errors that take its place.
        if not name.endswith("key_value.bias"):
            assert np.abs(values - weights[name]).mean() < 1e-5, name


@pytest.fixture(scope="module")
def whole_batch(images, tmp_path_factory):
    run = tmp_path_factory.mktemp("whole")
    limner.train("mfeam-smoke", images[0], run, overrides=batches_of(6))
    return run


def test_two_processes_match_one_with_twice_the_batch(tmp_path, images, whole_batch, empty_cache):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    launcher += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    command = ["-m", "limner", "train", "mfeam-smoke", "--data", images[0], "--out", tmp_path / "run"]
    done = subprocess.run(
        launcher + command + set_flags(batches_of(3)),
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"},
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    assert (done.stdout.count(" at step "), done.stderr.count("Step 12, cross-entropy")) == (1, 1)
    assert_same_training(tmp_path / "run", whole_batch)
    # They share the features that one process would, in the recipe's precision.
    caches = [each.name for each in (empty_cache / "features").iterdir()]
    assert caches == [FeatureCache(open_model(whole_batch / "model").config.backbone, 1, "int8").folder.name]


def test_accumulated_batches_match_one_of_their_size(tmp_path, images, whole_batch):
    limner.train("mfeam-smoke", images[0], tmp_path, overrides=batches_of(2) | {"train.accumulate": 3})
    assert_same_training(tmp_path, whole_batch)
