import math

import numpy as np
import pytest

import limner
from limner import DataError


def system(right):
    """ROUGE-L is 100 for the items that are right and 0 for the others."""
    results = {str(key): "yes" if each else "no" for key, each in enumerate(right)}
    return limner.score(results, dict.fromkeys(results, ("yes",)), "rouge_l")


def test_an_interval_is_seeded_and_as_wide_as_theory_says():
    scores = system([True] * 120 + [False] * 280)
    margin = 100 * 1.96 * math.sqrt(0.3 * 0.7 / 400)
    assert scores.intervals(samples=4000)["rouge_l"] == pytest.approx((30 - margin, 30 + margin), abs=0.4)
    assert scores.intervals(50, seed=1) == scores.intervals(50, seed=1) != scores.intervals(50, seed=2)


def test_a_resample_of_a_corpus_metric_is_that_metric_on_the_resampled_corpus():
    results = ["a dog runs", "a cat", "two birds sit on a wire", "a man rides a horse"]
    references = [["a dog runs fast"], ["a small cat sleeps"], ["birds on a wire"], ["a man on a horse"]]
    scores = limner.score(dict(enumerate(results)), dict(enumerate(references)), "bleu,meteor")
    drawn = dict(enumerate(np.random.default_rng(3).integers(4, size=4)))
    direct = limner.score(
        {k: results[i] for k, i in drawn.items()}, {k: references[i] for k, i in drawn.items()}
    )
    for name in ("bleu_2", "meteor"):
        assert scores.intervals(samples=1, seed=3)[name][0] == pytest.approx(direct[name])
        assert direct[name] != pytest.approx(scores[name])


def test_the_paired_test_equals_the_exact_sign_test():
    ours, theirs = [True] * 8 + [False] * 2 + [True] * 40, [False] * 8 + [True] * 2 + [True] * 40
    outcome = system(ours).compare(system(theirs), samples=20_000)["rouge_l"]
    assert (outcome.baseline, outcome.difference) == pytest.approx((84, 12))
    assert outcome.p_value == pytest.approx(2 * (1 + 10 + 45) / 2**10, abs=0.01)


def test_items_are_paired_by_id_and_a_system_does_not_differ_from_itself():
    scores = system([True] * 10 + [False] * 10)
    backwards = limner.score(scores.captions, dict.fromkeys(reversed(scores.captions), ("yes",)), "rouge_l")
    outcome = scores.compare(backwards)["rouge_l"]
    assert (outcome.difference, outcome.interval, outcome.p_value) == (0, (0, 0), 1)


def test_a_paired_test_needs_the_same_items():
    with pytest.raises(DataError, match="only one system has 2"):
        system([True] * 3).compare(system([True] * 2))
