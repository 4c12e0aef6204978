"""The shipped models with their real backbone, which is downloaded on first use."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import limner
from builders import EXAMPLES, run_limner, without_pytorch
from limner.media.reader import read_media
from limner.store.model_folder import open_model
from limner.training.recipes import load_recipe
from limner.training.settings import Recipe


@pytest.mark.parametrize(("name", "recipe"), [("mfeam", "mfeam-shipped"), ("uat", "uat-shipped")])
def test_a_shipped_model_is_small_and_came_from_its_committed_recipe(name, recipe):
    model = open_model(name)
    assert sum(path.stat().st_size for path in model.folder.iterdir()) < 40e6
    assert Recipe.model_validate(model.config.training["recipe"]) == load_recipe(recipe)
    assert model.config.backbone == open_model("mfeam").config.backbone


def test_models_lists_all():
    listed = json.loads(run_limner("models", "--json").stdout)
    assert {model["name"]: model.get("kind") for model in listed} == {
        "mfeam": "image",
        "uat": "video",
        "smolvlm": None,
    }


def test_the_examples_get_sentences_that_fit():
    photo, clip = limner.load().caption_many([EXAMPLES / "photo.jpg", EXAMPLES / "clip.mp4"])
    assert (photo.model, clip.model) == ("mfeam", "uat")
    assert "cat" in photo.text
    assert {"person", "camera"} <= {*clip.text.rstrip(".").split()}
    assert clip.support > 0
    for caption in (photo, clip):
        assert caption.text[0].isupper()
        assert caption.text.endswith(".")


def test_one_library_holds_fast_and_default_embeddings(tmp_path):
    read_media(EXAMPLES / "clip.mp4").frames[0].save(frame := tmp_path / "frame.png")
    limner.Library(tmp_path / "library.db", quality="fast").add(EXAMPLES / "photo.jpg")
    library = limner.Library(tmp_path / "library.db")
    assert library.add([EXAMPLES / "photo.jpg", frame]).indexed == 1
    cat, cameraman = (library.search(each, 1)[0] for each in ("a cat", "a person with a camera on a tripod"))
    assert (Path(cat.path).name, Path(cameraman.path).name) == ("photo.jpg", "frame.png")
    assert "cat" in cat.caption


@pytest.mark.parametrize("name", ["mfeam", "uat"])
def test_a_shipped_models_graphs_compute_what_pytorch_does(name):
    with without_pytorch():
        embedding = limner.load(name).embed(EXAMPLES / "photo.jpg")
        ours, rounded = (limner.load(name, precision=each).caption(embedding) for each in ("fp32", "int8"))
    theirs = limner.load(name, runtime="torch").caption(embedding)
    assert (ours.text, ours.confidence) == (theirs.text, pytest.approx(theirs.confidence, abs=1e-4))
    assert rounded.confidence != ours.confidence
    assert rounded.support == pytest.approx(ours.support, abs=0.05)


@pytest.mark.parametrize("cat_side", [0, 1])
def test_a_words_map_falls_on_its_objects_half(cat_side):
    halves = [read_media(EXAMPLES / name).frames[0].resize((224, 448)) for name in ("photo.jpg", "clip.mp4")]
    picture = np.concatenate(halves[:: 1 - 2 * cat_side], axis=1)
    captioner = limner.load("mfeam")
    for word, side in [("cat", cat_side), ("man", 1 - cat_side)]:
        evidence = captioner.explain(
            Image.fromarray(picture), limner.CaptionOptions(prefix=f"a {word}")
        ).words[1]
        assert evidence.word == word
        assert np.hsplit(evidence.regions, 2)[side].sum() > 0.5
