import json
import shutil
import signal
import subprocess
import sys
import time

import pytest
import torch
from filelock import FileLock
from PIL import Image

import limner
from limner import DataError, TrainingError, UsageError
from limner.store.model_folder import open_model
from limner.training.validation import Validator

QUICK = {"train.max_steps": 4}


def log_of(run):
    return [json.loads(line) for line in (run / "log.jsonl").read_text().splitlines()]


def test_mfeam_learns_the_captions_of_files_in_any_script(image_model, images):
    found = limner.load(image_model).caption_many(images[1])
    assert [caption.text for caption in found] == list(images[1].values())


def test_uat_learns_the_captions_of_clips_that_differ_only_in_order(video_model, clips):
    found = limner.load(video_model).caption_many(clips[1])
    assert [caption.text for caption in found] == list(clips[1].values())


@pytest.mark.parametrize("recipe", ["mfeam-smoke", "uat-smoke"])
def test_several_sources_of_both_kinds_train_together(tmp_path, images, clips, recipe):
    result = limner.train(recipe, [images[0], clips[0]], tmp_path, overrides=QUICK)
    assert [source["train"] for source in open_model(result).config.training["data"]] == [6, 4]


@pytest.mark.parametrize("recipe", ["mfeam-compact", "mfeam-restart", "uat-compact"])
def test_the_shipped_recipes_take_a_step(tmp_path, images, recipe):
    overrides = {"backbone.name": "tiny-random", "train.max_steps": 1, "decoding.beam": 1}
    assert limner.train(recipe, images[0], tmp_path, overrides=overrides).step == 1


def test_the_best_step_and_network_are_kept(tmp_path, images, monkeypatch):
    scores, weights = iter([10, 20, 30, 70, 60, 50]), []

    def scripted(_, network):
        weights.append(network.vocabulary.table.detach().cpu().clone())
        return next(scores)

    monkeypatch.setattr(Validator, "cider", scripted)
    result = limner.train(
        "mfeam-smoke", images[0], tmp_path, overrides={"train.max_steps": 6, "train.validate_every": 2}
    )
    stored = open_model(result)
    assert (result.cider, result.step, stored.config.network) == (70, 4, "teacher")
    assert torch.equal(torch.from_numpy(stored.read_weights()["vocabulary.table"]), weights[3])
    assert [(line["step"], line["teacher_cider"]) for line in log_of(tmp_path)] == [(2, 20), (4, 70), (6, 50)]


def test_validation_cider_is_what_evaluate_gives_and_the_test_split_is_never_opened(tmp_path, images):
    data = shutil.copytree(images[0], tmp_path / "data")
    shutil.copytree(data / "train", data / "val")
    (data / "test").mkdir()
    (data / "test/broken.png").write_text("junk")
    (data / "test/broken.txt").write_text("zyzzyva zyzzyva zyzzyva")
    result = limner.train("mfeam-smoke", data, tmp_path / "run", overrides={"train.max_steps": 150})
    assert result.failed == ()
    assert "zyzzyva" not in (result.model / "tokenizer.json").read_text(encoding="utf-8")
    assert result.cider > 0
    assert limner.evaluate(data, result, split="val").scores["cider"] == pytest.approx(result.cider)


def test_gaps_in_the_data_are_counted_and_named_and_the_rest_is_used(tmp_path, images, caplog):
    folder = shutil.copytree(images[0], tmp_path / "data") / "train"
    (folder / "red.png").write_text("junk")
    (folder / "blue.png").unlink()
    Image.new("RGB", (4, 4)).save(folder / "lonely.png")
    for suffix in (".png", ".txt"):
        shutil.copy(folder / f"lime{suffix}", folder.parent)
    result = limner.train(
        "mfeam-smoke", folder.parent, tmp_path / "run", overrides=QUICK | {"decoding.max_tokens": 3}
    )
    assert [error.path for error in result.failed] == [str(folder / "red.png")]
    assert open_model(result).config.training["data"][0]["train"] == 4
    assert "1 without their media in train, left out: train/blue" in caplog.text
    assert "1 with the split 'unassigned', left out" in caplog.text
    assert "1 without a caption, left out: train/lonely.png" in caplog.text
    assert "4 of 4 captions are cut to 3 tokens; raise decoding.max_tokens" in caplog.text


def test_data_with_no_training_split_is_refused(tmp_path, images):
    shutil.copytree(images[0] / "train", tmp_path / "data/test")
    with pytest.raises(DataError, match="no item is in a train"):
        limner.train("mfeam-smoke", tmp_path / "data", tmp_path / "run")


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_stopped_run_resumes_to_the_same_weights(tmp_path, images, stop):
    keys = {"train.max_steps": 120, "train.save_every": 7, "train.batch_size": 4, "model.dropout": 0.1}
    keys |= {"train.device": "cpu"}
    command = [
        sys.executable,
        "-m",
        "limner",
        "train",
        "mfeam-smoke",
        "--data",
        images[0],
        "--out",
        tmp_path / "run",
    ]
    command += [f"--set={key}={value}" for key, value in keys.items()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        log = tmp_path / "run/log.jsonl"
        while process.poll() is None and not (log.exists() and log.read_text().count("\n") >= 2):
            time.sleep(0.005)
        process.send_signal(stop)
        messages = process.communicate()[1]
    assert process.returncode != 0
    assert "Traceback" not in messages
    assert ("saved; the same command resumes" in messages) == (stop != signal.SIGKILL)
    before = log.read_text()

    resumed = limner.train("mfeam-smoke", images[0], tmp_path / "run", overrides=keys)
    straight = limner.train("mfeam-smoke", images[0], tmp_path / "straight", overrides=keys)
    assert (resumed.model / "model.safetensors").read_bytes() == (
        straight.model / "model.safetensors"
    ).read_bytes()
    assert log.read_text().startswith(before)
    assert [line["step"] for line in log_of(tmp_path / "run")].count(7) == 1


def test_another_recipe_or_other_data_is_refused_and_the_same_is_a_no_op(tmp_path, images, clips):
    first = limner.train("mfeam-smoke", images[0], tmp_path, overrides=QUICK)
    log = log_of(tmp_path)
    with pytest.raises(UsageError, match=r"model\.width = 32, not 16"):
        limner.train("mfeam-smoke", images[0], tmp_path, overrides=QUICK | {"model.width": 16})
    with pytest.raises(UsageError, match=r"training data = 6 items .*, not 4 items"):
        limner.train("mfeam-smoke", clips[0], tmp_path, overrides=QUICK)
    assert limner.train("mfeam-smoke", images[0], tmp_path, overrides=QUICK) == first
    assert log_of(tmp_path) == log


def test_a_model_that_is_not_this_runs_is_never_replaced(tmp_path, images, video_model):
    shutil.copytree(video_model, tmp_path / "model")
    with pytest.raises(UsageError, match="choose another --out"):
        limner.train("mfeam-smoke", images[0], tmp_path)
    assert open_model(tmp_path).config.model.architecture == "uat"


def test_a_run_can_start_from_a_model_of_the_same_sizes(tmp_path, images, clips, image_model):
    gentle = {"train.max_steps": 1, "train.learning_rate": 1e-6, "model.dropout": 0.1}
    result = limner.train("mfeam-smoke", clips[0], tmp_path, init=image_model, overrides=gentle)
    before, after = open_model(image_model).read_weights(), open_model(result).read_weights()
    assert all(abs(before[name] - after[name]).max() < 1e-5 for name in before)
    with pytest.raises(UsageError, match="initial weights"):
        limner.train("mfeam-smoke", clips[0], tmp_path, overrides=gentle)
    with pytest.raises(UsageError, match=r"model\.architecture = mfeam, and the recipe uat"):
        limner.train("uat-smoke", clips[0], tmp_path / "other", init=image_model)


def test_two_runs_cannot_share_a_folder(tmp_path, images):
    with FileLock(tmp_path / ".lock"), pytest.raises(TrainingError, match="another run"):
        limner.train("mfeam-smoke", images[0], tmp_path)


def test_a_diverging_run_stops_and_stores_nothing_broken(tmp_path, images):
    with pytest.raises(TrainingError, match="no longer finite"):
        limner.train("mfeam-smoke", images[0], tmp_path, overrides=QUICK | {"train.learning_rate": 1e30})
    assert not (tmp_path / "model").exists()


def test_training_and_loading_leave_the_callers_random_state_alone(tmp_path, images):
    before = torch.get_rng_state()
    limner.load(limner.train("mfeam-smoke", images[0], tmp_path, overrides=QUICK)).caption(
        next(iter(images[1]))
    )
    assert torch.equal(torch.get_rng_state(), before)
