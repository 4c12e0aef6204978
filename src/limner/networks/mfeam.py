"""MFEAM: Cui and Zhang, Applied Sciences 15(15), 8368, 2025. See docs/mfeam.md for the choices made."""

import math
from collections.abc import Mapping
from functools import partial

from torch import Tensor, nn
from torch.nn import functional

from limner.config import FeatureWidths, MfeamConfig
from limner.networks.base import Cache, CaptionNetwork, Memory, by_item, layer_caches, word_positions
from limner.networks.layers import (
    Attention,
    CausalSelfAttention,
    EncoderLayer,
    FeatureInput,
    FeedForward,
    KeyValue,
    Vocabulary,
    sinusoids,
)


def self_enhance(weights: Tensor, visible: Tensor | None, gamma: float) -> Tensor:
    """Scales a query's weights up the flatter they are (eq. 4-5). Renormalising would undo it."""
    unmasked = weights if visible is None else weights.masked_fill(~visible, math.inf)
    flatness = 1 - weights.amax(dim=-1, keepdim=True) + unmasked.amin(dim=-1, keepdim=True)
    return (flatness.exp() + 1) * gamma * weights


def sliding_window(weights: Tensor, _visible: Tensor | None, strength: float) -> Tensor:
    """Sharpens each word's and head's map over the square grid of visual features (eq. 6-7).

    Strength 1 is the paper's kernel. Replicated edges keep the sum of the weights at 1.
    """
    side = math.isqrt(int(weights.shape[-1]))
    centre = weights.reshape(-1, side, side)
    padded = functional.pad(centre, (1, 1, 1, 1), mode="replicate")
    neighbours = padded[:, :-2, 1:-1] + padded[:, 2:, 1:-1] + padded[:, 1:-1, :-2] + padded[:, 1:-1, 2:]
    return (centre + strength * (4 * centre - neighbours)).reshape(weights.shape)


class FeatureExpander(nn.Module):
    """The two-layer MLP that turns one image embedding into n features (eq. 2)."""

    def __init__(self, embedding_width: int, config: MfeamConfig) -> None:
        super().__init__()
        self.width = config.width
        self.hidden = nn.Linear(embedding_width, config.mlp_width)
        self.output = nn.Linear(config.mlp_width, config.pooled_features * config.width)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, embedding: Tensor) -> Tensor:  # [items, embedding width] -> [items, n, width]
        features = self.output(self.dropout(functional.gelu(self.hidden(embedding))))
        return features.reshape(embedding.shape[0], -1, self.width)


class DecoderLayer(nn.Module):
    """With `enhanced`, the textual and the visual view each join the residual stream (eq. 8-9)."""

    def __init__(self, config: MfeamConfig, enhanced: bool) -> None:
        super().__init__()
        self.self_attention = CausalSelfAttention(config)
        self.cross_norm = nn.LayerNorm(config.width)
        self.cross_attention = Attention(config)
        self.feed_forward = FeedForward(config)
        self.textual_view = self.visual_view = None
        if enhanced and config.self_enhanced:
            self.textual_view = partial(self_enhance, gamma=config.gamma)
        if enhanced and config.sliding_window:
            self.visual_view = partial(sliding_window, strength=config.sliding_window)

    def forward(self, words: Tensor, image: KeyValue, past: KeyValue | None) -> tuple[Tensor, KeyValue]:
        words, present = self.self_attention(words, past, self.textual_view)
        seen = self.cross_attention(by_item(self.cross_norm(words), image), image, reweight=self.visual_view)
        return self.feed_forward(words + seen.reshape(words.shape)), present


class Mfeam(CaptionNetwork):
    """The student, or the teacher: the same parameters and wiring, with enhanced attention."""

    def __init__(self, config: MfeamConfig, widths: FeatureWidths, vocabulary: int, teacher: bool) -> None:
        super().__init__()
        self.config = config
        self.embed_image: nn.Module
        if config.features == "pooled":
            self.inputs = nn.ModuleDict({"pooled": FeatureInput(widths.pooled, config)})
            self.embed_image = FeatureExpander(widths.pooled, config)
        else:
            self.inputs = nn.ModuleDict({"grid": FeatureInput(widths.patch, config)})
            self.embed_image = nn.Linear(widths.patch, config.width)
        self.encoder = nn.Sequential(*(EncoderLayer(config) for _ in range(config.encoder_layers)))
        self.encoder_norm = nn.LayerNorm(config.width)
        self.vocabulary = Vocabulary(vocabulary, config)
        enhanced = teacher or config.enhance_student
        self.instance = nn.ModuleList(DecoderLayer(config, enhanced) for _ in range(config.decoder_layers))
        self.relationship = nn.ModuleList(
            DecoderLayer(config, enhanced) for _ in range(config.decoder_layers)
        )

    @property
    def decoder_layers(self) -> list[DecoderLayer]:
        return [*self.instance, *self.relationship]

    def encode(self, features: Mapping[str, Tensor]) -> Memory:
        name = self.config.features
        image = self.embed_image(self.inputs[name](features[name][:, 0]))  # [items, n, width]
        context = self.encoder_norm(self.encoder(image))
        return [layer.cross_attention.project(context) for layer in self.decoder_layers]

    def decode(self, tokens: Tensor, memory: Memory, past: Cache | None = None) -> tuple[Tensor, Cache]:
        embedded = self.vocabulary.embed(tokens) + sinusoids(word_positions(tokens, past), self.config.width)
        layers, depth = self.decoder_layers, self.config.decoder_layers
        words, outputs, present = embedded, list[Tensor](), []
        for index, (layer, cache) in enumerate(zip(layers, layer_caches(past, len(layers)), strict=True)):
            if self.config.grouped and index >= depth:
                # The relationship decoder starts from the words again, and its layer i is guided
                # by instance layer i (eq. 10-11).
                words = (embedded if index == depth else words) + outputs[index - depth]
            words, cache = layer(words, memory[index], cache)
            outputs.append(words)
            present.append(cache)
        return self.vocabulary.logits(words), present
