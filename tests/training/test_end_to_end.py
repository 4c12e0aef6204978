import shutil

import numpy as np
import pytest

import limner
from builders import caption_cached, log_of, trained_weights
from limner import ModelError
from limner.networks.pretrained import describe_backbone, load_backbone
from limner.store.model_folder import open_model

KEYS = {"backbone.frozen": False, "train.device": "cpu", "decoding.max_tokens": 6}


@pytest.fixture(scope="module")
def tuned(clips, tmp_path_factory):
    run = tmp_path_factory.mktemp("tuned")
    return limner.train(
        "uat-smoke", clips[0], run, overrides=KEYS | {"train.max_steps": 60, "train.workers": 2}
    )


def test_the_backbone_learns_and_the_model_captions_with_its_own_copy(tuned, clips):
    published = load_backbone(describe_backbone("tiny-random")).tower.weight.detach().numpy()
    captioner = limner.load(tuned)
    used = load_backbone(open_model(tuned).config.backbone, tuned.model).tower.weight
    assert np.abs(used.detach().numpy() - published).mean() > 0.005
    assert limner.evaluate(clips[0], tuned, metrics="cider").scores["cider"] == pytest.approx(tuned.cider)
    direct, cached = captioner.caption_many(clips[1]), caption_cached(captioner, list(clips[1]))
    assert [each.confidence for each in direct] == pytest.approx(
        [each.confidence for each in cached], abs=1e-3
    )


def test_a_tuned_backbone_is_carried_on_by_fine_tuning_and_missed_if_gone(tmp_path, tuned, clips):
    result = limner.train(
        "uat-finetune", clips[0], tmp_path / "run", init=tuned, overrides={"train.max_steps": 1}
    )
    assert (result.model / "backbone.safetensors").read_bytes() == (
        tuned.model / "backbone.safetensors"
    ).read_bytes()
    (result.model / "backbone.safetensors").unlink()
    with pytest.raises(ModelError, match=r"lacks backbone\.safetensors"):
        limner.load(result)


def test_checkpointing_and_workers_change_nothing_and_a_bad_file_is_left_out(tmp_path, clips, empty_cache):
    data = shutil.copytree(clips[0], tmp_path / "data")
    (data / "train/red.mp4").write_text("junk")
    for name, keys in {"plain": {}, "frugal": {"backbone.checkpoint_frames": 5, "train.workers": 3}}.items():
        result = limner.train(
            "uat-smoke", data, tmp_path / name, overrides=KEYS | keys | {"train.max_steps": 5}
        )
        assert [error.path for error in result.failed] == [str(data / "train/red.mp4")]
    plain, frugal = (
        trained_weights(tmp_path / name)["backbone.tower.weight"] for name in ("plain", "frugal")
    )
    assert np.abs(plain - frugal).mean() < 1e-5
    assert log_of(tmp_path / "plain")[0]["loss"] == pytest.approx(
        log_of(tmp_path / "frugal")[0]["loss"], abs=1e-3
    )
    assert not empty_cache.exists()
