"""The interface of a captioning network, and the pre-norm transformer layers that MFEAM and UAT share."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from limner.config import END, TransformerConfig

KeyValue = tuple[Tensor, Tensor]  # each [..., heads, length, head width]
Memory = list[KeyValue]  # the encoded input as each decoder layer reads it, with a row for each item
Cache = list[KeyValue]  # the earlier words as each decoder layer reads them, with a row for each sequence
Reweight = Callable[[Tensor, Tensor | None], Tensor]  # (attention weights, mask of visible keys) -> weights

# The initial logits are kept small: with a standard deviation of 1, the tied word table would make an
# untrained network sure that each word follows itself.
LOGIT_INIT_STD = 1 / 3


class CaptionNetwork(nn.Module):
    """What training and beam search need from a captioning network.

    An item is one image or clip. It may have several token sequences, such as the beams of a search.
    These lie in consecutive rows and share the item's memory.
    """

    inputs: nn.ModuleDict  # holds a FeatureInput for each backbone feature that the network reads

    def encode(self, features: Mapping[str, Tensor]) -> Memory:
        """Turn the backbone's features, each [items, frames, ...], into the memory that `decode` reads."""
        raise NotImplementedError

    def decode(self, tokens: Tensor, memory: Memory, past: Cache | None = None) -> tuple[Tensor, Cache]:
        """Return logits [sequences, length, vocabulary] for tokens [sequences, length], and the new cache."""
        raise NotImplementedError

    def forward(self, features: Mapping[str, Tensor], tokens: Tensor) -> Tensor:
        return self.decode(tokens, self.encode(features))[0]


def word_positions(tokens: Tensor, past: Cache | None) -> Tensor:
    """Return the positions of `tokens` in their caption, counting on from the words in the cache."""
    start = past[0][0].shape[-2] if past else 0
    return torch.arange(start, start + tokens.shape[1], device=tokens.device)


def group_by_item(words: Tensor, source: KeyValue) -> Tensor:
    """Reshape [sequences, length, width] to [items, words, width].

    All of an item's sequences can then attend to its memory without the memory being copied for each.
    """
    return words.reshape(source[0].shape[0], -1, words.shape[-1])


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """Encode positions [...] as interleaved sines and cosines [..., width]."""
    rates = torch.exp(torch.arange(0, width, 2, device=positions.device) * (-math.log(10_000) / width))
    angles = positions[..., None] * rates
    return torch.stack([angles.sin(), angles.cos()], dim=-1).reshape(*positions.shape, width)


class FeatureInput(nn.Module):
    """Puts a backbone's features on the scale of word embeddings, and adds noise in training."""

    mean: Tensor
    scale: Tensor

    def __init__(self, width: int, config: TransformerConfig) -> None:
        super().__init__()
        self.standardize = config.standardize
        self.noise = config.feature_noise
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(()))

    def calibrate(self, sample: Tensor) -> None:  # [..., width]
        """Measure the mean and the scale that `forward` standardises by, on a sample of training features."""
        unit = functional.normalize(sample.flatten(0, -2), dim=-1)
        self.mean.copy_(unit.mean(dim=0))
        # Without a lower limit, near-identical pictures would give a scale that magnifies rounding errors.
        self.scale.copy_((unit - self.mean).square().mean().sqrt().clamp(min=1e-3))

    def forward(self, features: Tensor) -> Tensor:
        if self.standardize:
            features = (functional.normalize(features, dim=-1) - self.mean) / self.scale
        if self.training and self.noise:
            features = features + self.noise * torch.randn_like(features)
        return features


class Attention(nn.Module):
    """Multi-head attention. Keys and values come from a separate call, `project`, so they can be cached."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.head_width = config.width // config.heads
        self.query = nn.Linear(config.width, config.width)
        self.key_value = nn.Linear(config.width, 2 * config.width)
        self.output = nn.Linear(config.width, config.width)
        self.dropout = nn.Dropout(config.dropout)

    def project(self, source: Tensor) -> KeyValue:  # [..., length, width]
        keys, values = self.key_value(source).chunk(2, dim=-1)
        return self._split_heads(keys), self._split_heads(values)

    def forward(
        self, x: Tensor, source: KeyValue, visible: Tensor | None = None, reweight: Reweight | None = None
    ) -> Tensor:  # [..., queries, width]
        """Attend from `x` to the keys of `source` that are `visible`. Their leading axes broadcast."""
        keys, values = source
        queries = self._split_heads(self.query(x))
        if x.is_cuda and x.ndim == 3 and reweight is None:  # the fused kernel is no faster on a CPU
            mixed = functional.scaled_dot_product_attention(queries, keys, values, visible)
        else:
            scores = queries @ keys.transpose(-1, -2) / math.sqrt(self.head_width)
            weights = (scores if visible is None else scores.masked_fill(~visible, -math.inf)).softmax(dim=-1)
            mixed = (weights if reweight is None else reweight(weights, visible)) @ values
        mixed = mixed.transpose(-2, -3)
        return self.dropout(self.output(mixed.reshape(*mixed.shape[:-2], self.heads * self.head_width)))

    def _split_heads(self, x: Tensor) -> Tensor:
        return x.reshape(*x.shape[:-1], self.heads, self.head_width).transpose(-2, -3)


class SelfAttention(nn.Module):
    """A residual sublayer in which every position along the second-last axis attends to all of them."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(config.width)
        self.attention = Attention(config)

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm(x)
        return x + self.attention(normed, self.attention.project(normed))


class CausalSelfAttention(SelfAttention):
    """Each word attends to itself and to those before it, whose keys and values are in `past`."""

    def forward(  # type: ignore[override]
        self, words: Tensor, past: KeyValue | None, reweight: Reweight | None = None
    ) -> tuple[Tensor, KeyValue]:
        normed = self.norm(words)
        keys, values = self.attention.project(normed)
        if past is not None:
            keys, values = torch.cat([past[0], keys], dim=-2), torch.cat([past[1], values], dim=-2)
        new, total = words.shape[-2], keys.shape[-2]
        visible = None  # a single new word may see every key, so it needs no mask
        if new > 1:
            visible = torch.ones(new, total, dtype=torch.bool, device=words.device).tril(total - new)
        return words + self.attention(normed, (keys, values), visible, reweight), (keys, values)


class FeedForward(nn.Module):
    """A residual sublayer of two linear maps with a ReLU between them."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(config.width)
        self.expand = nn.Linear(config.width, config.feed_forward)
        self.contract = nn.Linear(config.feed_forward, config.width)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.dropout(self.contract(self.expand(self.norm(x)).relu()))


class EncoderLayer(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.self_attention = SelfAttention(config)
        self.feed_forward = FeedForward(config)

    def forward(self, x: Tensor) -> Tensor:
        return self.feed_forward(self.self_attention(x))


class Vocabulary(nn.Module):
    """Embeds tokens and computes logits, with one table of weights for both."""

    def __init__(self, size: int, config: TransformerConfig, init_std: float = LOGIT_INIT_STD) -> None:
        """Embeddings start with the standard deviation `init_std`, and logits with LOGIT_INIT_STD."""
        super().__init__()
        self.table = nn.Parameter(torch.randn(size, config.width) * init_std / math.sqrt(config.width))
        self.bias = nn.Parameter(torch.zeros(size))
        self.norm = nn.LayerNorm(config.width)
        nn.init.constant_(self.norm.weight, LOGIT_INIT_STD / init_std)
        self.dropout = nn.Dropout(config.dropout)

    def embed(self, tokens: Tensor) -> Tensor:  # [...] -> [..., width]
        return self.dropout(functional.embedding(tokens, self.table) * math.sqrt(self.table.shape[1]))

    def logits(self, words: Tensor) -> Tensor:  # [..., width] -> [..., vocabulary]
        return functional.linear(self.norm(words), self.table, self.bias)


def best_tokens(distribution: Tensor, count: Any) -> tuple[Tensor, Tensor]:
    """Return the end token and the `count` likeliest others of each row, and their log probabilities."""
    is_end = torch.arange(int(distribution.shape[-1]), device=distribution.device) == END
    ids = distribution.masked_fill(is_end, torch.inf).topk(count + 1).indices
    return ids, distribution.gather(-1, ids)
