"""The image tower in OpenVINO."""

import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

import limner
from builders import EXAMPLES, caption_cached, run_slim
from limner import ModelError

PHOTO, CLIP = EXAMPLES / "photo.jpg", EXAMPLES / "clip.mp4"


@pytest.mark.parametrize("quality", ["default", "fast"])
def test_it_agrees_with_onnx_runtime_whatever_the_batch(quality):
    ours, theirs = (limner.load(device="cpu", runtime=each, quality=quality) for each in ("openvino", "onnx"))
    embedding, expected = ours.embed(PHOTO), theirs.embed(PHOTO)
    assert embedding.vector @ expected.vector > 0.98
    assert not np.array_equal(embedding.vector, expected.vector)  # Each runtime rounds in its own way.
    assert {name: each.shape for name, each in embedding.features.items()} == {
        name: each.shape for name, each in expected.features.items()
    }
    alone = ours.caption(PHOTO)
    assert "cat" in alone.text
    assert list(ours.caption_many([CLIP, PHOTO]))[1] == alone


def test_the_feature_cache_keeps_each_runtimes_own_embeddings(image_model, images, empty_cache):
    for runtime in ("onnx", "openvino"):
        captioner = limner.load(image_model, runtime=runtime)
        assert [each.text for each in caption_cached(captioner, list(images[1]))] == list(images[1].values())
    assert len(list((empty_cache / "features").iterdir())) == 2


def test_it_needs_no_pytorch(image_model, images):
    done = run_slim("caption", images[0] / "train/red.png", "--model", image_model, "--runtime", "openvino")
    assert done.stdout == "a red square\n"


def test_its_telemetry_is_never_imported():
    assert find_spec("openvino_telemetry")
    program = """
import sys
from limner.runtime.openvino import import_openvino
import_openvino()
print([name for name in sys.modules if name.startswith("openvino_telemetry")])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    with pytest.raises(ModelError, match=r"pip install .*\[openvino\]"):
        limner.load(runtime="openvino").caption(PHOTO)
