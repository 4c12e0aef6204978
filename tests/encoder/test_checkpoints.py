"""The real towers of both SigLIPs, filled into the shipped graphs, against transformers."""

import numpy as np
import pytest
import torch
import transformers

import limner
from builders import EXAMPLES, without_pytorch
from limner.encoder.checkpoints import CHECKPOINTS, SIGLIP, SIGLIP_2
from limner.encoder.images import Frames, unit_length
from limner.environment import Engine
from limner.loading.models import image_encoder, text_encoder
from limner.media.images import fit_frames
from limner.media.reader import read_media

PICTURES = [read_media(EXAMPLES / name).frames[0] for name in ("photo.jpg", "clip.mp4")]
TEXTS = [
    "A Tabby CAT's face, close-up.",
    "Ein MÄDCHEN läuft über die Straße",
    "Собака бежит ПО снегу",
    "青い空と海。",
    "salt and/or <b>pepper</b>",
    "A bus on a street. " * 30,
]


@pytest.fixture(scope="module", params=CHECKPOINTS.values(), ids=list(CHECKPOINTS))
def reference(request):
    """A checkpoint's config, and transformers' own vectors of the pictures and of the texts."""
    config = request.param.config
    source = {"pretrained_model_name_or_path": config.name, "revision": config.revision}
    pixels = transformers.SiglipImageProcessorPil.from_pretrained(**source)(PICTURES, return_tensors="pt")
    tokens = transformers.AutoTokenizer.from_pretrained(**source)(
        [text.lower() for text in TEXTS],
        padding="max_length",
        max_length=64,
        truncation=True,
        return_tensors="pt",
    )
    with torch.no_grad():
        output = transformers.SiglipModel.from_pretrained(**source)(tokens.input_ids, pixels.pixel_values)
    return config, output.image_embeds.numpy(), output.text_embeds.numpy()


def embed(config, engine, pictures=PICTURES):
    clips = [Frames(fit_frames([each], config.preprocessing), "image") for each in pictures]
    return np.stack([each.vector for each in image_encoder(config, engine).embed(clips)])


@pytest.mark.parametrize(("precision", "least"), [("fp32", 0.9999), ("int8", 0.98)])
def test_both_towers_agree_with_transformers_without_pytorch(reference, precision, least):
    config, pictures, texts = reference
    engine = Engine("cpu", "onnx", precision)
    with without_pytorch():
        assert (embed(config, engine) * pictures).sum(axis=1).min() > least
        assert (text_encoder(config, engine).directions(TEXTS) * texts).sum(axis=1).min() > least


def test_the_torch_runtime_tokenises_alike(reference):
    config, _, texts = reference
    ours = unit_length(np.stack(list(text_encoder(config, Engine("cpu", "torch", "fp32")).embed(TEXTS))))
    assert (ours * texts).sum(axis=1).min() > 0.9999


def test_an_int8_embedding_is_the_same_in_any_batch():
    engine = Engine("cpu", "onnx", "int8")
    np.testing.assert_array_equal(
        embed(SIGLIP.config, engine)[1:], embed(SIGLIP.config, engine, PICTURES[1:])
    )


@pytest.mark.parametrize("config", [SIGLIP.config, SIGLIP_2.config], ids=list(CHECKPOINTS))
def test_the_shipped_fast_graph_equals_pytorch_and_stays_near_the_full_tower(config):
    with without_pytorch():
        exact, rounded = (embed(config, Engine("cpu", "onnx", each, "fast")) for each in ("fp32", "int8"))
        full = embed(config, Engine("cpu", "onnx", "int8"))
    assert (exact * embed(config, Engine("cpu", "torch", "fp32", "fast"))).sum(axis=1).min() > 0.999
    assert (rounded * full).sum(axis=1).min() > 0.9


def test_a_model_trains_on_siglip_2_and_runs_without_pytorch(images, tmp_path):
    (tmp_path / "more.txt").write_text("caption\nA green FOREST\nEin blauer See\n")
    keys = {"backbone.name": SIGLIP_2.config.name, "backbone.cpu_precision": "int8"}
    result = limner.train("mfeam-smoke", [images[0], tmp_path / "more.txt"], tmp_path / "run", overrides=keys)
    with without_pytorch():
        assert [each.text for each in limner.load(result).caption_many(images[1])] == list(images[1].values())
