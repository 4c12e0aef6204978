"""Describes a backbone by its name, and loads it from transformers or timm."""

from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from limner.config import BackboneConfig, Preprocessing
from limner.encoder.checkpoints import (
    TIMM_PREFIX,
    TINY_RANDOM,
    Tower,
    backbone_family,
    fast_adapter,
    find_checkpoint,
    published_weights,
    read_settings,
)
from limner.errors import ModelError, UsageError, first_line, install_hint
from limner.networks import backbones
from limner.networks.fast import ANY_TOWER, DISTILLED, FastSiglipBackbone
from limner.networks.quiet import quiet_transformers
from limner.networks.weight_names import load_stored
from limner.store.files import file_digest
from limner.store.hub import WEIGHTS, fetch_folder
from limner.store.model_folder import TUNED_BACKBONE

# For each family: Limner's wrapper, the transformers class, and that class's arguments.
_FAMILIES: dict[str, tuple[type[backbones.Backbone], str, dict[str, Any]]] = {
    "siglip": (backbones.SiglipBackbone, "SiglipVisionModel", {}),
    "clip": (backbones.ClipBackbone, "CLIPVisionModelWithProjection", {}),
    "vit": (backbones.VitBackbone, "ViTModel", {"add_pooling_layer": False}),
    "resnet": (backbones.ResnetBackbone, "ResNetModel", {}),
}


def describe_backbone(name: str, revision: str | None = None, grid: int = 4) -> BackboneConfig:
    """Pin a repository to a commit, or a local folder to the digest of its weights."""
    if checkpoint := find_checkpoint(name, revision):
        return checkpoint.config.model_copy(update={"grid": grid})
    if name == TINY_RANDOM:
        revision, preprocessing = "1", Preprocessing(size=32)
    elif name.startswith(TIMM_PREFIX):
        preprocessing = _timm_preprocessing(name)
        revision = _timm_weights(name, revision).parent.name
    else:
        folder = fetch_folder(name, ["config.json", "preprocessor_config.json"], revision)
        revision = folder.name
        preprocessing = _preprocessing(name, revision)
        if Path(name).is_dir():
            revision = file_digest(fetch_folder(name, [WEIGHTS]) / WEIGHTS)
            name = str(folder.resolve())
    return BackboneConfig(name=name, revision=revision, preprocessing=preprocessing, grid=grid)


def load_backbone(
    config: BackboneConfig, folder: Path | None = None, fast: bool = False
) -> backbones.Backbone:
    """Load an image tower. A model that was trained end to end keeps the tower's weights in its `folder`."""
    with torch.random.fork_rng(devices=[]):  # Building layers must not use up the caller's random numbers.
        backbone = _load_published(config).eval()
    if config.tuned and folder:
        try:
            load_stored(backbone, load_file(folder / TUNED_BACKBONE))
        except (OSError, SafetensorError, RuntimeError) as error:
            raise ModelError(
                f"{folder / TUNED_BACKBONE}: damaged ({first_line(error)}); copy it again"
            ) from None
    return _made_fast(backbone, config) if fast else backbone


def _made_fast(backbone: backbones.Backbone, config: BackboneConfig) -> backbones.Backbone:
    if not isinstance(backbone, backbones.SiglipBackbone):
        raise UsageError(f"--quality fast needs a SigLIP backbone, and this model's is {config.name}")
    if not (adapter := fast_adapter(config)):
        return FastSiglipBackbone(backbone.tower, config, ANY_TOWER).eval()
    with torch.random.fork_rng(devices=[]):
        fast = FastSiglipBackbone(backbone.tower, config, DISTILLED, adapted=True)
    assert fast.adapter
    fast.adapter.load_state_dict(load_file(adapter))
    return fast.eval()


def load_text_tower(config: BackboneConfig) -> backbones.SiglipTextTower:
    with torch.random.fork_rng(devices=[]):
        return backbones.SiglipTextTower(_load_tower(config, "text", "SiglipTextModel", {})).eval()


def _load_published(config: BackboneConfig) -> backbones.Backbone:
    if config.name == TINY_RANDOM:
        return backbones.TinyRandomBackbone(config)
    if config.name.startswith(TIMM_PREFIX):
        # When timm is given the file, it cannot fall back on a pickle of the same weights.
        # Some models' `custom_load` would take that file for the NumPy one that they first came in.
        source = {"file": str(_timm_weights(config.name, config.revision)), "custom_load": False}
        name = config.name.removeprefix(TIMM_PREFIX)
        tower = _timm().create_model(name, pretrained=True, pretrained_cfg_overlay=source)
        return backbones.TimmBackbone(tower, config, projects="clip" in config.name)
    if Path(config.name).is_absolute():
        published_weights(config, "image")  # This names the real cause if the folder is gone or changed.
    family = _supported_family(config.name, config.revision)
    wrapper, class_name, arguments = _FAMILIES[family]
    if family == "clip":  # A config for two towers keeps this setting outside the image tower's part.
        settings = read_settings(config.name, config.revision, "config.json")
        arguments = {"projection_dim": settings.get("projection_dim", 512)}
    return wrapper(_load_tower(config, "image", class_name, arguments), config)


def _load_tower(config: BackboneConfig, tower: Tower, class_name: str, arguments: dict[str, Any]) -> Any:
    import transformers

    # The weights may be a download of one tower, which has no config.json beside it.
    weights = published_weights(config, tower).parent
    settings = str(fetch_folder(config.name, ["config.json"], config.revision))
    try:
        with quiet_transformers():
            module, report = getattr(transformers, class_name).from_pretrained(
                weights,
                config=settings,
                use_safetensors=True,
                dtype="float32",
                output_loading_info=True,
                **arguments,
            )
    except Exception as error:
        raise ModelError(f"{weights}: the backbone does not load ({first_line(error)})") from error
    if missing := sorted(report["missing_keys"]):
        raise ModelError(f"{weights}: the backbone's weights lack {missing[0]} and {len(missing) - 1} more")
    return module


def _supported_family(name: str, revision: str) -> str:
    if (family := backbone_family(name, revision)) not in _FAMILIES:
        raise ModelError(f"{name}: a {family} model cannot be a backbone; use {', '.join(_FAMILIES)}")
    return family


def _preprocessing(name: str, revision: str) -> Preprocessing:
    """Return what transformers' image processor for the backbone's family would do."""
    family = _supported_family(name, revision)
    stored = read_settings(name, revision, "preprocessor_config.json")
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


def _timm_preprocessing(name: str) -> Preprocessing:
    settings = _timm_settings(name)
    size = settings.input_size[-1]
    return Preprocessing(
        size=size,
        short_side=size if "clip" in name else int(size / settings.crop_pct),  # CLIP crops no margin.
        resample="bilinear" if settings.interpolation == "bilinear" else "bicubic",
        mean=settings.mean,
        std=settings.std,
    )


def _timm_weights(name: str, revision: str | None) -> Path:
    settings = _timm_settings(name)
    is_open_clip = (settings.hf_hub_filename or "").startswith("open_clip")
    filename = "open_clip_model.safetensors" if is_open_clip else WEIGHTS
    return fetch_folder(settings.hf_hub_id or name, [filename], revision) / filename


def _timm_settings(name: str) -> Any:
    try:
        return _timm().get_pretrained_cfg(name.removeprefix(TIMM_PREFIX), allow_unregistered=False)
    except RuntimeError as error:
        raise ModelError(f"{name}: timm has no such model ({first_line(error)})") from None


def _timm() -> Any:
    try:
        import timm
    except (ImportError, RuntimeError) as error:  # A torchvision built for another torch raises the latter.
        raise ModelError(
            f"timm's models need timm and torchvision: {install_hint('timm')} ({first_line(error)})"
        ) from None
    return timm
