"""Work that began with the first release's built-in models goes on with today's."""

import json
import shutil
from pathlib import Path

import pytest
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import limner
from builders import EXAMPLES, log_of, read_jsonl
from limner.networks import build_network
from limner.store.model_folder import open_model
from limner.training.recipes import load_recipe

JOB = Path(__file__).parent / "version-1-built-in-job"


def test_a_job_keeps_its_captions(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(JOB, tmp_path / "copy"))
    [before] = read_jsonl("captions.jsonl")
    for name in ("a.jpg", "b.jpg"):
        shutil.copy(EXAMPLES / "photo.jpg", name)
    with pytest.raises(limner.UsageError, match="prepend"):
        limner.CaptionJob(["a.jpg", "b.jpg"], output="captions.jsonl", prepend="x").run()
    summary = limner.CaptionJob(["a.jpg", "b.jpg"], output="captions.jsonl").run()
    kept, added = read_jsonl("captions.jsonl")
    assert (summary.done, summary.skipped, kept) == (1, 1, before)
    assert "support" in added


def test_a_fine_tune_resumes(images, tmp_path):
    """A real run's state is too large to keep, so this one starts from random weights in the same shapes."""
    earlier = open_model("mfeam", earlier=True)
    stand_in = shutil.copytree(earlier.folder, tmp_path / "stand-in")
    save_file(build_network(earlier.config).state_dict(), stand_in / "model.safetensors")
    keys = {"train.max_steps": 1, "decoding.max_tokens": 8}
    as_it_was = keys | {"train.keep_init": False}
    limner.train("mfeam-finetune", images[0], tmp_path / "run", init=stand_in, overrides=as_it_was)

    state = tmp_path / "run" / "state.safetensors"
    with safe_open(state, framework="pt") as file:
        header = json.loads(file.metadata()["limner"])
    header["identity"] |= {"initial weights": earlier.digest[:12], "train.max_steps": 2}
    del header["identity"]["built-ins"], header["identity"]["train.keep_init"]
    header["standing"] |= {"stage": 0, "stage_start": 0}
    save_file(
        {name: each.clone() for name, each in load_file(state).items()}, state, {"limner": json.dumps(header)}
    )

    for _ in range(2):  # The second call reads a state that today's code wrote.
        result = limner.train(
            "mfeam-finetune", images[0], tmp_path / "run", overrides=keys | {"train.max_steps": 2}
        )
    assert [line["step"] for line in log_of(tmp_path / "run")] == [0, 1, 2]
    assert open_model(result).config.backbone == earlier.config.backbone


@pytest.mark.parametrize("name", ["mfeam", "uat"])
def test_a_run_of_a_shipped_recipe_still_finds_that_recipe(name):
    recorded = open_model(name, earlier=True).config.training["recipe"]
    assert load_recipe(f"{name}-shipped", earlier=True) == type(load_recipe("mfeam-smoke")).model_validate(
        recorded
    )
