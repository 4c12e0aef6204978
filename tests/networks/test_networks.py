"""Properties that every captioning network must have."""

import pytest
import torch

from builders import NETWORKS, VOCABULARY, random_features, random_tokens


@pytest.fixture(params=NETWORKS)
def network(request):
    return NETWORKS[request.param]()


@pytest.mark.parametrize("position", range(1, 6))
def test_a_word_never_changes_the_logits_before_it(network, position):
    features, tokens = random_features(network, 2), random_tokens(2)
    changed = tokens.clone()
    changed[:, position] = (tokens[:, position] + 1) % VOCABULARY
    before, after = network(features, tokens), network(features, changed)
    assert torch.equal(before[:, :position], after[:, :position])
    assert not torch.allclose(before[:, position], after[:, position])


@pytest.mark.parametrize("chunk", [1, 2])
def test_cached_decoding_equals_uncached(network, chunk):
    features, tokens = random_features(network, 3), random_tokens(3)
    memory, cache, steps = network.encode(features), None, []
    for part in tokens.split(chunk, dim=1):
        logits, cache = network.decode(part, memory, cache)
        steps.append(logits)
    torch.testing.assert_close(torch.cat(steps, dim=1), network(features, tokens))


def test_sequences_that_share_an_item_score_as_they_do_alone(network):
    features, tokens = random_features(network, 2), random_tokens(6)
    repeated = {name: values.repeat_interleave(3, dim=0) for name, values in features.items()}
    torch.testing.assert_close(network(features, tokens), network(repeated, tokens))


def test_every_parameter_takes_part(network):
    network(random_features(network, 2), random_tokens(2)).square().sum().backward()
    assert [
        name for name, each in network.named_parameters() if each.grad is None or not each.grad.any()
    ] == []


def test_standardised_features_are_centred_with_unit_spread(network):
    name = network.config.inputs[0]
    sample = 50 + 7 * random_features(network, 40)[name]
    network.inputs[name].calibrate(sample)
    standard = network.inputs[name](sample).flatten(0, -2)
    assert standard.mean(dim=0).abs().max() < 1e-4
    assert standard.square().mean().item() == pytest.approx(1, abs=1e-3)
