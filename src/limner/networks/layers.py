"""Transformer parts that both models share. Every sublayer is pre-norm."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from limner.config import TransformerConfig

KeyValue = tuple[Tensor, Tensor]  # each [..., heads, length, head width]
Reweight = Callable[[Tensor, Tensor | None], Tensor]  # (attention weights, mask of visible keys) -> weights

# The logits' first deviation. At 1, a tied table makes a fresh network sure that each word follows itself.
_QUIET = 1 / 3


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """[...] -> [..., width]: sines and cosines, interleaved."""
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
        unit = functional.normalize(sample.flatten(0, -2), dim=-1)
        self.mean.copy_(unit.mean(dim=0))
        # The floor keeps a set of near-identical pictures from magnifying rounding errors.
        self.scale.copy_((unit - self.mean).square().mean().sqrt().clamp(min=1e-3))

    def forward(self, features: Tensor) -> Tensor:
        if self.standardize:
            features = (functional.normalize(features, dim=-1) - self.mean) / self.scale
        if self.training and self.noise:
            features = features + self.noise * torch.randn_like(features)
        return features


class Attention(nn.Module):
    """Multi-head attention. Keys and values are projected apart from queries, so they can be kept."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.heads, self.head_width = config.heads, config.width // config.heads
        self.query = nn.Linear(config.width, config.width)
        self.key_value = nn.Linear(config.width, 2 * config.width)
        self.output = nn.Linear(config.width, config.width)
        self.dropout = nn.Dropout(config.dropout)

    def project(self, source: Tensor) -> KeyValue:  # [..., length, width]
        keys, values = self.key_value(source).chunk(2, dim=-1)
        return self._split_heads(keys), self._split_heads(values)

    def forward(
        self, x: Tensor, source: KeyValue, visible: Tensor | None = None, reweight: Reweight | None = None
    ) -> Tensor:  # [..., queries, width]; leading axes broadcast against the source's
        keys, values = source
        queries = self._split_heads(self.query(x))
        if x.is_cuda and x.ndim == 3 and reweight is None:  # on a CPU, fusing gains nothing at these lengths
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
    """Every position attends to all along the second-last axis; residual."""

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
        visible = (
            torch.ones(new, total, dtype=torch.bool, device=words.device).tril(total - new)
            if new > 1
            else None
        )
        return words + self.attention(normed, (keys, values), visible, reweight), (keys, values)


class FeedForward(nn.Module):
    """Two layers with a ReLU; residual."""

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
    """Tokens to vectors and vectors to logits, through one tied table."""

    def __init__(self, size: int, config: TransformerConfig, loudness: float = _QUIET) -> None:
        """`loudness` is the deviation that a word's embedding starts with."""
        super().__init__()
        self.table = nn.Parameter(torch.randn(size, config.width) * loudness / math.sqrt(config.width))
        self.bias = nn.Parameter(torch.zeros(size))
        self.norm = nn.LayerNorm(config.width)
        nn.init.constant_(self.norm.weight, _QUIET / loudness)
        self.dropout = nn.Dropout(config.dropout)

    def embed(self, tokens: Tensor) -> Tensor:
        return self.dropout(functional.embedding(tokens, self.table) * math.sqrt(self.table.shape[1]))

    def logits(self, words: Tensor) -> Tensor:
        return functional.linear(self.norm(words), self.table, self.bias)
