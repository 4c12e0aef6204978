"""Start a run from a stored model's weights and tokenizer instead of from nothing."""

import torch

from limner.config import START, BackboneConfig
from limner.errors import UsageError
from limner.runtimes.pytorch import load_network
from limner.store.model_folder import StoredModel
from limner.store.tokenizer import CaptionTokenizer
from limner.training.networks import Networks
from limner.training.settings import Recipe

# They have no weights of their own.
_FREE_TO_CHANGE = ("dropout", "feature_noise", "self_enhanced", "gamma", "sliding_window", "enhance_student")


def check_fit(initial: StoredModel, recipe: Recipe, backbone: BackboneConfig) -> None:
    stored = {"model": initial.config.model, "backbone": initial.config.backbone}
    for table, settings in {"model": recipe.model, "backbone": backbone}.items():
        ours, theirs = settings.model_dump(exclude={*_FREE_TO_CHANGE, "tuned"}), stored[table].model_dump()
        for key in ours:
            if ours[key] != theirs[key]:
                raise UsageError(
                    f"{initial.name}: it has {table}.{key} = {theirs[key]}, and the recipe {ours[key]}; "
                    f"use {recipe.model.architecture}-finetune, which takes the model's own"
                )


def start_from(initial: StoredModel, networks: Networks, tokenizer: CaptionTokenizer) -> None:
    """The input statistics come along with the weights, which were learned against them."""
    weights = load_network(initial, torch.device("cpu")).state_dict()
    pieces = [
        _old_spelling(token, tokenizer, initial) for token in range(len(initial.tokenizer), len(tokenizer))
    ]
    for name in ("vocabulary.table", "vocabulary.bias"):
        old = weights[name]
        weights[name] = torch.cat([old, *(old[each].mean(dim=0, keepdim=True) for each in pieces)])
    for network in networks.by_role().values():
        network.load_state_dict(weights)


def _old_spelling(token: int, tokenizer: CaptionTokenizer, initial: StoredModel) -> list[int]:
    """A new word starts as the mean of its pieces. "Dog" starts as "dog", if that is all the model knew."""
    word = tokenizer.decode([token])
    return min(initial.tokenizer.encode([word, word.lower()]), key=len) if word else [START]
