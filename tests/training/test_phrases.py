"""A user's own model learns phrases, the grid beside the pooled embedding, and a default style of its own."""

import json

import pytest

import limner
from builders import without_pytorch
from limner import CaptionOptions, UsageError
from limner.encoder.images import unit_length
from limner.store.model_folder import open_model
from limner.training.recipes import load_recipe

KEYS = {"model.features": "both", "model.grid_dropout": 0.2, "model.concepts": 4, "text.phrases": True}
KEYS |= {"text.normalize": True, "text.american": True, "decoding.sentences": True, "decoding.check": True}
KEYS |= {"data.styles": "none,full,other", "decoding.draft_styles": "other", "decoding.long_style": "full"}
KEYS |= {"data.weights": "1,1,0.3", "data.score_in_style": True, "self_critical.weights": "0,0,1"}
KEYS |= {"train.max_steps": 250, "train.validate_every": 250, "self_critical.max_steps": 1}


@pytest.fixture(scope="module")
def model(images, tmp_path_factory):
    folder = tmp_path_factory.mktemp("phrases")
    for name, caption in {"plain": "A grey box | on a mat.", "full": "a box | by a door | at night"}.items():
        rows = [{"image": str(path), "caption": caption, "split": "train"} for path in images[1]]
        (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (folder / "words.txt").write_text("caption\n" + "".join(f"a red box {n}\n" for n in range(9)))
    sources = [folder / name for name in ("plain.jsonl", "full.jsonl", "words.txt")]
    return limner.train("mfeam-smoke", sources, folder / "run", overrides=KEYS).model


def test_each_style_learns_its_own_source_in_one_spelling_and_shows_no_bar(model, images):
    assert list(open_model(model).tokenizer.styles) == ["full", "other"]
    with without_pytorch():
        captioner, picture = limner.load(model, precision="fp32"), next(iter(images[1]))
        texts = [captioner.caption(picture, style=each, check=False).text for each in (None, "full")]
    assert texts == ["A gray box on a mat.", "A box by a door at night."]


def test_drafts_come_from_each_style_and_know_their_phrases(model, images):
    captioner = limner.load(model, precision="fp32")
    own = captioner.models.image
    [drafts] = own.writer.write(own.observe([captioner.embed(next(iter(images[1])))]), CaptionOptions())
    assert [each.text for each in drafts.found[0].parts if each.opens_phrase] == ["on"]
    assert {each.source for each in drafts.found} == {"default", "style"}


def test_with_meanings_words_that_read_alike_start_alike(tmp_path, images):
    rows = [
        {"image": str(path), "caption": "a box, box-box on a mat", "split": "train"} for path in images[1]
    ]
    (tmp_path / "boxes.jsonl").write_text("\n".join(map(json.dumps, rows)))
    keys = {"text.meanings": True, "train.max_steps": 1, "train.learning_rate": 1e-9}
    model = open_model(
        limner.train("mfeam-smoke", tmp_path / "boxes.jsonl", tmp_path / "run", overrides=keys)
    )
    box, _, inner_box, mat = model.tokenizer.encode(["box-box mat"])[0]
    table = unit_length(model.read_weights()["vocabulary.table"])
    assert box != inner_box
    assert table[box] @ table[inner_box] > 0.8 > table[box] @ table[mat]


def test_without_the_key_a_bar_is_text(images, tmp_path):
    rows = [{"image": str(path), "caption": "box | mat", "split": "train"} for path in images[1]]
    (tmp_path / "tags.jsonl").write_text("\n".join(map(json.dumps, rows)))
    keys = {"train.max_steps": 60}
    result = limner.train("mfeam-smoke", tmp_path / "tags.jsonl", tmp_path / "run", overrides=keys)
    assert limner.load(result, runtime="torch").caption(rows[0]["image"]).text == "box | mat"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"text.american": True}, "needs text.normalize"),
        ({"data.fast_share": 0.5, "backbone.frozen": False}, "needs a frozen backbone"),
    ],
)
def test_keys_that_lack_what_they_need_are_refused(keys, message):
    with pytest.raises(UsageError, match=message):
        load_recipe("mfeam-smoke", keys)


def test_a_style_for_drafts_must_be_one_that_is_learned(images, tmp_path):
    with pytest.raises(UsageError, match="draft_styles = coco is not among"):
        limner.train("mfeam-smoke", images[0], tmp_path, overrides={"decoding.draft_styles": "coco"})
