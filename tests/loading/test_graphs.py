"""ONNX graphs: written by training, filled without PyTorch, cached, repaired and exported."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

import limner
from builders import NETWORKS, WIDTHS, random_features, run_limner, run_slim, without_pytorch
from limner import ModelError, UsageError
from limner.config import END, START, Decoding, ModelConfig
from limner.loading.models import network_graph
from limner.networks.pretrained import describe_backbone
from limner.pytorch.inference import TorchNetwork, load_network, pick_device
from limner.runtime.export import export_network
from limner.runtime.graphs import open_session
from limner.runtime.onnx_runtime import OnnxNetwork
from limner.store.model_folder import WEIGHTS, open_model, write_model
from limner.store.tokenizer import CaptionTokenizer
from limner.writers.search import Steering, search


@pytest.fixture
def red(images):
    return images[0] / "train/red.png"


@pytest.fixture
def folder(image_model, tmp_path):
    return shutil.copytree(image_model, tmp_path / "model")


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
    # The noise makes every weight differ from the others, as after training.
    weights = {
        key: (2 * each + 0.1 * torch.rand_like(each)).numpy() for key, each in network.state_dict().items()
    }
    write_model(tmp_path / "model", config, {WEIGHTS: weights}, tokenizer, "", export_network(config))
    model = open_model(tmp_path / "model")
    with without_pytorch():
        graphs = [network_graph(model, part, "fp32") for part in ("encoder", "decoder")]
    runners = OnnxNetwork(*graphs), TorchNetwork(load_network(model, pick_device("cpu")))
    for items, steering in [(1, Steering()), (5, Steering(opening=(1, 9, 8), may_end_early=True, count=2))]:
        features = {key: random_features(network, items)[key].numpy() for key in config.model.inputs}
        ours, theirs = (search(runner(features), config.decoding, steering) for runner in runners)
        np.testing.assert_allclose(
            *([[each.log_probability for each in found] for found in side] for side in (ours, theirs)),
            atol=1e-3,
        )


def test_two_first_uses_at_once_build_each_graph_once(image_model, images, empty_cache):
    arguments = ["caption", images[0] / "train/red.png", "--model", image_model, "--device", "cpu"]
    command = [sys.executable, "-m", "limner", *arguments]
    both = [
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) for _ in "ab"
    ]
    outputs, messages = zip(*(process.communicate() for process in both), strict=True)
    assert outputs == ("a red square\n",) * 2
    assert "".join(messages).count("Preparing") == 3  # the backbone, the encoder and the decoder
    later = run_slim(*arguments)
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
import limner.captioner
"""
    assert subprocess.check_output([sys.executable, "-c", watch], text=True) == "1\n"


def test_its_telemetry_is_also_turned_off_for_a_caller_that_imported_it_first():
    program = """
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # so that this test reports nothing
import onnxruntime
onnxruntime.disable_telemetry_events = lambda: print("off")
import limner.runtime.graphs
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "off\n"


def test_newly_trained_models_caption_without_pytorch(image_model, video_model, images, clips, empty_cache):
    for model, (_, captions) in [(image_model, images), (video_model, clips)]:
        done = run_slim("caption", *captions, "--model", model)
        assert [line.split("\t")[1] for line in done.stdout.splitlines()] == list(captions.values())


def flip_a_weight(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0x40
    path.write_bytes(content)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:100]),
        flip_a_weight,
        lambda path: shutil.rmtree(path.parent),
    ],
)
@pytest.mark.parametrize("name", ["graph.onnx", "weights.bin", "checks.json"])
def test_a_damaged_or_deleted_cached_graph_is_built_again(image_model, red, empty_cache, damage, name):
    before = limner.load(image_model).caption(red)
    files = list(empty_cache.glob(f"onnx/*/built/{name}"))
    assert len(files) == 3
    for path in files:
        damage(path)
    with without_pytorch():
        assert limner.load(image_model).caption(red) == before


def test_a_copied_cache_is_used_as_it_is(image_model, red, empty_cache, tmp_path, monkeypatch):
    limner.load(image_model).caption(red)
    monkeypatch.setenv("LIMNER_CACHE", str(shutil.copytree(empty_cache, tmp_path / "copy")))
    done = run_slim("caption", red, "--model", image_model)
    assert (done.stdout, done.stderr) == ("a red square\n", "")


def test_a_retrained_model_gets_new_graphs(folder, video_model, red):
    assert limner.load(folder).caption(red).text == "a red square"
    shutil.copytree(video_model, folder, dirs_exist_ok=True)
    assert limner.load(folder).caption(red).text == limner.load(folder, runtime="torch").caption(red).text


def edit_gamma(folder):
    config = json.loads((folder / "config.json").read_text())
    config["model"] |= {"gamma": 0.9, "enhance_student": True}
    (folder / "config.json").write_text(json.dumps(config))


@pytest.mark.parametrize(
    "change",
    [
        edit_gamma,
        lambda folder: shutil.rmtree(folder / "graphs"),
        lambda folder: flip_a_weight(folder / "graphs/decoder.onnx"),
    ],
)
def test_a_folder_whose_graphs_do_not_fit_needs_pytorch_once(folder, red, empty_cache, change):
    change(folder)
    with without_pytorch(), pytest.raises(ModelError, match=r"no ONNX graph.*needs PyTorch: pip install"):
        limner.load(folder).caption(red)
    expected = limner.load(folder, runtime="torch").caption(red)
    found = limner.load(folder, precision="fp32").caption(red)
    assert (found.text, found.confidence) == (expected.text, pytest.approx(expected.confidence, abs=1e-4))
    with without_pytorch():
        assert limner.load(folder, precision="fp32").caption(red) == found


def test_a_failed_export_costs_neither_the_run_nor_the_cache(
    images, red, tmp_path, empty_cache, monkeypatch, caplog
):
    monkeypatch.setattr("torch.onnx.export", lambda *_, **__: 1 / 0)
    result = limner.train("mfeam-smoke", images[0], tmp_path / "run")
    assert "saved without ONNX graphs" in caplog.text
    assert limner.load(result, runtime="torch").caption(red).text == "a red square"
    with pytest.raises(ModelError, match=r"does not convert.*--runtime torch"):
        limner.load(result).caption(red)
    assert {path.suffix for path in empty_cache.glob("onnx/*/*")} <= {".lock"}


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
        done = run_slim("caption", *clips[1], "--model", moved)
    assert [line.split("\t")[1] for line in done.stdout.splitlines()] == list(clips[1].values())
    assert not (tmp_path / "none").exists()


def test_an_exports_decoder_also_lists_its_best_tokens(tmp_path, image_model, red):
    graphs = limner.export(image_model, tmp_path / "out") / "onnx"
    encoder, decoder = (open_session(graphs / f"{name}.onnx") for name in ("encoder", "decoder"))
    pooled = limner.load(image_model).embed(red).features["pooled"]
    memory = encoder.run(None, {"pooled": pooled[None].astype(np.float32)})
    inputs = {"tokens": np.array([[START]]), "rows": np.array([0]), "count": np.array([3])}
    inputs |= {f"memory_{index}": values for index, values in enumerate(memory)}
    for each in decoder.get_inputs()[len(inputs) :]:
        inputs[each.name] = np.zeros((1, each.shape[1], 0, each.shape[3]), np.float32)
    [scores], [ids], [distribution] = decoder.run(["scores", "ids", "log_probabilities"], inputs)
    assert ids.tolist() == [END, *[each for each in np.argsort(-distribution) if each != END][:3]]
    np.testing.assert_array_equal(scores, distribution[ids])
