"""Write the network that validates best as a model folder."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from limner.config import ModelConfig
from limner.store.model_folder import TEXT_BRIDGE, TUNED_BACKBONE, WEIGHTS, StoredModel, write_model
from limner.store.tokenizer import CaptionTokenizer
from limner.training.card import model_card
from limner.training.networks import Networks


class Keeper:
    def __init__(self, config: ModelConfig, tokenizer: CaptionTokenizer, initial: StoredModel | None) -> None:
        self.config, self.tokenizer, self.initial = config, tokenizer, initial

    def store(self, folder: Path, networks: Networks, role: str, outcome: dict[str, Any]) -> None:
        recipe, network, backbone = networks.recipe, networks.by_role()[role], self.config.backbone
        files = {WEIGHTS: _arrays(network, recipe.train.store_dtype)}
        if networks.bridge:
            files[TEXT_BRIDGE] = _arrays(networks.bridge, "float16")
        if networks.backbone:
            files[TUNED_BACKBONE] = _arrays(networks.backbone, recipe.train.store_dtype)
            backbone = backbone.model_copy(update={"tuned": _digest(files[TUNED_BACKBONE])})
        elif self.initial and backbone.tuned:
            files[TUNED_BACKBONE] = self.initial.read_weights(TUNED_BACKBONE)
        changes = {"network": role, "backbone": backbone, "training": self.config.training | outcome}
        config = self.config.model_copy(update=changes)
        card = model_card(config, recipe.description, sum(each.numel() for each in network.parameters()))
        write_model(folder, config, files, self.tokenizer, card)


def _arrays(module: nn.Module, dtype: str) -> dict[str, np.ndarray]:
    return {
        name: tensor.to("cpu", getattr(torch, dtype) if tensor.is_floating_point() else None)
        .contiguous()
        .numpy()
        for name, tensor in module.state_dict().items()
    }


def _digest(arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for values in arrays.values():
        digest.update(values.tobytes())
    return digest.hexdigest()[:16]
