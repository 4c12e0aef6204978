import itertools
import math

import numpy as np
import pytest
import torch

from builders import NETWORKS, likeliest, random_features
from limner.config import END, PAD, START, Decoding
from limner.pytorch.inference import start_search
from limner.writers.search import Hypothesis, Steering, search

VOCABULARY = 6
WORDS = range(3, VOCABULARY)


@pytest.fixture(params=["mfeam student", "mfeam teacher", "uat"])
def network(request):
    network = NETWORKS[request.param](vocabulary=VOCABULARY).double()
    with torch.no_grad():  # at its start, a network ignores the picture and repeats its last word
        for name, parameter in network.named_parameters():
            parameter.mul_(4 if name.endswith(("output.weight", "query.weight")) else 1)
        network.vocabulary.table.mul_(0.6 / 4 / network.vocabulary.table.std())
        network.vocabulary.norm.weight.fill_(1)
        for each in network.inputs.values():
            each.scale.fill_(0.01)
    return network


def search_captions(network, features, decoding, **steering):
    found = search(start_search(network, features), decoding, Steering(**steering))
    return found if "count" in steering else [best for best, *_ in found]


def features_for(network, items):
    return {name: values.double() for name, values in random_features(network, items).items()}


def one_item(features, item):
    return {name: values[[item]] for name, values in features.items()}


@torch.no_grad()
def uncached_log_probabilities(network, features, words):
    return network(features, torch.tensor([[START, *words]]))[0].log_softmax(dim=-1)


@pytest.mark.parametrize("length_penalty", [0, 1])
def test_beam_1_equals_greedy(network, length_penalty):
    features = features_for(network, 8)
    found = search_captions(network, features, Decoding(beam=1, max_tokens=6, length_penalty=length_penalty))
    for item, hypothesis in enumerate(found):
        words = []
        while END not in words and len(words) < 7:
            scores = uncached_log_probabilities(network, one_item(features, item), words)[-1]
            scores[[PAD, START] if words else [PAD, START, END]] = -math.inf
            words.append(int(scores.argmax()))
        assert list(hypothesis.tokens) == (words if END in words else words[:6])
        scores = uncached_log_probabilities(network, one_item(features, item), words)
        expected = [float(scores[place, token]) for place, token in enumerate(hypothesis.tokens)]
        assert hypothesis.log_probabilities == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("length_penalty", [0, 1, 2])
def test_a_wide_beam_equals_exhaustive_search(network, length_penalty):
    features = features_for(network, 3)
    every = len(WORDS) ** 4 * (len(WORDS) + 1)  # At the last step, endings compete with further words.
    decoding = Decoding(beam=every, max_tokens=4, length_penalty=length_penalty)
    for item, found in enumerate(search_captions(network, features, decoding, count=3)):
        totals = {}
        for words in itertools.chain(*(itertools.product(WORDS, repeat=length) for length in range(1, 5))):
            scores = uncached_log_probabilities(network, one_item(features, item), words)
            totals[*words, END] = sum(float(scores[place, word]) for place, word in enumerate((*words, END)))
        best = sorted(
            totals, key=lambda tokens, totals=totals: -totals[tokens] / len(tokens) ** length_penalty
        )[:3]
        assert [each.tokens for each in found] == best
        assert [each.log_probability for each in found] == pytest.approx(
            [totals[each] for each in best], abs=1e-5
        )


def test_an_opening_is_continued_as_if_it_had_been_written(network):
    features = features_for(network, 1)
    [found] = search_captions(network, features, Decoding(beam=1, max_tokens=1), opening=(START, 4, 3))
    scores = uncached_log_probabilities(network, features, [4, 3])[-1]
    assert found.tokens[0] == END + int(scores[END:].argmax())


@pytest.mark.parametrize("samples", [False, True])
@pytest.mark.parametrize("allows", [None, lambda _, tokens: tokens.count(3) < 2])
def test_a_caption_does_not_depend_on_its_batch(network, samples, allows):
    features, decoding = features_for(network, 12), Decoding(beam=3, max_tokens=8, length_penalty=1)
    together = search_captions(
        network, features, decoding, allows=allows, seeds=range(12) if samples else None
    )
    alone = [
        search_captions(
            network, one_item(features, item), decoding, allows=allows, seeds=[item] if samples else None
        )[0]
        for item in range(12)
    ]
    assert len({each.tokens for each in together}) > 1
    assert [each.tokens for each in together] == [each.tokens for each in alone]
    assert [each.confidence for each in together] == pytest.approx([each.confidence for each in alone])


class FixedOdds:
    """Gives the same probabilities at every step."""

    def __init__(self, odds):
        self.distribution = np.array(
            [math.log(odds[each]) if each in odds else -math.inf for each in range(6)]
        )
        self.items, self.steps = 1, 0

    def advance(self, tokens, parents, count):
        self.steps += 1
        return likeliest(np.tile(self.distribution, (*tokens.shape, 1)), count)


def test_if_no_beam_ends_the_best_unfinished_one_is_returned():
    [[found]] = search(
        FixedOdds({3: 0.3, 4: 0.6, 5: 0.09, END: 0.01}), Decoding(beam=2, max_tokens=3), Steering()
    )
    assert found.tokens == (4, 4, 4)
    assert found.confidence == pytest.approx(0.6)


def test_a_caption_has_a_word_and_no_special_token_and_the_search_stops_early():
    stepper = FixedOdds({PAD: 0.3, START: 0.3, END: 0.25, 3: 0.1, 4: 0.05})
    [[found]] = search(stepper, Decoding(beam=2, max_tokens=30), Steering())
    assert found.tokens == (3, END)
    assert stepper.steps == 2


@pytest.mark.parametrize(("temperature", "share"), [(1, 0.75), (0.5, 0.9)])
def test_samples_follow_the_probabilities(temperature, share):
    steering = Steering(count=2000, seeds=[0], temperature=temperature)
    [found] = search(FixedOdds({3: 0.15, 4: 0.05, END: 0.8}), Decoding(max_tokens=20), steering)
    assert len(found) == 2000
    assert np.mean([each.tokens[0] == 3 for each in found]) == pytest.approx(share, abs=0.03)


def test_an_unlikely_ending_counts_when_asked_and_a_rule_that_allows_nothing_gives_nothing():
    odds, decoding = {3: 0.6, 4: 0.39, END: 0.01}, Decoding(beam=2, max_tokens=3)
    [[found]] = search(
        FixedOdds(odds), decoding, Steering(may_end_early=True, allows=lambda _, each: each != [3, END])
    )
    assert found.tokens == (4, END)
    assert search(FixedOdds(odds), decoding, Steering(allows=lambda *_: False)) == [[]]


def test_confidence_is_the_geometric_mean():
    assert Hypothesis((3, END), (math.log(0.9), math.log(0.4))).confidence == pytest.approx(0.6)
