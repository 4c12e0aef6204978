"""Backbones that only timm has, CLIP's ResNets above all. They are named timm/ARCHITECTURE.TAG."""

from pathlib import Path
from typing import Any

from limner.config import BackboneConfig, Preprocessing
from limner.errors import ModelError, first_line, install_hint
from limner.networks.backbones import TimmBackbone
from limner.store.hub import fetch_folder

PREFIX = "timm/"


def describe(name: str, revision: str | None, grid: int) -> BackboneConfig:
    facts = _facts(name)
    size = facts.input_size[-1]
    preprocessing = Preprocessing(
        size=size,
        short_side=size if "clip" in name else int(size / facts.crop_pct),  # as CLIP itself crops
        resample="bilinear" if facts.interpolation == "bilinear" else "bicubic",
        mean=facts.mean,
        std=facts.std,
    )
    commit = _weights(name, revision).parent.name
    return BackboneConfig(name=name, revision=commit, preprocessing=preprocessing, grid=grid)


def load(config: BackboneConfig) -> TimmBackbone:
    # Given the file, timm cannot fall back on a pickle of the same weights.
    source = {"file": str(_weights(config.name, config.revision))}
    tower = _timm().create_model(
        config.name.removeprefix(PREFIX), pretrained=True, pretrained_cfg_overlay=source
    )
    return TimmBackbone(tower, config, projects="clip" in config.name)


def _weights(name: str, revision: str | None) -> Path:
    facts = _facts(name)
    is_open_clip = (facts.hf_hub_filename or "").startswith("open_clip")
    filename = "open_clip_model.safetensors" if is_open_clip else "model.safetensors"
    return fetch_folder(facts.hf_hub_id or name, [filename], revision) / filename


def _facts(name: str) -> Any:
    try:
        facts = _timm().get_pretrained_cfg(name.removeprefix(PREFIX), allow_unregistered=False)
    except RuntimeError as error:
        raise ModelError(f"{name}: timm has no such model ({first_line(error)})") from None
    return facts


def _timm() -> Any:
    try:
        import timm
    except (ImportError, RuntimeError) as error:  # the latter from a torchvision built for another torch
        raise ModelError(
            f"timm's models need timm and torchvision: {install_hint('timm')} ({first_line(error)})"
        ) from None
    return timm
