"""A network learns to copy concepts, and its copies become words."""

import shutil

import numpy as np
import pytest
import torch

import limner
from builders import trained_weights, without_pytorch
from limner import CaptionOptions, UsageError
from limner.config import END, START
from limner.encoder.checkpoints import SIGLIP_2
from limner.english.concepts import all_concepts
from limner.english.wording import WordRules
from limner.english.words import Role
from limner.environment import Engine
from limner.loading.models import concept_index
from limner.store.model_folder import open_model
from limner.training.copying import CopyTrainer
from limner.training.recipes import load_recipe
from limner.training.word_probe import find_roles
from limner.writers.copying import copy_token, spell
from limner.writers.network import steer

MODEL = open_model("mfeam")
TOKENIZER = MODEL.tokenizer
KEYS = {"model.concepts": 4, "data.swaps": 0.5}


def tokens_of(text):
    """Encode a caption in which "#" copies the first concept, and "#s" its plural."""
    copies = {"#": [copy_token(TOKENIZER, 0, False)], "#s": [copy_token(TOKENIZER, 0, True)]}
    return [token for word in text.split() for token in copies.get(word) or TOKENIZER.encode([word])[0]]


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("a # on a table", "accordion", "an accordion on a table"),
        ("an # on a table", "ukulele", "a ukulele on a table"),
        ("an old #", "teapot", "an old teapot"),
        ("two #s", "wolf", "two wolves"),
        ("a white # on a plate", "rice", "white rice on a plate"),
        ("a # bowl", "rice", "a rice bowl"),
        ("a man holding #", "scissors", "a man holding scissors"),
        ("a few #s", "German shepherd", "a few German shepherds"),
    ],
)
def test_a_copy_gets_its_article_and_its_number(text, name, expected):
    assert spell(TOKENIZER, tokens_of(text), [all_concepts()[name]]) == expected


@pytest.mark.parametrize(("banned", "is_allowed"), [("german", False), ("shepherd", False), ("dog", True)])
def test_a_ban_reaches_every_word_of_a_copied_name(banned, is_allowed):
    offered = [[all_concepts()["German shepherd"]]]
    steering = steer(TOKENIZER, MODEL.config.decoding, WordRules([banned]), offered=offered)
    assert steering.allows(0, tokens_of("a #")) == is_allowed


def taught(subject, caption, start=START, rows=1, swaps=0.0):
    """Return the captions taught for a picture that is just like a concept, and how often each copies."""
    index = concept_index(SIGLIP_2.config, Engine("cpu").resolved())
    trainer = CopyTrainer(load_recipe("mfeam-shipped", {"data.swaps": swaps}), TOKENIZER, index)
    pooled = torch.from_numpy(index.distinction(all_concepts()[subject])).expand(rows, 1, -1)
    torch.manual_seed(0)
    features, sequences = trainer.teach({"pooled": pooled}, [[start, *tokens_of(caption), END]] * rows)
    offered = trainer.offer({"pooled": features["pooled"]})[1]
    copies = [sum(token >= len(TOKENIZER) for token in each) for each in sequences]
    return [spell(TOKENIZER, *each) for each in zip(sequences, offered, strict=True)], copies


def test_a_name_on_offer_is_copied_unless_a_style_has_its_own_token_for_it():
    assert taught("zebra", "two zebras in a field") == (["two zebras in a field"], [1])
    assert taught("zebra", "two zebras in a field", TOKENIZER.styles["coco"]) == (
        ["two zebras in a field"],
        [0],
    )


def test_swaps_teach_narrower_names_and_other_subjects_in_the_default_style_only():
    texts, copies = taught("beagle", "a dog on a sofa", rows=40, swaps=0.5)
    assert set(copies) == {1}
    assert all(text.endswith(" on a sofa") for text in texts)
    assert 10 < texts.count("a beagle on a sofa") < 38
    styled, _ = taught("beagle", "a dog on a sofa", TOKENIZER.styles["coco"], rows=10, swaps=0.5)
    assert set(styled) == {"a dog on a sofa"}


def test_a_users_model_with_concepts_learns_its_captions_in_both_runtimes(images, tmp_path):
    folder, captions = images
    model = limner.train(
        "mfeam-smoke",
        folder,
        tmp_path,
        overrides=KEYS | {"train.max_steps": 400, "train.validate_every": 400},
    )
    with without_pytorch():
        found = list(limner.load(model, precision="fp32").caption_many(list(captions)))
    assert [each.text for each in found] == list(captions.values())
    assert {(each.support, each.form) for each in found} == {(None, None)}
    in_torch = limner.load(model, runtime="torch").caption_many(list(captions))
    assert [each.confidence for each in in_torch] == pytest.approx(
        [each.confidence for each in found], abs=1e-3
    )
    with pytest.raises(UsageError, match="has no check"):
        limner.load(model).caption(next(iter(captions)), CaptionOptions(check=True))


def test_a_run_with_styles_and_a_check_repeats_exactly_and_gives_support(images, tmp_path):
    (words := tmp_path / "words.txt").write_text("caption\n" + "".join(f"a red box {n}\n" for n in range(9)))
    keys = KEYS | {"decoding.check": True, "decoding.sentences": True, "text.normalize": True}
    keys |= {
        "data.styles": "a,b",
        "data.score_in_style": True,
        "train.max_steps": 6,
        "self_critical.max_steps": 2,
    }
    runs = [limner.train("mfeam-smoke", [images[0], words], tmp_path / name, overrides=keys) for name in "xy"]
    torch.testing.assert_close(*(trained_weights(each.model.parent) for each in runs), rtol=0, atol=0)
    caption = limner.load(runs[0]).caption(next(iter(images[1])))
    assert 0 < caption.support < 1
    assert caption.form


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"data.swaps": 0.5}, "need model.concepts"),
        ({"model.concepts": 4, "model.features": "grid"}, "features = pooled"),
        ({"model.concepts": 4, "decoding.check": True}, "English sentences"),
        ({"data.score_in_style": True}, "needs data.styles"),
    ],
)
def test_keys_that_lack_what_they_need_are_refused(keys, message):
    with pytest.raises(UsageError, match=message):
        load_recipe("mfeam-smoke", keys)


def test_roles_are_told_from_neighbours():
    sentences = ["a dog running on a beach", "a red dog in a red shirt", "a dog is running to a red ball"]
    words = ["dog", "shirt", "red", "running"]
    roles = find_roles(words, [each.split() for each in sentences])
    assert np.array_equal(roles, [Role.NOUN, Role.NOUN, Role.MODIFIER, Role.OTHER])


def test_a_checked_video_model_speaks_of_sound_only_in_a_style(clips, tmp_path):
    data = shutil.copytree(clips[0], tmp_path / "data")
    heard = "someone talks about it\n" * 4 + "someone sings\n" * 2
    for path, seen in clips[1].items():
        (data / "train" / path.name).with_suffix(".caption").write_text(heard + seen)
    (words := tmp_path / "words.txt").write_text("caption\n" + "".join(f"red turns {n}\n" for n in range(9)))
    keys = KEYS | {"decoding.check": True, "decoding.sentences": True, "text.normalize": True}
    keys |= {"data.styles": "a,b", "data.weights": "1,0.1", "train.max_steps": 100}
    model = limner.train("uat-smoke", [data, words], tmp_path / "run", overrides=keys)
    clip = next(iter(clips[1]))
    with without_pytorch():
        captioner = limner.load(model, precision="fp32")
        assert captioner.caption(clip, style="a").text == "Someone talks about it."
        plain = captioner.caption(clip, check=False, count=5)
    assert "turns into" in plain.text
    assert not any("talks" in each.text or "sings" in each.text for each in plain.alternatives)
    assert 0 < plain.support < 1
    assert limner.load(model).explain(clip).words[0].frames.shape == (4,)
