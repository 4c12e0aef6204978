import json
import math

import pytest

import limner
from limner import DataError, UsageError
from limner.evaluation.results import score_file


def test_bleu_by_hand():
    # "the" is clipped to 2, so 3 of 4 words match, and 1 of 3 pairs. The closest reference has 5 words.
    scores = limner.score({1: "the the the cat"}, {"1": ["the cat on the mat", "a b c d e f g"]}, ["bleu"])
    assert scores.keys() == {"bleu_1", "bleu_2", "bleu_3", "bleu_4", "items", "signature"}
    assert scores["bleu_1"] == pytest.approx(100 * 3 / 4 * math.exp(1 - 5 / 4))
    assert scores["bleu_2"] == pytest.approx(100 * math.sqrt(3 / 4 * 1 / 3) * math.exp(1 - 5 / 4))


def test_rouge_l_by_hand():
    # The best precision, 3/4, and the best recall, 1, come from different references.
    scores = limner.score({"1": "w x y z"}, {"1": ["w k x k k z", "y"]}, "rouge_l")
    assert scores["rouge_l"] == pytest.approx(100 * 2.44 * 0.75 / (1 + 1.44 * 0.75))


def test_cider_by_hand():
    # "a" is in both items and weighs nothing. Item 1 matches fully in two orders of four; item 2 not at all.
    scores = limner.score({"1": "A dog.", "2": "a bird"}, {"1": ["a dog"], "2": ["a cat"]}, ["cider"])
    assert scores["cider"] == pytest.approx(100 * (10 * 2 / 4 + 0) / 2)


def test_cider_of_one_item_comes_with_a_warning(caplog):
    assert limner.score({"1": "a dog"}, {"1": ["a dog"]}, ["cider"])["cider"] == 0
    assert "corpus is too small" in caplog.text


def test_wrong_calls():
    with pytest.raises(DataError, match="no references for 2"):
        limner.score({"2": "a"}, {"1": ["a"]})
    with pytest.raises(DataError, match="no results"):
        limner.score({}, {"1": ["a"]})
    with pytest.raises(UsageError, match="blue"):
        limner.score({"1": "a"}, {"1": ["a"]}, ["blue"])


@pytest.mark.parametrize("case", ["small", "large"])
def test_the_official_scores(data, case):
    expected = json.loads((data / "scoring/expected.json").read_text())[case]
    scores = score_file(data / f"scoring/{case}_results.json", data / f"scoring/{case}_references.json")
    for name in ("bleu_1", "bleu_4", "rouge_l", "cider"):
        assert scores[name] == pytest.approx(expected[name], abs=0.02)
