"""Start a run from a stored model's weights and tokenizer instead of from nothing."""

import torch

from limner.config import BackboneConfig
from limner.errors import UsageError
from limner.runtimes.pytorch import load_network
from limner.store.feature_cache import content_digest
from limner.store.model_folder import WEIGHTS, StoredModel
from limner.training.networks import Networks
from limner.training.settings import Recipe

_FREE_TO_CHANGE = ("dropout", "feature_noise")  # they act in training only


def check_fit(initial: StoredModel, recipe: Recipe, backbone: BackboneConfig) -> None:
    stored = {"model": initial.config.model, "backbone": initial.config.backbone}
    for table, settings in {"model": recipe.model, "backbone": backbone}.items():
        ours, theirs = settings.model_dump(), stored[table].model_dump()
        for key in sorted(ours, key=lambda key: key != "architecture"):
            if key not in _FREE_TO_CHANGE and ours[key] != theirs[key]:
                raise UsageError(
                    f"{initial.name}: it has {table}.{key} = {theirs[key]}, and the recipe {ours[key]}; "
                    "use the recipe that it was trained with"
                )


def weights_digest(initial: StoredModel | None) -> str | None:
    if initial is None:
        return None
    with (initial.folder / WEIGHTS).open("rb") as file:
        return content_digest(file)[:12]


def start_from(initial: StoredModel, networks: Networks) -> None:
    """The input statistics come along with the weights, which were learned against them."""
    weights = load_network(initial, torch.device("cpu")).state_dict()
    for network in networks.by_role().values():
        network.load_state_dict(weights)
