"""What training and search need from a captioning network."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from limner.networks.layers import KeyValue

Memory = list[KeyValue]  # the encoded input, projected for each decoder layer; items first
Cache = list[KeyValue]  # the words so far, for each decoder layer; sequences first


class CaptionNetwork(nn.Module):
    """There may be several sequences for each item (beams, say): consecutive rows share one memory."""

    inputs: nn.ModuleDict  # a FeatureInput for each backbone feature that the network reads

    def encode(self, features: Mapping[str, Tensor]) -> Memory:
        """Takes each feature as [items, frames, ...]."""
        raise NotImplementedError

    def decode(self, tokens: Tensor, memory: Memory, past: Cache | None = None) -> tuple[Tensor, Cache]:
        """[sequences, length] -> logits [sequences, length, vocabulary], and the cache to go on from."""
        raise NotImplementedError

    def forward(self, features: Mapping[str, Tensor], tokens: Tensor) -> Tensor:
        return self.decode(tokens, self.encode(features))[0]


def word_positions(tokens: Tensor, past: Cache | None) -> Tensor:
    start = past[0][0].shape[-2] if past else 0
    return torch.arange(start, start + tokens.shape[1], device=tokens.device)


def layer_caches(past: Cache | None, layers: int) -> Sequence[KeyValue | None]:
    return past or [None] * layers


def by_item(words: Tensor, source: KeyValue) -> Tensor:
    """[sequences, length, width] -> [items, all their words, width], so memory is never copied."""
    return words.reshape(source[0].shape[0], -1, words.shape[-1])
