"""UAT: Im and Choi, Sensors 22(13), 4817, 2022. See docs/uat.md for the choices made."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from limner.config import FeatureWidths, UatConfig
from limner.networks.base import Cache, CaptionNetwork, Memory, by_item, layer_caches, word_positions
from limner.networks.layers import (
    Attention,
    CausalSelfAttention,
    EncoderLayer,
    FeatureInput,
    FeedForward,
    KeyValue,
    SelfAttention,
    Vocabulary,
    sinusoids,
)


class FeatureGate(nn.Module):
    """Chooses, for each dimension, between a frame's class token and its patch mean (eq. 6-8)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weigh = nn.Linear(2 * width, width, bias=False)

    def forward(self, class_token: Tensor, patch_mean: Tensor) -> Tensor:  # each [items, frames, width]
        share = torch.sigmoid(self.weigh(torch.cat([class_token, patch_mean], dim=-1)))
        return class_token * share + patch_mean * (1 - share)


class DecoderLayer(nn.Module):
    """A channel is one encoder step's output. Without channel attention, only the last is read."""

    def __init__(self, config: UatConfig) -> None:
        super().__init__()
        self.self_attention = CausalSelfAttention(config)
        self.word_norm = nn.LayerNorm(config.width)
        self.frame_norm = nn.LayerNorm(config.width)
        self.cross_attention = Attention(config)
        self.feed_forward = FeedForward(config)
        self.all_channels = config.channel_attention
        if self.all_channels:
            self.channel_self_attention = SelfAttention(config)
            self.channel_norm = nn.LayerNorm(config.width)
            self.channel_attention = Attention(config)

    def remember(self, encoded: Tensor) -> KeyValue:  # [items, frames, channels, width]
        channels = self.channel_self_attention(encoded) if self.all_channels else encoded[:, :, -1:]  # eq. 11
        return self.cross_attention.project(self.frame_norm(channels).transpose(1, 2))

    def forward(self, words: Tensor, video: KeyValue, past: KeyValue | None) -> tuple[Tensor, KeyValue]:
        words, present = self.self_attention(words, past)  # eq. 10
        query = by_item(self.word_norm(words), video)  # [items, words, width]
        # Eq. 12-13: each channel's frames separately, with no residual.
        seen = self.cross_attention(query[:, None], video).transpose(1, 2)  # [items, words, channels, width]
        if self.all_channels:  # eq. 14: each word over its own results
            results = self.channel_attention.project(self.channel_norm(seen))
            seen = self.channel_attention(query[:, :, None], results)
        return self.feed_forward(words + seen.reshape(words.shape)), present  # eq. 15


class Uat(CaptionNetwork):
    def __init__(self, config: UatConfig, widths: FeatureWidths, vocabulary: int) -> None:
        super().__init__()
        self.config = config
        width_of = {"pooled": widths.pooled, "mean": widths.patch}
        self.inputs = nn.ModuleDict({name: FeatureInput(width_of[name], config) for name in config.inputs})
        self.projections = nn.ModuleDict(
            {
                name: nn.Identity()
                if width_of[name] == config.width
                else nn.Linear(width_of[name], config.width)
                for name in config.inputs
            }
        )
        self.gate = FeatureGate(config.width) if config.gate else None
        self.dropout = nn.Dropout(config.dropout)
        # A universal layer adds its encodings at every step, and they would drown quiet words.
        self.vocabulary = (
            Vocabulary(vocabulary, config, 1) if config.shared_layers else Vocabulary(vocabulary, config)
        )
        distinct = 1 if config.shared_layers else config.layers
        self.encoder = nn.ModuleList(EncoderLayer(config) for _ in range(distinct))
        self.decoder = nn.ModuleList(DecoderLayer(config) for _ in range(distinct))

    def encode(self, features: Mapping[str, Tensor]) -> Memory:
        views = [self.projections[name](self.inputs[name](features[name])) for name in self.config.inputs]
        frames = self.dropout(self.gate(*views) if self.gate else views[0])  # [items, frames, width]
        positions = torch.arange(frames.shape[1], device=frames.device)
        channels = []
        for step in range(self.config.layers):
            frames = self.encoder[step % len(self.encoder)](self._locate(frames, positions, step))
            channels.append(frames)
        encoded = torch.stack(channels, dim=2)  # eq. 9
        # A shared layer sees the same channels at every step, so its memory is computed once.
        return [layer.remember(encoded) for layer in self.decoder]  # type: ignore[operator]

    def decode(self, tokens: Tensor, memory: Memory, past: Cache | None = None) -> tuple[Tensor, Cache]:
        words, positions, present = self.vocabulary.embed(tokens), word_positions(tokens, past), []
        for step, cache in enumerate(layer_caches(past, self.config.layers)):
            layer = step % len(self.decoder)
            words, cache = self.decoder[layer](self._locate(words, positions, step), memory[layer], cache)
            present.append(cache)
        return self.vocabulary.logits(words), present

    def _locate(self, x: Tensor, positions: Tensor, step: int) -> Tensor:
        """A universal layer is told the position and the step each time; a plain stack, the position once."""
        width = self.config.width
        if self.config.shared_layers:
            return x + sinusoids(positions, width) + sinusoids(positions.new_full((), step), width)
        return x + sinusoids(positions, width) if step == 0 else x
