"""Scoring captions in scripts for which the official tokeniser was not made."""

import unicodedata

import pytest

import limner
from builders import paint
from limner import DataError

REFERENCES = {1: ["一只黑狗在河边奔跑。"], 2: ["แมวนอนบนโซฟา"], 3: ["白い猫がソファで寝ている。"]}


def bleu(results, references, **options):
    return limner.score(results, references, "bleu", **options)["bleu_1"]


def test_unspaced_scripts_are_divided_on_request_and_warned_of_otherwise(caplog):
    near = {1: "一只黑狗在河边散步。", 2: "แมวนอนบนโซฟา", 3: "白い猫がソファで寝ている"}
    assert bleu(near, REFERENCES, tokenizer="unicode") == pytest.approx(100 * 31 / 33)
    assert bleu(dict.fromkeys(REFERENCES, "完全无关。"), REFERENCES, tokenizer="unicode") == pytest.approx(
        0, abs=1e-6
    )
    assert not caplog.text
    bleu(near, REFERENCES)
    assert "--tokenizer unicode" in caplog.text


def test_every_spelling_of_a_letter_is_one(caplog):
    results, references = {1: unicodedata.normalize("NFD", "Ein Bär, \uff12 Kühe")}, {1: ["ein bär 2 kühe"]}
    assert bleu(results, references, tokenizer="unicode") == pytest.approx(100)
    assert bleu(results, references) < 100
    assert "--tokenizer unicode" in caplog.text


def test_the_signature_names_the_tokens():
    assert "tokens:unicode" in limner.score({1: "a"}, {1: ["a"]}, "bleu", tokenizer="unicode")["signature"]


def test_training_validates_on_characters_where_it_must(tmp_path):
    subjects = {"red": "红花", "blue": "蓝海", "black": "黑夜", "yellow": "黄土", "lime": "绿草"}
    for split, ending in [("train", "很好看"), ("val", "在这里")]:
        for colour, subject in subjects.items():
            paint({tmp_path / split / f"{colour}.png": colour})
            (tmp_path / split / f"{colour}.txt").write_text(subject + ending, encoding="utf-8")
    assert limner.train("mfeam-smoke", tmp_path, tmp_path / "run").cider > 100


@pytest.mark.parametrize("reference", ["a dog and ", "the dogs "])
def test_meteor_refuses_a_caption_that_would_take_minutes(reference):
    with pytest.raises(DataError, match="LIMNER_MAX_METEOR_MATCHES"):
        limner.score({1: "a dog " * 800}, {1: [reference * 500]}, "meteor")
    assert limner.score({1: "a dog " * 40}, {1: [reference * 40]}, "meteor")["meteor"] > 0
