import math

import pytest
import torch
import transformers

from builders import random_features, random_tokens, tiny_uat
from limner.config import BackboneConfig, FeatureWidths, Preprocessing
from limner.networks.backbones import VitBackbone
from limner.networks.uat import FeatureGate


def parameters_of(network):
    """Count all but the step embeddings, which are one vector a step."""
    return sum(each.numel() for name, each in network.named_parameters() if not name.startswith("steps."))


def test_the_gate_equals_equations_6_to_8_by_hand():
    gate = FeatureGate(2)
    with torch.no_grad():
        gate.weigh.weight.copy_(torch.tensor([[math.log(3), 0, 0, 0], [0, 0, 0, -math.log(2) / 3]]))
    # G = sigmoid([ln 3, -ln 4]) = [3/4, 1/5], so F = [3/4 * 1 + 1/4 * 5, 1/5 * 2 + 4/5 * 6].
    torch.testing.assert_close(
        gate(torch.tensor([1.0, 2.0]), torch.tensor([5.0, 6.0])), torch.tensor([2.0, 5.2])
    )


def test_the_parameter_count_depends_on_depth_only_when_layers_are_unshared():
    assert parameters_of(tiny_uat(layers=2)) == parameters_of(tiny_uat(layers=6))
    assert parameters_of(tiny_uat(layers=2, shared_layers=False)) > parameters_of(tiny_uat(layers=2))


@pytest.mark.parametrize("shared_layers", [True, False])
def test_reversing_the_frames_changes_the_output(shared_layers):
    network, tokens = tiny_uat(shared_layers=shared_layers).double(), random_tokens(2)
    features = {name: values.double() for name, values in random_features(network, 2).items()}
    backwards = {name: values.flip(1) for name, values in features.items()}
    other = {name: values.double() for name, values in random_features(network, 2, seed=1).items()}
    logits = network(features, tokens)
    by_order, by_video = ((logits - network(each, tokens)).std() for each in (backwards, other))
    assert by_order > by_video / 50  # Without positions, only rounding would differ.


def sensitivity(**changes):
    """How far another video moves the logits of an untrained network, at the compact recipe's size."""
    network, tokens = tiny_uat(width=256, feed_forward=1024, heads=4, layers=4, **changes), random_tokens(16)
    one, other = (network(random_features(network, 16, seed), tokens) for seed in (0, 1))
    return (one - other).std()


def test_shared_layers_leave_the_logits_as_sensitive_to_the_video_as_a_plain_stack():
    base = sensitivity(gate=False, shared_layers=False, channel_attention=False)
    assert sensitivity(gate=False) > 0.7 * base
    assert sensitivity(gate=False, step_encoding="sinusoids") < 0.3 * base


@pytest.mark.parametrize("part", ["encoder", "decoder"])
def test_a_shared_layer_is_told_each_step(part):
    network = tiny_uat()
    network(random_features(network, 2), random_tokens(2)).square().sum().backward()
    gradients = network.steps[part].grad
    assert gradients.abs().sum(dim=1).min() > 0
    assert len(gradients.unique(dim=0)) == network.config.layers


@pytest.mark.parametrize(("channel_attention", "channels"), [(True, 3), (False, 1)])
def test_words_read_every_encoder_step_or_the_last(channel_attention, channels):
    network = tiny_uat(channel_attention=channel_attention)
    [(keys, _)] = network.encode(random_features(network, 2))
    assert keys.shape == (2, channels, 2, 5, 8)  # items, channels, heads, frames, head width


@pytest.mark.parametrize("residual", [False, True])
def test_the_decoder_layer_equals_equations_10_to_15_spelled_out(residual):
    layer, generator = tiny_uat(channel_residual=residual).decoder[0], torch.Generator().manual_seed(0)
    encoded, words = torch.randn(5, 3, 16, generator=generator), torch.randn(4, 16, generator=generator)

    def attend(attention, queries, source):
        return attention(queries, attention.project(source))

    channels = torch.stack([layer.channel_self_attention(frame) for frame in encoded])
    previous, _ = layer.self_attention(words, None)
    queries = layer.word_norm(previous)
    seen = [attend(layer.cross_attention, queries, layer.frame_norm(channels[:, each])) for each in range(3)]
    results = layer.channel_norm(torch.stack(seen, dim=1))
    mixed = torch.cat([attend(layer.channel_attention, queries[[word]], results[word]) for word in range(4)])
    if residual:
        mixed = mixed + sum(seen) / 3

    output, _ = layer(words[None], layer.project_memory(encoded[None]), None)
    torch.testing.assert_close(output[0], layer.feed_forward(previous + mixed))


def test_end_to_end_gradients_reach_the_backbone():
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    tower = transformers.ViTModel(transformers.ViTConfig(image_size=32, **sizes), add_pooling_layer=False)
    backbone = VitBackbone(
        tower, BackboneConfig(name="vit", revision="1", preprocessing=Preprocessing(size=32))
    )
    network = tiny_uat(widths=FeatureWidths(pooled=16, patch=16))
    features = backbone(torch.randint(256, (10, 32, 32, 3), dtype=torch.uint8))
    clips = {name: values.unflatten(0, (2, 5)) for name, values in features.items()}
    network(clips, random_tokens(2)).square().sum().backward()
    assert tower.embeddings.patch_embeddings.projection.weight.grad.abs().sum() > 0
