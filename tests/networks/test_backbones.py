"""Each family on a tiny random model of its class, against transformers' own preprocessing."""

import sys

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file

import limner
from builders import EXAMPLES, without_pytorch
from limner import ModelError
from limner.config import Preprocessing
from limner.encoder.images import unit_length
from limner.environment import Engine
from limner.loading.models import image_encoder
from limner.media.images import fit_frames
from limner.networks.fast import FastSiglipBackbone, Plan
from limner.networks.pretrained import describe_backbone, load_backbone
from limner.store.model_folder import open_model

TOWER = {"hidden_size": 16, "num_hidden_layers": 6, "num_attention_heads": 2, "intermediate_size": 16}
VISION = TOWER | {"image_size": 64, "patch_size": 8}
SQUARE = {"height": 64, "width": 64}


def save_backbone(family, folder):
    """Returns the processor, and the function that gives transformers' own pooled embedding."""
    torch.manual_seed(0)
    if family == "siglip":
        model = transformers.SiglipModel(transformers.SiglipConfig(text_config=TOWER, vision_config=VISION))
        processor = transformers.SiglipImageProcessorPil(size=SQUARE)
    elif family == "clip":
        config = transformers.CLIPConfig(text_config=TOWER, vision_config=VISION, projection_dim=12)
        model = transformers.CLIPModel(config)
        processor = transformers.CLIPImageProcessorPil(size={"shortest_edge": 64}, crop_size=SQUARE)
    elif family == "vit":
        model = transformers.ViTModel(transformers.ViTConfig(**VISION))
        processor = transformers.ViTImageProcessorPil(size=SQUARE)
    else:
        model = transformers.ResNetModel(
            transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
        )
        processor = transformers.ConvNextImageProcessorPil(size={"shortest_edge": 64}, crop_pct=0.875)
    model.eval().save_pretrained(folder)
    processor.save_pretrained(folder)

    def embed(pixels):
        if family in ("siglip", "clip"):
            return model.get_image_features(pixel_values=pixels).pooler_output
        return (
            model(pixels).last_hidden_state[:, 0]
            if family == "vit"
            else model(pixels).pooler_output.flatten(1)
        )

    return processor, embed


@pytest.mark.parametrize("turn", [0, 90])
@pytest.mark.parametrize("family", ["siglip", "clip", "vit", "resnet"])
def test_features_equal_those_of_transformers(tmp_path, family, turn):
    processor, embed = save_backbone(family, tmp_path)
    picture = Image.open(EXAMPLES / "photo.jpg").rotate(turn, expand=True)
    config = describe_backbone(str(tmp_path))
    features = load_backbone(config)(torch.from_numpy(fit_frames([picture], config.preprocessing)))
    expected = embed(processor(picture, return_tensors="pt").pixel_values)
    torch.testing.assert_close(features["pooled"], expected, atol=2e-3, rtol=0)
    assert features["grid"].shape == (1, 16, 16)
    torch.testing.assert_close(features["grid"].mean(dim=1), features["mean"])


@pytest.mark.parametrize(
    ("family", "quality"),
    [*((each, "default") for each in ("siglip", "clip", "vit", "resnet")), ("siglip", "fast")],
)
def test_each_family_converts_to_onnx(tmp_path, family, quality):
    save_backbone(family, tmp_path)
    config = describe_backbone(str(tmp_path), grid=3)
    picture = fit_frames([Image.open(EXAMPLES / "photo.jpg")], config.preprocessing)
    converted, original = (
        image_encoder(config, Engine("cpu", runtime, "fp32", quality)).tower(picture)
        for runtime in ("onnx", "torch")
    )
    for name, values in original.items():
        np.testing.assert_allclose(converted[name], values, atol=5e-3, rtol=5e-3)
    rounded = image_encoder(config, Engine("cpu", "openvino", "int8", quality)).tower(picture)
    assert np.vdot(unit_length(rounded["pooled"]), unit_length(original["pooled"])) > 0.98


@pytest.mark.parametrize("family", ["siglip", "clip", "vit", "resnet"])
def test_each_family_trains_end_to_end_and_is_explained(tmp_path, images, family):
    save_backbone(family, tmp_path / "backbone")
    keys = {"backbone.name": str(tmp_path / "backbone"), "backbone.frozen": False, "train.max_steps": 1}
    result = limner.train(
        "mfeam-smoke", images[0], tmp_path / "run", overrides=keys | {"decoding.max_tokens": 2}
    )
    explanation = limner.load(result, runtime="torch").explain(
        EXAMPLES / "photo.jpg", limner.CaptionOptions(prefix="a red")
    )
    assert explanation.words[1].regions.shape == (8, 8)
    assert max(each.regions.sum() for each in explanation.words) == pytest.approx(1)


@pytest.mark.parametrize("frozen", [True, False])
@pytest.mark.parametrize("family", ["siglip", "clip", "vit", "resnet"])
def test_a_model_on_any_family_runs_without_pytorch(tmp_path, images, family, frozen):
    save_backbone(family, tmp_path / "backbone")
    keys = {"backbone.name": str(tmp_path / "backbone"), "backbone.frozen": frozen, "train.max_steps": 3}
    result = limner.train("mfeam-smoke", images[0], tmp_path / "run", overrides=keys)
    expected = limner.load(result, runtime="torch").embed(EXAMPLES / "photo.jpg")
    with without_pytorch():
        exact = limner.load(result, precision="fp32").embed(EXAMPLES / "photo.jpg")
        rounded = limner.load(result, precision="int8").embed(EXAMPLES / "photo.jpg")
    np.testing.assert_allclose(exact.features["grid"], expected.features["grid"], atol=5e-3, rtol=5e-3)
    assert rounded.vector @ expected.vector > 0.99


def test_merging_copies_of_a_patch_changes_nothing_and_leaves_fewer_tokens(tmp_path):
    save_backbone("siglip", tmp_path)
    full, counts = load_backbone(config := describe_backbone(str(tmp_path))), []
    # Uneven numbers of copies, so that a merged token must weigh as much as its members.
    colours = torch.tensor([[255, 0, 0]] * 40 + [[0, 90, 0]] * 16 + [[9, 9, 255]] * 8, dtype=torch.uint8)
    picture = colours[None, :, None].expand(1, 64, 64, 3)
    fast = FastSiglipBackbone(full.tower, config, Plan({1 / len(full.tower.encoder.layers): 0.4}))
    with torch.no_grad():
        # Positions differ by a hair, since no two tokens of a real picture are equal.
        full.tower.embeddings.position_embedding.weight.normal_(std=1e-3)
        expected = full(picture)
        full.tower.post_layernorm.register_forward_pre_hook(
            lambda _, inputs: counts.append(inputs[0].shape[1])
        )
        merged = fast(picture)
    assert counts == [26]
    torch.testing.assert_close(merged, expected, atol=1e-2, rtol=1e-2)


def test_the_grid_is_adaptive_average_pooling():
    backbone = load_backbone(describe_backbone("tiny-random", grid=3))
    pictures = torch.randint(256, (1, 56, 56, 3), dtype=torch.uint8)
    patches = backbone.tower((pictures / 127.5 - 1).permute(0, 3, 1, 2)).tanh()
    expected = torch.nn.functional.adaptive_avg_pool2d(patches, 3).flatten(2).mT
    torch.testing.assert_close(backbone(pictures)["grid"], expected)


@pytest.mark.parametrize(
    ("name", "width"),
    [("swin_tiny_patch4_window7_224.ms_in1k", 768), ("vit_tiny_patch16_224.augreg_in21k", 192)],
)
def test_timm_models_with_channels_last_or_a_loader_of_their_own(tmp_path, monkeypatch, name, width):
    timm = pytest.importorskip("timm")
    tower = timm.create_model(name).eval()
    save_file(tower.state_dict(), weights := tmp_path / "model.safetensors")
    monkeypatch.setattr("limner.networks.pretrained._timm_weights", lambda *_: weights)
    config = describe_backbone(f"timm/{name}")
    pictures = torch.randint(256, (1, 224, 224, 3), dtype=torch.uint8)
    features = load_backbone(config)(pictures)
    pixels = (pictures / 255 - torch.tensor(config.preprocessing.mean)) / torch.tensor(
        config.preprocessing.std
    )
    expected = tower.forward_head(tower.forward_features(pixels.permute(0, 3, 1, 2)), pre_logits=True)
    torch.testing.assert_close(features["pooled"], expected, atol=1e-4, rtol=1e-4)
    assert features["grid"].shape == (1, 16, width)


def test_a_timm_model_without_timm_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(ModelError, match=r"limner\[timm\]"):
        describe_backbone("timm/resnet50x16_clip.openai")


def test_a_resnet_trains_uat_without_the_gate_and_a_changed_backbone_is_refused(tmp_path, clips):
    save_backbone("resnet", tmp_path / "backbone")
    overrides = {"backbone.name": str(tmp_path / "backbone"), "train.max_steps": 2}
    result = limner.train("uat-smoke", clips[0], tmp_path / "run", overrides=overrides)
    assert open_model(result).config.model.gate is False
    save_backbone("vit", tmp_path / "backbone")
    with pytest.raises(ModelError, match="gone or changed"):
        limner.load(result).caption(next(iter(clips[1])))


def test_a_model_that_is_no_backbone_is_named(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    (tmp_path / "preprocessor_config.json").write_text("{}")
    with pytest.raises(ModelError, match="a bert model cannot be a backbone"):
        describe_backbone(str(tmp_path))


@pytest.mark.parametrize("short_side", [None, 40])
@pytest.mark.parametrize("size", [(1, 1), (30_000, 2), (2, 30_000)])
def test_extreme_shapes_are_fitted(size, short_side):
    fitted = fit_frames([Image.new("RGB", size, "red")], Preprocessing(size=32, short_side=short_side))
    np.testing.assert_array_equal(fitted, np.full((1, 32, 32, 3), (255, 0, 0)))
