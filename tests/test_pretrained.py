"""The shipped models with their real backbone, which is downloaded on first use."""

import json
import os

import pytest

import limner
from builders import EXAMPLES, run_limner
from limner.store.model_folder import open_model
from limner.training.recipes import load_recipe
from limner.training.settings import Recipe


@pytest.mark.parametrize(("name", "recipe"), [("mfeam", "mfeam-restart"), ("uat", "uat-compact")])
def test_a_shipped_model_is_small_and_came_from_its_committed_recipe(name, recipe):
    model = open_model(name)
    assert sum(path.stat().st_size for path in model.folder.iterdir()) < 40e6
    assert Recipe.model_validate(model.config.training["recipe"]) == load_recipe(recipe)
    assert model.config.backbone == open_model("mfeam").config.backbone


def test_models_lists_both():
    listed = json.loads(run_limner("models", "--json").stdout)
    assert [(model["name"], model["kind"]) for model in listed] == [("mfeam", "image"), ("uat", "video")]


def test_the_examples_get_sentences_that_fit():
    photo, clip = limner.load().caption_many([EXAMPLES / "photo.jpg", EXAMPLES / "clip.mp4"])
    assert (photo.model, clip.model) == ("mfeam", "uat")
    assert "cat" in photo.text
    assert "man" in clip.text.split()
    for caption in (photo, clip):
        assert caption.text[0].isupper()
        assert caption.text.endswith(".")


def test_with_no_network_and_no_backbone_the_error_says_what_to_fetch(tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    done = run_limner("caption", EXAMPLES / "photo.jpg", env=offline)
    [line] = done.stderr.splitlines()
    assert done.returncode == 1
    assert "hf download google/siglip-base-patch16-224 --revision" in line
    assert str(tmp_path) in line
