import json

import numpy as np
import pytest
import torch
from PIL import Image

import limner
from limner import DataError, UsageError
from limner.store.model_folder import open_model
from limner.training.bridge import TextBridge, fit_bridge

COLOURS = ["red", "lime", "blue", "yellow"]


def write_sentences(path, template):
    lines = [json.dumps({"id": colour, "captions": [template.format(colour)]}) for colour in COLOURS]
    path.write_text("\n".join(lines))
    return path


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs") / "train"
    folder.mkdir()
    for colour in COLOURS:
        for number, caption in enumerate(["{}", "so {}", "{} now", "all {}", "very {}", "{} again"]):
            Image.new("RGB", (8 + number, 8), colour).save(folder / f"{colour}{number}.png")
            (folder / f"{colour}{number}.txt").write_text(caption.format(colour))
    return folder.parent


@pytest.fixture(scope="module", params=["mfeam", "uat"])
def mixed(request, pairs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    sources = [pairs, write_sentences(folder / "words.jsonl", "{} paint")]
    keys = {"data.styles": "plain,painter", "data.weights": "1,6", "decoding.style": "painter"}
    keys |= {"train.validate_every": 200, "teacher.mode": "none"}
    return request.param, limner.train(f"{request.param}-smoke", sources, folder / "run", overrides=keys)


def captions_of(model):
    pictures = [Image.new("RGB", (8, 8), colour) for colour in COLOURS]
    return [caption.text for caption in limner.load(model).caption_many(pictures)]


def test_a_style_learned_from_captions_alone_describes_real_pictures(mixed):
    assert captions_of(mixed[1]) == [f"{colour} paint" for colour in COLOURS]
    assert open_model(mixed[1]).config.training["data"][1]["format"] == "captions alone"


def test_the_signature_of_an_evaluation_names_the_style(mixed, pairs):
    found = limner.evaluate(pairs, mixed[1], metrics="cider", options=limner.CaptionOptions(style="plain"))
    assert found.scores["signature"].endswith("|style:plain")


def test_with_no_media_at_all_the_initial_models_map_is_used(tmp_path, mixed):
    architecture, initial = mixed
    sentences = tmp_path / "words.txt"
    sentences.write_text("\n".join(["Caption", *(f"{colour} ink" for colour in COLOURS)]))
    keys = {"train.learning_rate": 5e-3, "train.max_steps": 100, "train.validate_every": 100}
    result = limner.train(
        f"{architecture}-finetune", sentences, tmp_path / "run", init=initial, overrides=keys
    )
    assert captions_of(result) == [f"{colour} ink" for colour in COLOURS]


def test_the_items_taken_from_each_source_can_be_bounded(tmp_path, pairs):
    sources = [pairs, write_sentences(tmp_path / "words.jsonl", "{} paint")]
    keys = {"data.train_items": 3, "train.max_steps": 1}
    result = limner.train("mfeam-smoke", sources, tmp_path / "run", overrides=keys)
    assert [each["train"] for each in open_model(result).config.training["data"]] == [3, 3]


def test_what_cannot_work_is_explained_and_lost_media_is_not_taken_for_none(tmp_path):
    sentences, run = write_sentences(tmp_path / "words.jsonl", "{}"), tmp_path / "run"
    with pytest.raises(UsageError, match=r"model\.features = pooled"):
        limner.train("mfeam-smoke", sentences, run, overrides={"model.features": "grid"})
    with pytest.raises(DataError, match="add a source with media"):
        limner.train("mfeam-smoke", sentences, run)
    (tmp_path / "lost.csv").write_text("image,caption,split\na.jpg,a dog,train\n")
    with pytest.raises(DataError, match=r"no media was found for a\.jpg"):
        limner.train("mfeam-smoke", tmp_path / "lost.csv", run)


def test_the_map_predicts_unseen_features_and_its_noise_is_as_large_as_its_errors():
    random = np.random.default_rng(0)
    texts, truth = random.normal(size=(1200, 16)), random.normal(size=(16, 24))
    texts /= np.linalg.norm(texts, axis=1, keepdims=True)
    clips = (
        20
        + (texts @ truth + random.normal(0, 0.4, (1200, 24)))[:, None]
        + random.normal(0, 0.2, (1200, 8, 24))
    )
    clips /= np.linalg.norm(clips, axis=-1, keepdims=True)
    bridge = TextBridge(
        fit_bridge(texts[:600], [{"mean": clip} for clip in clips[:600]], "video"), ["mean"], 8
    )
    torch.manual_seed(0)
    plain, noisy = (bridge(torch.tensor(texts[600:]).float(), noise)["mean"].numpy() for noise in (0, 1))
    errors = clips[600:] - plain
    assert errors.std() < 0.5 * clips[600:].std(axis=0).mean()
    assert (noisy - plain).std() == pytest.approx(errors.std(), rel=0.1)
    assert noisy.std(axis=1).mean() == pytest.approx(clips.std(axis=1).mean(), rel=0.15)
