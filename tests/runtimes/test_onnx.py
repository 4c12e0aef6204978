import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import limner
from builders import NETWORKS, WIDTHS, random_features, run_limner
from limner import ModelError, UsageError
from limner.config import Decoding, ModelConfig
from limner.runtimes.backbones import describe_backbone
from limner.runtimes.onnx import OnnxNetwork
from limner.runtimes.pytorch import TorchNetwork
from limner.search import Steering, search
from limner.store.model_folder import WEIGHTS, open_model, write_model
from limner.store.tokenizer import CaptionTokenizer

# Runs the command line in an interpreter that has neither these packages nor a network.
WITHOUT_TORCH = """
import sys
sys.modules.update(dict.fromkeys(["torch", "transformers", "onnx", "huggingface_hub"]))
def no_network(event, _):
    assert not event.startswith("socket."), event
sys.addaudithook(no_network)
from limner.cli import main
main()
"""


def run_without_torch(*arguments):
    command = [sys.executable, "-c", WITHOUT_TORCH, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300, check=False)


@pytest.mark.parametrize("name", NETWORKS)
def test_every_kind_of_network_searches_as_in_pytorch(tmp_path, name):
    tokenizer = CaptionTokenizer.learn(["a"], 259)
    network = NETWORKS[name](vocabulary=len(tokenizer))
    config = ModelConfig(
        model=network.config,
        network="teacher" if "teacher" in name else "student",
        backbone=describe_backbone("tiny-random"),
        feature_widths=WIDTHS,
        vocabulary=len(tokenizer),
        decoding=Decoding(beam=4, max_tokens=7),
    )
    weights = {key: (2 * values).numpy() for key, values in network.state_dict().items()}
    write_model(tmp_path / "model", config, {WEIGHTS: weights}, tokenizer, "")
    model = open_model(tmp_path / "model")
    runners = OnnxNetwork(model), TorchNetwork(model, "cpu")
    for items, steering in [(1, Steering()), (5, Steering(opening=(1, 9, 8), may_end_early=True, count=2))]:
        features = {key: random_features(network, items)[key].numpy() for key in config.model.inputs}
        ours, theirs = (search(runner(features), config.decoding, steering) for runner in runners)
        np.testing.assert_allclose(
            *([[each.log_probability for each in found] for found in side] for side in (ours, theirs)),
            atol=1e-3,
        )


def test_two_first_uses_at_once_convert_once_and_later_ones_need_no_torch(image_model, images, empty_cache):
    arguments = ["caption", images[0] / "train/red.png", "--model", image_model, "--device", "cpu"]
    command = [sys.executable, "-m", "limner", *arguments]
    both = [
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) for _ in "ab"
    ]
    outputs, messages = zip(*(process.communicate() for process in both), strict=True)
    assert outputs == ("a red square\n",) * 2
    assert "".join(messages).count("Converting") == 2  # the backbone and the network
    later = run_without_torch(*arguments)
    assert (later.stdout, later.stderr) == ("a red square\n", "")


def test_onnx_runtimes_telemetry_is_off_before_it_is_imported():
    watch = """
import os, sys
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
def check(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
        os._exit(0)
sys.addaudithook(check)
import limner.runtimes.onnx
"""
    assert subprocess.check_output([sys.executable, "-c", watch], text=True) == "1\n"


def test_a_retrained_model_is_converted_again_and_a_failed_conversion_leaves_nothing(
    tmp_path, image_model, video_model, images, empty_cache, monkeypatch
):
    red, folder = images[0] / "train/red.png", shutil.copytree(image_model, tmp_path / "model")
    assert limner.load(folder, runtime="onnx").caption(red).text == "a red square"
    shutil.copytree(video_model, folder, dirs_exist_ok=True)
    with monkeypatch.context() as patch:
        patch.setattr("torch.onnx.export", lambda *_, **__: 1 / 0)
        with pytest.raises(ModelError, match=r"does not convert.*--runtime torch"):
            limner.load(folder, runtime="onnx").caption(red)
    assert not list(empty_cache.glob("onnx/*.unfinished"))
    assert (
        limner.load(folder, runtime="onnx").caption(red).text
        == limner.load(folder, runtime="torch").caption(red).text
    )


def test_an_export_captions_anywhere_without_torch_and_overwrites_nothing(tmp_path, video_model, clips):
    assert (
        run_limner(
            "export", "--model", video_model, "--out", tmp_path / "out", "--precision", "fp32"
        ).returncode
        == 0
    )
    with pytest.raises(UsageError, match="not an empty folder"):
        limner.export(video_model, tmp_path / "out")
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LIMNER_CACHE", os.fspath(tmp_path / "none"))
        done = run_without_torch("caption", *clips[1], "--model", moved)
        refused = run_without_torch("caption", *clips[1], "--model", moved, "--precision", "int8")
    assert [line.split("\t")[1] for line in done.stdout.splitlines()] == list(clips[1].values())
    assert "converting it needs PyTorch" in refused.stderr
    assert not (tmp_path / "none").exists()
