"""Starts a new network's words from their meanings, so that a rare word gains from its relatives."""

import torch
from torch.nn import functional

from limner.encoder.texts import TextEncoder
from limner.networks.layers import Vocabulary
from limner.store.tokenizer import CaptionTokenizer
from limner.training.networks import Networks

_LENGTH = 0.6  # Each token's random start is halved, and keeps apart the tokens that read alike.


@torch.no_grad()
def start_from_meanings(networks: Networks, tokenizer: CaptionTokenizer, encoder: TextEncoder) -> None:
    """Add the main components of each token's text embedding to its row of the table of words."""
    texts = [tokenizer.decode([token]) or "-" for token in range(len(tokenizer))]
    vectors = torch.from_numpy(encoder.cached_directions(texts))
    vectors -= vectors.mean(dim=0)
    components = torch.linalg.svd(vectors, full_matrices=False).Vh[: networks.recipe.model.width]
    meanings = _LENGTH * functional.normalize(vectors @ components.T)
    for each in networks.modules():
        if isinstance(each, Vocabulary):
            each.table.mul_(0.5)[:, : len(components)] += meanings.to(each.table)
