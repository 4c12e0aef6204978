"""What only a GPU runs. Where there is one, the other tests use it too, unless they name the CPU."""

import numpy as np
import pytest
import torch

import limner
from builders import NETWORKS, log_of, random_features, random_tokens
from limner.store.model_folder import open_model

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.mark.parametrize("name", NETWORKS)
def test_fused_attention_gives_the_logits_of_the_cpu(name):
    network, tokens = NETWORKS[name](), random_tokens(2)
    features = random_features(network, 2)
    expected = network(features, tokens)
    found = network.cuda()({key: values.cuda() for key, values in features.items()}, tokens.cuda())
    torch.testing.assert_close(found.cpu(), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
@pytest.mark.parametrize("recipe", ["mfeam-smoke", "uat-smoke"])
def test_both_stages_learn_and_the_model_says_the_same_on_the_cpu(tmp_path, images, clips, recipe, precision):
    folder, captions = images if recipe == "mfeam-smoke" else clips
    keys = {"train.device": "cuda", "train.precision": precision, "self_critical.max_steps": 3}
    result = limner.train(recipe, folder, tmp_path, overrides=keys)
    assert open_model(result).config.training["device"] == torch.cuda.get_device_name()
    assert log_of(tmp_path)[-1]["stage"] == "self-critical"
    for device in ("cuda", "cpu"):
        found = limner.load(result, device=device).caption_many(list(captions))
        assert [each.text for each in found] == list(captions.values())


def test_a_backbone_trains_end_to_end_in_half_precision(tmp_path, clips):
    keys = {"train.device": "cuda", "train.precision": "fp16", "train.log_every": 10}
    keys |= {"backbone.frozen": False, "backbone.checkpoint_frames": 5}
    result = limner.train("uat-smoke", clips[0], tmp_path, overrides=keys)
    assert log_of(tmp_path)[-1]["loss"] < log_of(tmp_path)[0]["loss"] / 10
    found = limner.load(result, device="cuda").caption_many(list(clips[1]))
    assert [each.text for each in found] == list(clips[1].values())


def test_an_explanation_is_that_of_the_cpu(video_model, clips):
    clip = next(iter(clips[1]))
    on_gpu, on_cpu = (
        limner.load(video_model, device=device, precision="fp32").explain(clip) for device in ("cuda", "cpu")
    )
    np.testing.assert_allclose(on_gpu.words[0].frames, on_cpu.words[0].frames, atol=1e-2)
