"""A tuned backbone opens under any version of transformers, whichever one stored it."""

import pytest
import torch
import transformers

from limner.config import BackboneConfig, Preprocessing
from limner.networks.backbones import SiglipBackbone, VitBackbone
from limner.networks.weight_names import load_stored, to_store

SIZES = {
    "hidden_size": 8,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 8,
    "image_size": 32,
}
CONFIG = BackboneConfig(name="any", revision="1", preprocessing=Preprocessing(size=32))


def vit():
    return VitBackbone(
        transformers.ViTModel(transformers.ViTConfig(**SIZES), add_pooling_layer=False), CONFIG
    )


def siglip():
    return SiglipBackbone(transformers.SiglipVisionModel(transformers.SiglipVisionConfig(**SIZES)), CONFIG)


def as_in_late_transformers(name):
    for old, new in {
        "encoder.layer.": "layers.",
        "attention.attention.query": "attention.q_proj",
        "attention.attention.key": "attention.k_proj",
        "attention.attention.value": "attention.v_proj",
        "attention.output.dense": "attention.o_proj",
        "intermediate.dense": "mlp.fc1",
        "output.dense": "mlp.fc2",
    }.items():
        name = name.replace(old, new)
    return name


def test_the_names_are_those_of_the_published_checkpoints():
    assert "tower.encoder.layer.1.attention.attention.query.weight" in to_store(vit())
    assert "tower.encoder.layers.1.self_attn.q_proj.weight" in to_store(siglip())


@pytest.mark.parametrize(
    ("build", "rename"),
    [
        (vit, str),
        (vit, as_in_late_transformers),
        (siglip, str),
        (siglip, lambda name: name.replace("tower.", "tower.vision_model.")),
    ],
)
def test_each_known_naming_loads(build, rename):
    tuned, fresh = build(), build()
    for weight in tuned.parameters():
        torch.nn.init.normal_(weight)
    load_stored(fresh, {rename(name): values for name, values in to_store(tuned).items()})
    torch.testing.assert_close(fresh.state_dict(), tuned.state_dict())
