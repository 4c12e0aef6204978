import json
import os
import shutil

import pytest

import limner
from builders import run_limner
from limner import ModelError, UsageError
from limner.store.files import atomic_path, recover_folder
from limner.store.model_folder import open_model
from limner.store.tokenizer import CaptionTokenizer


@pytest.fixture
def folder(image_model, tmp_path):
    return shutil.copytree(image_model, tmp_path / "model")


def edit_config(folder, change):
    config = json.loads((folder / "config.json").read_text())
    change(config)
    (folder / "config.json").write_text(json.dumps(config))


def test_a_model_folder_describes_itself(image_model):
    names = {path.name for path in image_model.iterdir()}
    assert names == {"config.json", "model.safetensors", "tokenizer.json", "README.md", "graphs"}
    config = json.loads((image_model / "config.json").read_text())
    assert config["format_version"] == 3
    assert {"name", "revision", "preprocessing"} <= config["backbone"].keys()
    assert str(image_model.parent.parent) not in json.dumps(config) + (image_model / "README.md").read_text()


def test_the_run_folder_stands_for_its_model(image_model):
    assert open_model(image_model.parent).folder == image_model


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "tokenizer.json"])
@pytest.mark.parametrize("damage", ["remove", "cut"])
def test_a_missing_or_damaged_file_is_named(folder, images, name, damage):
    if damage == "remove":
        (folder / name).unlink()
    else:
        (folder / name).write_bytes((folder / name).read_bytes()[:100])
    with pytest.raises(ModelError, match=name):
        limner.load(folder).caption(next(iter(images[1])))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda config: config.update(format_version=99), "format 99 is newer.*upgrade"),
        (lambda config: config.pop("format_version"), "not a Limner model"),
        (lambda config: config["decoding"].update(beam=0), "decoding.beam"),
        (lambda config: config["model"].update(width=64), "do not fit config.json"),
        (lambda config: config.update(vocabulary=7), "tokens, the model 7"),
    ],
)
def test_a_config_that_does_not_fit_is_explained(folder, images, change, message):
    edit_config(folder, change)
    with pytest.raises(ModelError, match=message):
        limner.load(folder).caption(next(iter(images[1])))


def test_the_config_decides_whether_captions_are_sentences(folder, images):
    red = images[0] / "train/red.png"
    edit_config(folder, lambda config: config["decoding"].update(sentences=True))
    assert limner.load(folder).caption(red).text == "A red square."
    assert limner.load(folder).caption(red, raw=True).text == "a red square"


def test_a_failed_write_leaves_the_old_folder_and_nothing_else(folder):
    before = (folder / "config.json").read_bytes()
    with pytest.raises(ZeroDivisionError), atomic_path(folder) as new:
        new.mkdir()
        (new / "config.json").write_text(str(1 / 0))
    assert (list(folder.parent.iterdir()), (folder / "config.json").read_bytes()) == ([folder], before)


def test_a_repository_id_loads_through_the_hubs_cache(folder, images, tmp_path):
    repository, commit = tmp_path / "hub/models--someone--colours", "a" * 40
    shutil.copytree(folder, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    done = run_limner("caption", images[0] / "train/red.png", "--model", "someone/colours", env=offline)
    assert done.stdout == "a red square\n"


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(UsageError, match="mfaem: no such model; give mfeam, uat"):
        limner.load("mfaem")


def test_a_model_caught_between_two_renames_is_put_back(folder):
    folder.rename(folder.with_name(".model.old"))
    recover_folder(folder)
    assert open_model(folder).config.model.architecture == "mfeam"


def test_the_tokenizer_keeps_any_text_even_unseen():
    learned = CaptionTokenizer.learn(["a dog runs"] * 3, 300)
    tokenizer = CaptionTokenizer.from_json(learned.to_json())
    texts = ["a dog runs", "Ünï  çödé 犬 🐕\tन\nx", "<end> <pad> <start>"]
    encoded = tokenizer.encode(texts)
    assert [tokenizer.decode(tokens) for tokens in encoded] == texts
    assert len(encoded[0]) == 3
