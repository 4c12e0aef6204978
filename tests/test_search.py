import itertools
import math

import numpy as np
import pytest
import torch

from builders import NETWORKS, random_features
from limner.config import END, PAD, START, Decoding
from limner.runtimes.pytorch import search_captions
from limner.search import Hypothesis, beam_search

VOCABULARY = 6
WORDS = range(3, VOCABULARY)


@pytest.fixture(params=["mfeam student", "mfeam teacher", "uat"])
def network(request):
    network = NETWORKS[request.param](vocabulary=VOCABULARY).double()
    with torch.no_grad():  # at its start, a network ignores the picture and repeats its last word
        for name, parameter in network.named_parameters():
            parameter.mul_(4 if name.endswith(("output.weight", "query.weight")) else 1)
        network.vocabulary.table.mul_(0.6)
        for each in network.inputs.values():
            each.scale.fill_(0.01)
    return network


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


@pytest.mark.parametrize("length_penalty", [0, 1, 2])
def test_a_wide_beam_equals_exhaustive_search(network, length_penalty):
    features = features_for(network, 3)
    found = search_captions(
        network, features, Decoding(beam=120, max_tokens=4, length_penalty=length_penalty)
    )
    for item, hypothesis in enumerate(found):
        totals = {}
        for words in itertools.chain(*(itertools.product(WORDS, repeat=length) for length in range(1, 5))):
            scores = uncached_log_probabilities(network, one_item(features, item), words)
            totals[*words, END] = sum(float(scores[place, word]) for place, word in enumerate((*words, END)))
        best = max(totals, key=lambda tokens, totals=totals: totals[tokens] / len(tokens) ** length_penalty)
        assert hypothesis.tokens == best
        assert hypothesis.log_probability == pytest.approx(totals[best], abs=1e-5)


def test_a_caption_does_not_depend_on_its_batch(network):
    features, decoding = features_for(network, 12), Decoding(beam=3, max_tokens=8, length_penalty=1)
    together = search_captions(network, features, decoding)
    alone = [search_captions(network, one_item(features, item), decoding)[0] for item in range(12)]
    assert len({each.tokens for each in together}) > 1
    assert [each.tokens for each in together] == [each.tokens for each in alone]
    assert [each.confidence for each in together] == pytest.approx([each.confidence for each in alone])


class FixedOdds:
    """Gives the same probabilities at every step."""

    def __init__(self, odds):
        self.odds = dict(sorted(odds.items(), key=lambda pair: -pair[1]))
        self.steps = 0

    def advance(self, tokens, parents, count):
        self.steps += 1
        ids, odds = np.array(list(self.odds))[:count], np.log(list(self.odds.values()))[:count]
        return np.tile(odds, (*tokens.shape, 1)), np.tile(ids, (*tokens.shape, 1))


def test_if_no_beam_ends_the_best_unfinished_one_is_returned():
    [found] = beam_search(FixedOdds({3: 0.3, 4: 0.6, 5: 0.09, END: 0.01}), 1, Decoding(beam=2, max_tokens=3))
    assert found.tokens == (4, 4, 4)
    assert found.confidence == pytest.approx(0.6)


def test_a_caption_has_a_word_and_no_special_token_and_the_search_stops_early():
    stepper = FixedOdds({PAD: 0.3, START: 0.3, END: 0.25, 3: 0.1, 4: 0.05})
    [found] = beam_search(stepper, 1, Decoding(beam=2, max_tokens=30))
    assert found.tokens == (3, END)
    assert stepper.steps == 2


def test_confidence_is_the_geometric_mean():
    assert Hypothesis((3, END), math.log(0.9 * 0.4)).confidence == pytest.approx(0.6)
