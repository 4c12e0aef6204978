"""Write the network that validates best as a model folder, with its model card."""

import hashlib
import json
import logging
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from limner.config import ModelConfig
from limner.errors import ModelError
from limner.networks.weight_names import to_store
from limner.runtime.export import export_model
from limner.store.model_folder import (
    SCOPE,
    TEXT_BRIDGE,
    TUNED_BACKBONE,
    WEIGHTS,
    WORD_PROBE,
    StoredModel,
    write_model,
)
from limner.store.tokenizer import CaptionTokenizer
from limner.training.networks import Networks

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BestModelSaver:
    """Holds the parts of a model folder that stay the same throughout a run."""

    config: ModelConfig
    tokenizer: CaptionTokenizer
    initial: StoredModel | None
    word_probe: dict[str, np.ndarray] | None
    scope: dict[str, np.ndarray] | None
    _graphs_by_role: dict[str, dict[str, bytes]] = field(default_factory=dict)

    def save(self, folders: list[Path], networks: Networks, role: str, outcome: dict[str, Any]) -> None:
        """Write the student or the teacher, as `role` says, to each folder. `outcome` goes in its config."""
        recipe = networks.recipe
        network = networks.by_role()[role]
        backbone = self.config.backbone
        files = {WEIGHTS: _arrays(network, recipe.train.store_dtype)}
        if self.word_probe:
            files[WORD_PROBE] = self.word_probe
        if self.scope:
            files[SCOPE] = self.scope
        if networks.bridge:
            files[TEXT_BRIDGE] = _arrays(networks.bridge, "float16")
        if networks.backbone:
            files[TUNED_BACKBONE] = _arrays(networks.backbone, recipe.train.store_dtype)
            backbone = backbone.model_copy(update={"tuned": _digest(files[TUNED_BACKBONE])})
        elif self.initial and backbone.tuned:
            files[TUNED_BACKBONE] = self.initial.read_weights(TUNED_BACKBONE)
        changes = {"network": role, "backbone": backbone, "training": self.config.training | outcome}
        config = self.config.model_copy(update=changes)
        card = _model_card(config, recipe.description, sum(each.numel() for each in network.parameters()))
        general = self.initial if config.has_general else None
        for folder in folders:
            write_model(folder, config, files, self.tokenizer, card, self._graphs(config), general)

    def _graphs(self, config: ModelConfig) -> dict[str, bytes]:
        """The graphs hold no weights, so each network's are exported once. A failure must not end the run."""
        if config.network not in self._graphs_by_role:
            try:
                self._graphs_by_role[config.network] = export_model(config)
            except ModelError as error:
                log.warning("%s. The model is saved without ONNX graphs", error)
                self._graphs_by_role[config.network] = {}
        return self._graphs_by_role[config.network]


def _arrays(module: nn.Module, dtype: str) -> dict[str, np.ndarray]:
    """Return a module's weights as NumPy arrays, with the floating-point ones converted to `dtype`."""
    arrays = {}
    for name, tensor in to_store(module).items():
        stored_dtype = getattr(torch, dtype) if tensor.is_floating_point() else None
        arrays[name] = tensor.to("cpu", stored_dtype).contiguous().numpy()
    return arrays


def _digest(arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for values in arrays.values():
        digest.update(values.tobytes())
    return digest.hexdigest()[:16]


def _model_card(config: ModelConfig, description: str, parameters: int) -> str:
    record = config.training
    sources = "\n".join(
        f"| {_cell(source['name'])} | {source['format']} | {source['train']:,} | {source['val']:,} |"
        for source in record["data"]
    )
    items = "held-out items" if any(source["val"] for source in record["data"]) else "held-out folds"
    cider = record["validation_cider"] if record["validation_is_held_out"] else None
    score = "not measured" if cider is None else f"{cider:.1f}, on {items}"
    names = ", ".join(_cell(each.mention) for each in config.subjects)
    backbone = "trained end to end" if config.backbone.tuned else "frozen"
    time = f"{record['seconds'] / 60:.1f} minutes on {record['processes']} x {record['device']}"
    name = config.backbone.name
    base_model = f"base_model: {name}\n" if re.fullmatch(r"[\w.-]+/[\w.-]+", name) else ""
    knows = (
        "The model captions pictures like its training ones, and leaves others to the one in `general/`. "
        f"`{SCOPE}` holds embeddings of the training pictures, so share it only as you would share them."
        if config.has_general
        else "The model knows only the subjects and the style of its training captions."
    )
    return f"""\
---
library_name: limner
license: {json.dumps(record["recipe"]["license"])}
{base_model}\
pipeline_tag: {config.model.kind}-{"to-text" if config.model.kind == "image" else "text-to-text"}
---

# {config.model.architecture.upper()} {config.model.kind} captioner

{description}

Use it with `limner caption FILE --model FOLDER` or `limner.load("FOLDER")`.

| | |
|---|---|
| Parameters | {parameters:,}, without the backbone |
| Backbone | `{config.backbone.name}` at `{config.backbone.revision}`, {backbone} |
| Stored network | the {config.network}, at step {record["step"]:,}, in the {record["stage"]} stage |
| Training time to that step | {time} |
| Validation CIDEr | {score} |

| Data | Format | Training items | Validation items |
|---|---|---|---|
{sources}

`config.json` holds the whole recipe. {knows}{f" It recognises {names}." if names else ""}
"""


def _cell(text: str) -> str:
    """Quote a dataset's name so that it cannot break the Markdown table."""
    return "`" + " ".join(text.replace("`", "'").replace("|", "\\|").split()) + "`"
