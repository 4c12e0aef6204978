import json

import numpy as np
import pytest
from PIL import Image
from torch.optim.optimizer import register_optimizer_step_pre_hook

import limner
from builders import log_of, trained_weights
from limner.store.model_folder import open_model


@pytest.mark.parametrize("recipe", ["mfeam-smoke", "uat-smoke"])
def test_the_stage_trades_the_likeliest_caption_for_one_that_scores(tmp_path, recipe):
    """Every picture's commonest caption is the same word, to which CIDEr gives no weight."""
    for colour in ("red", "blue", "lime"):
        Image.new("RGB", (8, 8), colour).save(tmp_path / f"{colour}.png")
        captions = [f"{colour} {word} here" for word in ("one", "two", "six")] + ["something"] * 9
        with (tmp_path / "train.jsonl").open("a") as file:
            print(json.dumps({"image": f"{colour}.png", "captions": captions}), file=file)
    keys = {"train.max_steps": 100, "teacher.mode": "none", "train.validate_every": 100}
    keys |= {"train.learning_rate": 1e-2}
    keys |= {"self_critical.max_steps": 25, "self_critical.learning_rate": 2e-3, "decoding.max_tokens": 6}
    limner.train(recipe, tmp_path / "train.jsonl", tmp_path / "run", overrides=keys)
    before, after = (
        limner.load(tmp_path / "run" / name, runtime="torch").caption(tmp_path / "red.png").text
        for name in ("model-cross-entropy", "model")
    )
    assert (before, after.split()[0]) == ("something", "red")


def test_it_starts_from_the_best_step_and_a_collapse_keeps_that_model(
    tmp_path, clips, scripted_ciders, caplog
):
    tables = scripted_ciders(50, 10, 45, 39, 99)
    keys = {"train.max_steps": 4, "train.validate_every": 2, "decoding.max_tokens": 4}
    keys |= {
        "self_critical.max_steps": 9,
        "self_critical.validate_every": 1,
        "self_critical.learning_rate": 1e-7,
    }
    result = limner.train("uat-smoke", clips[0], tmp_path, overrides=keys)
    assert (result.cider, result.step, log_of(tmp_path)[-1]["step"]) == (50, 2, 6)
    assert "collapsed from 50.0 to 39.0" in caplog.text
    assert (tables[2] - tables[0]).abs().max() < 1e-6 < (tables[1] - tables[0]).abs().max()
    np.testing.assert_array_equal(open_model(result).read_weights()["vocabulary.table"], tables[0])
    assert limner.train("uat-smoke", clips[0], tmp_path, overrides=keys) == result  # it stays ended


def test_the_first_stages_model_stays_beside_a_better_one(tmp_path, clips, scripted_ciders):
    scripted_ciders(50, 60)
    limner.train("uat-smoke", clips[0], tmp_path, overrides={"train.max_steps": 2, "self_critical.epochs": 1})
    records = [open_model(tmp_path / name).config.training for name in ("model-cross-entropy", "model")]
    assert [(each["stage"], each["step"]) for each in records] == [("cross-entropy", 2), ("self-critical", 3)]


def test_it_can_run_alone_on_a_stored_model(tmp_path, clips, video_model):
    keys = {"train.max_steps": 0, "self_critical.max_steps": 1, "self_critical.learning_rate": 1e-6}
    limner.train("uat-smoke", clips[0], tmp_path, init=video_model, overrides=keys)
    assert [(line["step"], line["stage"]) for line in log_of(tmp_path)] == [
        (0, "cross-entropy"),
        (1, "self-critical"),
    ]
    moved = (
        trained_weights(tmp_path)["student.vocabulary.table"]
        - open_model(video_model).read_weights()["vocabulary.table"]
    )
    assert 0 < np.abs(moved).max() < 2e-6


@pytest.mark.parametrize("recipe", ["mfeam-smoke", "uat-smoke"])
def test_in_mixed_precision_every_weight_gets_a_gradient(tmp_path, images, recipe):
    """On PyTorch 2.9, the weights that the search had cast were used again in the loss, and took none."""
    keys = {"train.max_steps": 20, "self_critical.max_steps": 1, "train.precision": "bf16"}
    limner.train(recipe, images[0], tmp_path / "first", overrides=keys | {"self_critical.max_steps": 0})
    missing = []

    def look(optimizer, *_):
        missing.append(sum(each.grad is None for group in optimizer.param_groups for each in group["params"]))

    with register_optimizer_step_pre_hook(look):
        keys |= {"train.max_steps": 0}
        limner.train(recipe, images[0], tmp_path / "run", init=tmp_path / "first", overrides=keys)
    assert set(missing) == {0}
