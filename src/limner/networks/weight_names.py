"""The names under which a tuned backbone is stored. Those inside transformers change with its version."""

import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from limner.networks.quiet import quiet_transformers
from limner.store.migrations import migrate_weight_name


def stable_names(module: nn.Module) -> dict[str, str]:
    """Return the name to store each of a module's weights under. Only those of transformers change."""
    names = {name: name for name in module.state_dict()}
    for path, tower in module.named_modules():
        if path.rpartition(".")[2] == "tower" and hasattr(tower, "save_pretrained"):
            for ours, saved in _as_saved(tower).items():
                names[f"{path}.{ours}"] = migrate_weight_name(f"{path}.{saved}")
    return names


def inside_names(module: nn.Module, stored: Iterable[str]) -> dict[str, str]:
    """Return the module's own name for each stored one, whichever release stored it."""
    ours = {stable: name for name, stable in stable_names(module).items()}
    return {name: ours.get(migrate_weight_name(name), name) for name in stored}


def load_stored(module: nn.Module, weights: Mapping[str, Tensor]) -> None:
    module.load_state_dict({ours: weights[name] for name, ours in inside_names(module, weights).items()})


def to_store(module: nn.Module) -> dict[str, Tensor]:
    names = stable_names(module)
    return {names[name]: values for name, values in module.state_dict().items()}


def _as_saved(tower: nn.Module) -> dict[str, str]:
    """transformers saves under a checkpoint's published names, so it is given numbers to save as weights."""
    names = list(tower.state_dict())
    with tempfile.TemporaryDirectory() as folder, quiet_transformers():
        numbers = {name: torch.tensor([number]) for number, name in enumerate(names)}
        tower.save_pretrained(folder, state_dict=numbers)  # type: ignore[operator]
        saved = load_file(Path(folder, "model.safetensors"))
        return {names[int(number)]: name for name, number in saved.items()}
