"""The shipped models with their real backbone, which is downloaded on first use."""

import json
import os

import numpy as np
import pytest
from PIL import Image

import limner
from builders import EXAMPLES, run_limner
from limner.media.images import fit_frames
from limner.media.reader import read_media
from limner.runtimes.engine import Engine
from limner.runtimes.features import FeatureExtractor
from limner.runtimes.texts import TextEncoder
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
    assert "man" in clip.text.split()
    for caption in (photo, clip):
        assert caption.text[0].isupper()
        assert caption.text.endswith(".")


def test_with_no_network_and_no_backbone_the_error_says_what_to_fetch(tmp_path, empty_cache):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    done = run_limner("caption", EXAMPLES / "photo.jpg", env=offline)
    line = done.stderr.splitlines()[-1]
    assert done.returncode == 1
    assert "hf download google/siglip-base-patch16-224 --revision" in line
    assert str(tmp_path) in line
    assert "offline mode is enabled" in line.lower()


def test_int8_features_are_close_to_fp32_and_the_same_in_any_batch():
    backbone = open_model("mfeam").config.backbone
    photo, frame = (
        fit_frames(read_media(EXAMPLES / name).frames, backbone.preprocessing)
        for name in ("photo.jpg", "clip.mp4")
    )
    quick = FeatureExtractor(backbone, Engine("cpu").settled())
    [alone], [_, together], [exact] = (
        quick.extract([photo]),
        quick.extract([frame, photo]),
        FeatureExtractor(backbone, Engine.exact("cpu")).extract([photo]),
    )
    np.testing.assert_equal(alone, together)
    ours, theirs = (each["pooled"][0].astype(float) for each in (alone, exact))
    assert 0.97 < ours @ theirs / np.linalg.norm(ours) / np.linalg.norm(theirs) < 0.99999


def test_int8_text_embeddings_are_close_to_fp32():
    backbone, texts = (
        open_model("mfeam").config.backbone,
        ["a dog runs through the snow. a puppy", "a red bus"],
    )
    ours, theirs = (
        np.stack([*TextEncoder(backbone, engine).embed(texts)])
        for engine in (Engine("cpu").settled(), Engine.exact("cpu"))
    )
    cosines = (ours * theirs).sum(axis=1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)
    assert 0.99 < cosines.min() <= cosines.max() < 0.99999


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
