"""Find a backbone by name, record its revision and preprocessing, and load it."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file

from limner.config import BackboneConfig, Preprocessing
from limner.errors import ModelError, first_line
from limner.networks import backbones
from limner.runtimes import timm_backbones
from limner.store.feature_cache import content_digest
from limner.store.hub import fetch_folder
from limner.store.model_folder import TUNED_BACKBONE

TINY_RANDOM = "tiny-random"

# model_type -> (our wrapper, the transformers class, its arguments)
_FAMILIES: dict[str, tuple[type[backbones.Backbone], str, dict[str, Any]]] = {
    "siglip": (backbones.SiglipBackbone, "SiglipVisionModel", {}),
    "clip": (backbones.ClipBackbone, "CLIPVisionModelWithProjection", {}),
    "vit": (backbones.VitBackbone, "ViTModel", {"add_pooling_layer": False}),
    "resnet": (backbones.ResnetBackbone, "ResNetModel", {}),
}


def describe_backbone(name: str, revision: str | None = None, grid: int = 4) -> BackboneConfig:
    """Pin a repository to a commit, or a local folder to the digest of its weights."""
    if name == TINY_RANDOM:
        return BackboneConfig(name=name, revision="1", preprocessing=Preprocessing(size=32), grid=grid)
    if name.startswith(timm_backbones.PREFIX):
        return timm_backbones.describe(name, revision, grid)
    folder = fetch_folder(name, ["config.json", "preprocessor_config.json"], revision)
    preprocessing = _preprocessing(_family(folder, name), _read_json(folder / "preprocessor_config.json"))
    if Path(name).is_dir():
        name, revision = str(folder.resolve()), _weights_digest(name)
    else:
        revision = folder.name
    return BackboneConfig(name=name, revision=revision, preprocessing=preprocessing, grid=grid)


def backbone_family(config: BackboneConfig) -> str:
    if config.name == TINY_RANDOM:
        return TINY_RANDOM
    if config.name.startswith(timm_backbones.PREFIX):
        return "clip" if "clip" in config.name else "vit" if "vit" in config.name else "resnet"
    return _family(fetch_folder(config.name, ["config.json"], config.revision), config.name)


def has_class_token(config: BackboneConfig) -> bool:
    """False if the pooled embedding is only the patch mean, as in a ResNet."""
    return backbone_family(config) != "resnet"


def load_backbone(config: BackboneConfig, folder: Path | None = None) -> backbones.Backbone:
    """A model that was trained end to end keeps its backbone's weights in its `folder`."""
    backbone = _load_published(config).eval()
    if config.tuned and folder:
        tuned_weights = folder / TUNED_BACKBONE
        try:
            backbone.load_state_dict(load_file(tuned_weights))
        except (OSError, SafetensorError, RuntimeError) as error:
            raise ModelError(f"{tuned_weights}: damaged ({first_line(error)}); copy it again") from None
    return backbone


def load_text_tower(config: BackboneConfig) -> backbones.SiglipTextTower:
    folder = fetch_folder(config.name, ["config.json", "model.safetensors"], config.revision)
    return backbones.SiglipTextTower(_load_tower("SiglipTextModel", folder, {})).eval()


def _load_published(config: BackboneConfig) -> backbones.Backbone:
    if config.name == TINY_RANDOM:
        return backbones.TinyRandomBackbone(config)
    if config.name.startswith(timm_backbones.PREFIX):
        return timm_backbones.load(config)
    local = Path(config.name)
    if local.is_absolute() and not (local.is_dir() and _weights_digest(config.name) == config.revision):
        raise ModelError(f"{local}: the backbone that this model was trained on is gone or changed")
    folder = fetch_folder(config.name, ["config.json", "model.safetensors"], config.revision)
    family = _family(folder, config.name)
    wrapper, class_name, arguments = _FAMILIES[family]
    if family == "clip":  # a two-tower config keeps this outside the vision tower's part
        arguments = {"projection_dim": _read_json(folder / "config.json").get("projection_dim", 512)}
    return wrapper(_load_tower(class_name, folder, arguments), config)


def _load_tower(class_name: str, folder: Path, arguments: dict[str, Any]) -> Any:
    import transformers

    try:
        with quiet_transformers():
            tower, report = getattr(transformers, class_name).from_pretrained(
                folder, use_safetensors=True, dtype="float32", output_loading_info=True, **arguments
            )
    except Exception as error:
        raise ModelError(f"{folder}: the backbone does not load ({first_line(error)})") from error
    if missing := sorted(report["missing_keys"]):
        raise ModelError(f"{folder}: the backbone's weights lack {missing[0]} and {len(missing) - 1} more")
    return tower


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide its remarks, such as the table of another tower's weights that are left out on purpose."""
    from transformers import logging

    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


def _family(folder: Path, name: str) -> str:
    model_type = str(_read_json(folder / "config.json").get("model_type"))
    family = re.sub("_vision_model$", "", model_type)
    if family not in _FAMILIES:
        raise ModelError(f"{name}: a {model_type} model cannot be a backbone; use {', '.join(_FAMILIES)}")
    return family


def _preprocessing(family: str, stored: dict[str, Any]) -> Preprocessing:
    """What transformers' image processor for the family does with this configuration."""
    size = _side(stored.get("size", 224))
    short_side = None
    if family == "clip":
        short_side, size = size, _side(stored.get("crop_size", size))
    elif family == "resnet" and size < 384:
        short_side = int(size / stored.get("crop_pct", 0.875))
    bilinear = stored.get("resample", 2 if family == "vit" else 3) == 2
    return Preprocessing(
        size=size,
        short_side=short_side,
        resample="bilinear" if bilinear else "bicubic",
        mean=stored.get("image_mean", (0.5, 0.5, 0.5)),
        std=stored.get("image_std", (0.5, 0.5, 0.5)),
    )


def _side(size: int | dict[str, int]) -> int:
    return size if isinstance(size, int) else size.get("shortest_edge") or size["height"]


def _weights_digest(folder: str) -> str:
    with (fetch_folder(folder, ["model.safetensors"]) / "model.safetensors").open("rb") as file:
        return content_digest(file)


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise ModelError(f"{path}: not a JSON object ({first_line(error)})") from None
