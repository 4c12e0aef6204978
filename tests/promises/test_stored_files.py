"""What each format version wrote must open in every later one. Add a folder for a new version; edit none."""

import json
import shutil
from pathlib import Path

import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save

import limner
from builders import log_of, paint, without_pytorch
from limner.store.model_folder import open_model


@pytest.fixture(params=sorted(Path(__file__).parent.glob("version-[0-9]")), ids=lambda path: path.name)
def expected(request, tmp_path, monkeypatch):
    """The working folder is a copy of the version's files. Gives each model's captions, by file."""
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "copy"))
    return json.loads(Path("expected.json").read_bytes())


@pytest.mark.parametrize("runtime", ["onnx", "torch"])
@pytest.mark.parametrize("model", ["mfeam-run", "uat-model"])
def test_a_stored_model_gives_the_same_captions(expected, model, runtime):
    captioner = limner.load(model, device="cpu", runtime=runtime, precision="fp32")
    found = [(each.text, each.confidence) for each in captioner.caption_many(expected[model])]
    assert found == [
        (text, pytest.approx(confidence, abs=1e-3)) for text, confidence in expected[model].values()
    ]


def test_a_stored_recipe_resumes_its_stopped_run(expected):
    before = [line["step"] for line in log_of(Path("mfeam-run"))]
    result = limner.train("recipe.toml", "pictures", "mfeam-run")
    assert [line["step"] for line in log_of(Path("mfeam-run"))] == [*before, 210]
    assert before[-1] == 205
    found = limner.load(result, precision="fp32").caption_many(expected["mfeam-run"])
    assert [each.text for each in found] == [text for text, _ in expected["mfeam-run"].values()]


def test_a_stored_model_can_be_fine_tuned(expected):
    result = limner.train(
        "uat-finetune", "clips", "tuned", init="uat-model", overrides={"train.max_steps": 1}
    )
    found = limner.load(result, precision="fp32").caption_many(expected["uat-model"])
    assert [each.text for each in found] == [text for text, _ in expected["uat-model"].values()]


@pytest.mark.parametrize("output", ["captions.csv", "captions.jsonl"])
def test_a_stored_job_goes_on_where_it_ended(expected, output):
    before = Path(output).read_bytes()
    paint({"pictures/train/z.png": "red"})
    summary = limner.CaptionJob("pictures", model="mfeam-run", output=output).run()
    assert (summary.done, summary.skipped) == (1, 6)
    assert Path(output).read_bytes().startswith(before)


@pytest.mark.parametrize(
    ("version", "model", "folder"),
    [
        ("version-1", "uat-model", "../version-1-export"),
        ("version-2", "mfeam-run", None),
        ("version-2", "uat-model", None),
        ("version-3", "mfeam-run", None),
    ],
)
def test_stored_graphs_give_the_same_captions_without_pytorch(
    version, model, folder, monkeypatch, empty_cache
):
    monkeypatch.chdir(Path(__file__).parent / version)
    expected = json.loads(Path("expected.json").read_bytes())[model]
    with without_pytorch():
        captioner = limner.load(Path(folder or model), precision="fp32")
        found = [[each.text, each.confidence] for each in captioner.caption_many(expected)]
    assert found == [[text, pytest.approx(confidence, abs=1e-3)] for text, confidence in expected.values()]


def test_a_video_run_from_before_the_step_encoding_was_a_choice_resumes_with_sinusoids(clips, tmp_path):
    keys = {"train.max_steps": 1, "decoding.max_tokens": 4}
    limner.train("uat-smoke", clips[0], tmp_path, overrides=keys | {"model.step_encoding": "sinusoids"})
    with safe_open(state := tmp_path / "state.safetensors", framework="numpy") as file:
        header = json.loads(file.metadata()["limner"])
    del header["identity"]["model.step_encoding"], header["origin"]
    header["version"] = 1
    header["identity"]["train.max_steps"] = 2
    header["standing"] |= {"stage": 0, "stage_start": 0, "best_cider": -1}
    state.write_bytes(save(load_file(state), {"limner": json.dumps(header)}))
    for _ in range(2):  # The second call reads a state that today's code wrote.
        result = limner.train("uat-smoke", clips[0], tmp_path, overrides=keys | {"train.max_steps": 2})
    assert (result.step, open_model(result).config.model.step_encoding) == (2, "sinusoids")


@pytest.mark.parametrize(
    "stored", sorted(Path(__file__).parent.glob("library-*")), ids=lambda path: path.name
)
def test_a_stored_library_is_searched_and_knows_its_files_in_another_place(stored, tmp_path, monkeypatch):
    """It was made of version-2's pictures and a clip, by that version's mfeam-run, in a folder /archive."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "version-2", tmp_path / "copy"))
    library = limner.Library(shutil.copy(stored / "library.db", "library.db"))
    [hit] = library.search(like="pictures/train/red.png", count=1, kind="image")
    assert (hit.path, hit.caption) == ("/archive/pictures/train/red.png", "Zoë\u2019s flag")
    assert hit.score == pytest.approx(1, abs=0.01)
    summary = library.add(["pictures", "clips/train/red.mp4"])
    assert (summary.indexed, summary.recognised) == (0, 7)
    assert library.get("clips/train/red.mp4")[1].caption == "a quick change"
