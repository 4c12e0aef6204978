import json
import math
import sys

import pytest

import limner
from limner import DataError, UsageError
from limner.metrics import CiderD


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


def test_a_reusable_cider_scores_a_candidate_the_same_in_any_company():
    cider = CiderD([["a dog runs", "a puppy runs fast"], ["a cat sleeps"], ["two birds sing"]])
    candidates, items = ["a dog runs fast", "a yak yak sleeps", "", "zebra", "a dog"], [0, 1, 1, 2, 0]
    together = cider(candidates, items)
    assert together.tolist() == pytest.approx(
        [cider([text], [item])[0] for text, item in zip(candidates, items, strict=True)]
    )
    assert (together > 0).tolist() == [True, True, False, False, True]
    with pytest.raises(ValueError, match="from 0 to 2"):
        cider(["a dog"], [3])


def test_meteor_by_hand():
    # "dogs" matches by stem (0.6) and "sofa" by synonym (0.8): 4 words in 2 chunks.
    # "the" weighs 0.25, and the other words 0.75.
    scores = limner.score({"1": "dogs the red sofa"}, {"1": ["dog the xyzzy red couch"]}, "meteor")
    matched = 0.6 * 0.75 + 0.25 + 0.75 + 0.8 * 0.75
    precision, recall = matched / 2.5, matched / 3.25
    mean = precision * recall / (0.85 * precision + 0.15 * recall)
    assert scores["meteor"] == pytest.approx(100 * mean * (1 - 0.6 * (2 / 4) ** 0.2))


def test_without_its_extra_meteor_is_left_out_and_says_how_to_get_it(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "pycocoevalcap", None)
    assert "meteor" not in limner.score({"1": "a"}, {"1": ["a"]})
    assert "[meteor]" in caplog.text
    with pytest.raises(UsageError, match=r"\[meteor\]"):
        limner.score({"1": "a"}, {"1": ["a"]}, "meteor")


@pytest.mark.parametrize("separator", ["\n", "\t", "\r\n", "\u2028", "\x0c", "\x85"])
def test_a_line_break_or_a_tab_is_a_space(separator):
    results, references = (
        {"1": "a dog ||| runs", "2": "a cat"},
        {"1": ["a dog runs", "a ||| b"], "2": ["one cat"]},
    )
    odd = {key: [text.replace(" ", separator) for text in texts] for key, texts in references.items()}
    found = limner.score({key: text.replace(" ", separator) for key, text in results.items()}, odd)
    assert found.per_item() == limner.score(results, references).per_item()
    assert found.per_item()["2"]["rouge_l"] == pytest.approx(50)


def test_empty_captions_score_zero():
    scores = limner.score({"1": "", "2": "..."}, {"1": ["a dog"], "2": ["a cat"]})
    assert [scores[name] for name in ("bleu_1", "meteor", "rouge_l", "cider")] == [0, 0, 0, 0]


def test_the_signature_follows_the_references_and_not_the_results():
    def signature(result, references):
        return limner.score({"1": result}, {"1": references}, "bleu")["signature"]

    assert signature("a", ["x", "y"]) == signature("b", ["y", "x"]) != signature("a", ["x", "z"])
    assert "|metrics:bleu|items:1|tokens:ptb|references:2|" in signature("a", ["x", "y"])


def test_diagnostics():
    results = {"1": "A dog with a.", "2": "a cat", "3": "A cat!", "4": ""}
    assert limner.score(results, dict.fromkeys(results, ("x",)), "bleu").diagnostics() == {
        "mean_words": 2,
        "distinct_words": 4,
        "distinct_captions": 0.75,
        "function_word_endings": 0.25,
    }


def test_wrong_calls():
    with pytest.raises(DataError, match="more than one entry for 1"):
        limner.score({1: "a", "1": "b"}, {"1": ["a"]})
    with pytest.raises(DataError, match="must be one string"):
        limner.score({"1": None}, {"1": ["a"]})
    with pytest.raises(DataError, match="no references for 2"):
        limner.score({"2": "a"}, {"1": ["a"]})
    with pytest.raises(DataError, match="no results"):
        limner.score({}, {"1": ["a"]})
    with pytest.raises(UsageError, match="blue"):
        limner.score({"1": "a"}, {"1": ["a"]}, ["blue"])


@pytest.mark.parametrize("case", ["small", "large"])
def test_the_official_scores(data, case):
    expected = json.loads((data / "scoring/expected.json").read_text())[case]
    scores = limner.score_file(
        data / f"scoring/{case}_results.json", data / f"scoring/{case}_references.json"
    )
    for name in expected.keys() - {"spice"}:
        assert scores[name] == pytest.approx(expected[name], abs=1e-5)
