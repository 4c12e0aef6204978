"""MFEAM: Cui and Zhang, Applied Sciences 15(15), 8368, 2025.

docs/reference/mfeam.md has the choices made.
"""

import math
from collections.abc import Mapping
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from limner.config import FeatureWidths, MfeamConfig
from limner.networks import layers
from limner.networks.layers import Cache, KeyValue, Memory
from limner.networks.pointer import ConceptPointer, PointerNetwork

_PLACE_SCALE = 0.25  # A cell's place must not drown out its content at the start of training.


def self_enhance(weights: Tensor, visible: Tensor | None, gamma: float) -> Tensor:
    """Scale a query's attention weights [..., queries, keys] up more, the flatter they are (eq. 4-5).

    The weights are not renormalised afterwards, because that would undo the scaling.
    """
    unmasked = weights if visible is None else weights.masked_fill(~visible, math.inf)
    flatness = 1 - weights.amax(dim=-1, keepdim=True) + unmasked.amin(dim=-1, keepdim=True)
    return (flatness.exp() + 1) * gamma * weights


def sliding_window(weights: Tensor, _visible: Tensor | None, strength: float, others: int = 0) -> Tensor:
    """Sharpen each word's and head's attention weights over the square grid of visual features (eq. 6-7).

    A strength of 1 gives the paper's kernel. The edges are replicated so that the weights still sum to 1.
    The weights of any `others`, such as concepts, come after the grid's and stay as they are.
    """
    if others:
        grid = sliding_window(weights[..., :-others], None, strength)
        return torch.cat([grid, weights[..., -others:]], dim=-1)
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
    """Self-attention, cross-attention to the image, and a feed-forward sublayer.

    With `enhanced`, the textual view reweights the self-attention and the visual view the cross-attention.
    The two views are fused by each adding its output to the residual stream (eq. 8-9).
    """

    def __init__(self, config: MfeamConfig, enhanced: bool) -> None:
        super().__init__()
        self.self_attention = layers.CausalSelfAttention(config)
        self.cross_norm = nn.LayerNorm(config.width)
        self.cross_attention = layers.Attention(config)
        self.feed_forward = layers.FeedForward(config)
        self.textual_view = self.visual_view = None
        if enhanced and config.self_enhanced:
            self.textual_view = partial(self_enhance, gamma=config.gamma)
        if enhanced and config.sliding_window:
            others = config.concepts + (config.pooled_features if config.features == "both" else 0)
            self.visual_view = partial(sliding_window, strength=config.sliding_window, others=others)

    def forward(self, words: Tensor, image: KeyValue, past: KeyValue | None) -> tuple[Tensor, KeyValue]:
        words, present = self.self_attention(words, past, self.textual_view)  # [sequences, length, width]
        query = layers.group_by_item(self.cross_norm(words), image)  # [items, words, width]
        attended = self.cross_attention(query, image, reweight=self.visual_view)
        return self.feed_forward(words + attended.reshape(words.shape)), present


class Mfeam(PointerNetwork):
    """MFEAM's student or its teacher. They have the same parameters, but the teacher enhances attention."""

    def __init__(self, config: MfeamConfig, widths: FeatureWidths, vocabulary: int, teacher: bool) -> None:
        super().__init__()
        self.config = config
        self.embed_image: nn.Module
        sizes = {"pooled": widths.pooled, "grid": widths.patch}
        self.inputs = nn.ModuleDict(
            {name: layers.FeatureInput(sizes[name], config) for name in config.inputs}
        )
        if config.features == "grid":
            self.embed_image = nn.Linear(widths.patch, config.width)
        else:
            self.embed_image = FeatureExpander(widths.pooled, config)
        self.embed_grid = nn.Linear(widths.patch, config.width) if config.features == "both" else None
        self.encoder = nn.Sequential(*(layers.EncoderLayer(config) for _ in range(config.encoder_layers)))
        self.encoder_norm = nn.LayerNorm(config.width)
        self.vocabulary = layers.Vocabulary(vocabulary, config)
        enhanced = teacher or config.enhance_student
        depth = config.decoder_layers
        self.instance = nn.ModuleList(DecoderLayer(config, enhanced) for _ in range(depth))
        self.relationship = nn.ModuleList(DecoderLayer(config, enhanced) for _ in range(depth))
        self.pointer = ConceptPointer(widths.pooled, config) if config.concepts else None

    @property
    def decoder_layers(self) -> list[DecoderLayer]:
        return [*self.instance, *self.relationship]

    def encode(self, features: Mapping[str, Tensor]) -> Memory:
        name = self.config.inputs[0]
        image = self.embed_image(self.inputs[name](features[name][:, 0]))  # [items, n, width], eq. 1-2
        if self.embed_grid:
            cells = self.embed_grid(self.inputs["grid"](self._some_hidden(features["grid"][:, 0])))
            places = layers.sinusoids(torch.arange(cells.shape[1], device=cells.device), self.config.width)
            image = torch.cat([cells + _PLACE_SCALE * places, image], dim=1)
        context = self.encoder_norm(self.encoder(image))
        copy_tokens = []
        if self.pointer:
            concepts = self.pointer(features["concepts"][:, 0])
            context, copy_tokens = torch.cat([context, concepts], dim=1), [self.pointer.tokens(concepts)]
        return [layer.cross_attention.project(context) for layer in self.decoder_layers] + copy_tokens

    def _some_hidden(self, grids: Tensor) -> Tensor:
        """Captions alone have a grid of zeros. What they teach carries over if some pictures have one too."""
        if not (self.training and self.config.grid_dropout):
            return grids
        return grids * (torch.rand(len(grids), 1, 1, device=grids.device) >= self.config.grid_dropout)

    def decode(self, tokens: Tensor, memory: Memory, past: Cache | None = None) -> tuple[Tensor, Cache]:
        """Run the instance decoder, and then the relationship decoder that it guides (eq. 10-11)."""
        positions = layers.sinusoids(layers.word_positions(tokens, past), self.config.width)
        words = embedded = self.embed_words(tokens, memory) + positions  # [sequences, length, width]
        depth = self.config.decoder_layers
        streams = [embedded]  # each layer's output follows
        present = []
        for index, layer in enumerate(self.decoder_layers):
            if self.config.grouped and index >= depth:
                # The relationship decoder starts from the words again, and its layer i is guided
                # by instance layer i.
                guide = self._guide(streams[index - depth], streams[index - depth + 1])
                words = (embedded if index == depth else words) + guide
            words, cache = layer(words, memory[index], past[index] if past else None)
            streams.append(words)
            present.append(cache)
        return self.word_logits(words, memory), present

    def _guide(self, before: Tensor, after: Tensor) -> Tensor:
        """An instance layer's whole output holds the words and all earlier layers, which then count again."""
        if self.config.guide == "normalized":
            return functional.layer_norm(after, [self.config.width])
        return after - before if self.config.guide == "change" else after
