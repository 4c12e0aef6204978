import math

import pytest
import torch

from builders import random_features, random_tokens, tiny_mfeam
from limner.networks.mfeam import self_enhance, sliding_window


def logits_of(network):
    return network(random_features(network, 2), random_tokens(2))


def test_self_enhancement_equals_equations_4_and_5_by_hand():
    weights = torch.tensor([[1.0, 0.0, 0.0], [0.5, 0.5, 0.0], [0.5, 0.3, 0.2]])
    # Over unmasked keys, alpha is 1 - 1 + 1, then 1 - 0.5 + 0.5, then 1 - 0.5 + 0.2.
    flat, peaked = 1.301399, 1.054813  # (e^1 + 1) * 0.35 and (e^0.7 + 1) * 0.35
    expected = [[flat, 0, 0], [flat / 2, flat / 2, 0], [0.5 * peaked, 0.3 * peaked, 0.2 * peaked]]
    enhanced = self_enhance(weights, torch.ones(3, 3, dtype=torch.bool).tril(), gamma=0.35)
    torch.testing.assert_close(enhanced, torch.tensor(expected))


def test_self_enhancement_gain_is_between_2_and_3_72_gamma():
    gains = self_enhance(torch.tensor([[1.0, 0.0], [0.5, 0.5]]), None, gamma=1).sum(dim=-1)
    assert gains.tolist() == pytest.approx([2, math.e + 1])


def test_sliding_window_equals_equations_6_and_7_by_hand():
    weights = torch.tensor([0.1, 0.2, 0.0, 0.0, 0.4, 0.1, 0.0, 0.2, 0.0])
    # The top left corner: 5 * 0.1, less itself twice (the replicated edges), 0.2 and 0.0.
    expected = torch.tensor([0.1, 0.3, -0.3, -0.5, 1.5, 0.0, -0.2, 0.4, -0.3])
    torch.testing.assert_close(sliding_window(weights, None, strength=1), expected)
    torch.testing.assert_close(sliding_window(weights, None, strength=0.5), (expected + weights) / 2)


def test_sliding_window_keeps_the_sum_and_treats_each_word_and_head_alone():
    weights = torch.randn(2, 3, 4, 16, generator=torch.Generator().manual_seed(0)).softmax(dim=-1)
    sharpened = sliding_window(weights, None, strength=1)
    torch.testing.assert_close(sharpened.sum(dim=-1), torch.ones(2, 3, 4))
    torch.testing.assert_close(sharpened[1, 2, 3], sliding_window(weights[1, 2, 3], None, strength=1))


def test_the_teacher_differs_from_the_student_only_in_its_two_modules():
    student = logits_of(tiny_mfeam())
    assert torch.equal(logits_of(tiny_mfeam(teacher=True, self_enhanced=False, sliding_window=0)), student)
    assert not torch.allclose(logits_of(tiny_mfeam(teacher=True, self_enhanced=False)), student)
    assert not torch.allclose(logits_of(tiny_mfeam(teacher=True, sliding_window=0)), student)


def test_an_enhanced_student_computes_what_the_teacher_does():
    assert torch.equal(logits_of(tiny_mfeam(enhance_student=True)), logits_of(tiny_mfeam(teacher=True)))


def watch_layers(network):
    inputs, outputs = [], []
    for layer in network.decoder_layers:
        layer.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0]))
        layer.register_forward_hook(lambda _, __, result: outputs.append(result[0]))
    return inputs, outputs


@pytest.mark.parametrize("guide", ["normalized", "change"])
def test_the_other_guides_of_the_relationship_layers(guide):
    network = tiny_mfeam(guide=guide)
    inputs, outputs = watch_layers(network)
    logits_of(network)
    for layer, words in enumerate([inputs[0], outputs[2]]):
        output = outputs[layer]
        normalized = (output - output.mean(-1, keepdim=True)) / output.std(-1, correction=0, keepdim=True)
        expected = normalized if guide == "normalized" else output - inputs[layer]
        assert torch.allclose(inputs[2 + layer], words + expected, atol=1e-3)


@pytest.mark.parametrize("grouped", [True, False])
def test_the_wiring_of_the_two_decoder_groups(grouped):
    network = tiny_mfeam(grouped=grouped)
    inputs, outputs = watch_layers(network)
    logits = logits_of(network)
    assert torch.equal(inputs[2], inputs[0] + outputs[0] if grouped else outputs[1])
    assert torch.equal(inputs[3], outputs[2] + outputs[1] if grouped else outputs[2])
    assert torch.equal(logits, network.vocabulary.logits(outputs[3]))


@pytest.mark.parametrize(
    ("changes", "count"), [({"pooled_features": 4}, 4), ({}, 9), ({"features": "grid"}, 16)]
)
def test_the_number_of_visual_features(changes, count):
    network = tiny_mfeam(**changes)
    keys, _ = network.encode(random_features(network, 2))[0]
    assert keys.shape[-2] == count
