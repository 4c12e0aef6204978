"""A run resumes, and a fine-tuned model captions, after a release has changed the built-ins."""

import json
import shutil
from functools import partial

import numpy as np
import pytest
from PIL import Image

import limner
from builders import COLOUR_CAPTIONS, log_of, trained_weights, write_run_as_format_1
from limner import UsageError
from limner.store import migrations, model_folder
from limner.store.files import _set_aside
from limner.store.model_folder import open_model
from limner.training import recipes
from limner.training.learner import Learner

KEYS = {"train.max_steps": 4, "train.save_every": 1, "decoding.max_tokens": 6}
UAT = model_folder.PRETRAINED / "uat"


@pytest.fixture(scope="module")
def retrained(images, tmp_path_factory):
    """Another network and tokenizer, on the same backbone."""
    keys = {"model.width": 16, "text.vocabulary": 270, "train.max_steps": 2, "decoding.max_tokens": 4}
    return limner.train("mfeam-smoke", images[0], tmp_path_factory.mktemp("retrained"), overrides=keys).model


@pytest.fixture
def release(image_model, retrained, tmp_path, monkeypatch):
    """The built-in mfeam is the smoke model. Call this to replace it, and to change two built-in recipes."""
    models, folder = tmp_path / "pretrained", shutil.copytree(recipes.BUILT_IN_RECIPES, tmp_path / "recipes")
    shutil.copytree(image_model, models / "mfeam")
    monkeypatch.setattr(model_folder, "PRETRAINED", models)
    monkeypatch.setattr(recipes, "BUILT_IN_RECIPES", folder)
    shutil.copytree(UAT, models / "uat")
    monkeypatch.setitem(migrations._BUILT_IN_BY_DIGEST, open_model("mfeam").digest[:12], "mfeam")

    def replace(model=retrained):
        shutil.rmtree(models / "mfeam")
        shutil.copytree(model, models / "mfeam")
        (models / "mfeam/another-part.safetensors").write_bytes(b"")
        shutil.copyfile(folder / "mfeam-smoke.toml", folder / "mfeam-closer.toml")
        for path in (folder / "mfeam-smoke.toml", folder / "mfeam-finetune.toml"):
            text = (
                path.read_text()
                .replace("width = 32", "width = 64")
                .replace("batch_size = ", "batch_size = 1")
            )
            path.write_text(text.replace("warmup_steps = 10", "warmup_steps = 1\nseed = 5"))

    return replace


def stop_after(last, train):
    take_step = Learner.step

    def step(learner, stage, batches, number, *rest):
        if number > last:
            raise KeyboardInterrupt
        return take_step(learner, stage, batches, number, *rest)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Learner, "step", step)
        train()


@pytest.mark.parametrize(
    ("recipe", "keys", "is_old"),
    [
        ("mfeam-smoke", {}, False),
        ("mfeam-smoke", {"train.accumulate": 2}, True),
        ("mfeam-smoke", {"init": "mfeam"}, False),
        ("mfeam-finetune", {}, False),
        ("mfeam-finetune", {"train.validate_every": 2}, True),  # Its model/general holds the initial model.
    ],
)
def test_a_run_ends_as_it_would_have_and_a_users_changes_are_refused(
    release, images, clips, tmp_path, recipe, keys, is_old
):
    run, train = tmp_path / "run", partial(limner.train, recipe, images[0], overrides=KEYS | keys)
    unbroken = train(tmp_path / "unbroken")
    stop_after(2, partial(train, run))
    if is_old:
        write_run_as_format_1(run)
    release()

    before = (run / "state.safetensors").read_bytes()
    with pytest.raises(UsageError, match=r"train\.warmup_steps = 10, not 1;"):
        train(run, overrides=KEYS | keys | {"train.warmup_steps": 1})
    with pytest.raises(UsageError, match="training data"):
        limner.train(recipe, clips[0], run, overrides=KEYS | keys)
    with pytest.raises(UsageError, match="it holds a run with"):
        limner.train("uat-smoke" if is_old else "mfeam-compact", images[0], run, overrides=KEYS | keys)
    with pytest.raises(UsageError, match="initial weights"):
        train(run, init=unbroken)
    assert (run / "state.safetensors").read_bytes() == before

    stop_after(3, partial(train, run))
    assert open_model(train(run)).digest == open_model(unbroken).digest
    np.testing.assert_equal(trained_weights(run), trained_weights(tmp_path / "unbroken"))


def test_a_key_that_the_user_no_longer_gives_is_a_change(images, tmp_path):
    recipe = tmp_path / "mine.toml"
    recipe.write_text('extends = "mfeam-smoke"\nmodel.width = 16')
    limner.train(recipe, images[0], tmp_path / "run", overrides=KEYS)
    recipe.write_text('extends = "mfeam-smoke"')
    with pytest.raises(UsageError, match=r"model\.width = 16, not 32"):
        limner.train(recipe, images[0], tmp_path / "run", overrides=KEYS)


@pytest.mark.parametrize("is_same_backbone", [True, False])
def test_an_old_run_with_no_copy_of_its_initial_model_keeps_its_weights(
    release, images, tmp_path, caplog, is_same_backbone
):
    run, train = tmp_path / "run", partial(limner.train, "mfeam-finetune", images[0], overrides=KEYS)
    train(tmp_path / "unbroken")
    stop_after(2, partial(train, run))
    write_run_as_format_1(run)
    release()
    if not is_same_backbone:
        path = open_model("mfeam").folder / "config.json"
        config = json.loads(path.read_text())
        config["backbone"]["revision"] = "2"
        path.write_text(json.dumps(config))

    stop_after(3, partial(train, run))
    general = open_model(train(run)).general
    np.testing.assert_equal(trained_weights(run), trained_weights(tmp_path / "unbroken"))
    assert (general and general.digest) == (open_model("mfeam").digest if is_same_backbone else None)
    assert ("captions every picture" in caplog.text) != is_same_backbone
    assert "train.warmup_steps = 10" in caplog.text


def test_a_run_on_captions_alone_keeps_the_map_that_it_borrowed(release, images, tmp_path):
    sentences = tmp_path / "words.txt"
    sentences.write_text("caption\nred ink\nblue ink\n")
    release(limner.train("mfeam-smoke", [images[0], sentences], tmp_path / "mapped", overrides=KEYS).model)
    train = partial(limner.train, "mfeam-smoke", sentences, tmp_path / "run", overrides=KEYS)
    stop_after(2, train)
    borrowed = open_model("mfeam").read_weights("text-bridge.safetensors")
    release()
    np.testing.assert_equal(open_model(train()).read_weights("text-bridge.safetensors"), borrowed)
    assert [line["step"] for line in log_of(tmp_path / "run")] == [1, 2, 3, 4]


def test_a_fine_tuned_model_keeps_its_names_and_its_general_captions(release, tmp_path):
    (tmp_path / "data/train").mkdir(parents=True)
    for level in range(250, 255):
        Image.new("RGB", (8, 8), (level, 0, 0)).save(tmp_path / f"data/train/{level}.png")
        (tmp_path / f"data/train/{level}.txt").write_text("Rex")
    keys = {"train.max_steps": 50, "train.learning_rate": 5e-3}
    result = limner.train("mfeam-finetune", tmp_path / "data", tmp_path / "run", overrides=keys)
    release()
    found = limner.load(result).caption_many([Image.new("RGB", (8, 8), each) for each in ("red", "blue")])
    assert [each.text for each in found] == ["Rex", COLOUR_CAPTIONS["blue"]]


def test_a_run_killed_while_its_model_was_replaced_finds_its_initial_model(release, images, tmp_path):
    keys = KEYS | {"train.validate_every": 2}
    train = partial(limner.train, "mfeam-finetune", images[0], tmp_path / "run", overrides=keys)
    stop_after(2, train)
    write_run_as_format_1(tmp_path / "run")
    initial = open_model("mfeam").digest
    (tmp_path / "run/model").rename(_set_aside(tmp_path / "run/model"))
    release()
    assert open_model(train()).general.digest == initial


def test_an_initial_model_brings_its_backbone_to_a_built_in_recipe(image_model):
    assert recipes.load_recipe("mfeam-compact").backbone.name == open_model("mfeam").config.backbone.name
    assert recipes.load_recipe("mfeam-compact", {"init": str(image_model)}).backbone.name == "tiny-random"
