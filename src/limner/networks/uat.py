"""UAT: Im and Choi, Sensors 22(13), 4817, 2022. See docs/reference/uat.md for the choices made."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from limner.config import FeatureWidths, UatConfig
from limner.networks import layers
from limner.networks.layers import Cache, KeyValue, Memory
from limner.networks.pointer import ConceptPointer, PointerNetwork


class FeatureGate(nn.Module):
    """Chooses, for each dimension, between a frame's class token and its patch mean (eq. 6-8)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weigh = nn.Linear(2 * width, width, bias=False)

    def forward(self, class_token: Tensor, patch_mean: Tensor) -> Tensor:  # each [items, frames, width]
        share = torch.sigmoid(self.weigh(torch.cat([class_token, patch_mean], dim=-1)))
        return class_token * share + patch_mean * (1 - share)


class DecoderLayer(nn.Module):
    """One step of the decoder (eq. 10-15).

    The paper calls the output of each encoder step a channel. With channel attention the layer reads all
    the channels, and without it only the last.
    """

    def __init__(self, config: UatConfig) -> None:
        super().__init__()
        self.self_attention = layers.CausalSelfAttention(config)
        self.word_norm = nn.LayerNorm(config.width)
        self.frame_norm = nn.LayerNorm(config.width)
        self.cross_attention = layers.Attention(config)
        self.feed_forward = layers.FeedForward(config)
        self.all_channels = config.channel_attention
        self.channel_residual = config.channel_residual
        if self.all_channels:
            self.channel_self_attention = layers.SelfAttention(config)
            self.channel_norm = nn.LayerNorm(config.width)
            self.channel_attention = layers.Attention(config)

    def project_memory(self, encoded: Tensor) -> KeyValue:  # [items, frames, channels, width]
        """Compute the keys and values of each channel's frames, which do not depend on the words."""
        channels = self.channel_self_attention(encoded) if self.all_channels else encoded[:, :, -1:]  # eq. 11
        return self.cross_attention.project(self.frame_norm(channels).transpose(1, 2))

    def forward(self, words: Tensor, video: KeyValue, past: KeyValue | None) -> tuple[Tensor, KeyValue]:
        words, present = self.self_attention(words, past)  # eq. 10
        query = layers.group_by_item(self.word_norm(words), video)  # [items, words, width]
        # The words attend to each channel's frames separately, giving [items, words, channels, width].
        attended = self.cross_attention(query[:, None], video).transpose(1, 2)  # eq. 12-13
        if self.all_channels:  # each word attends to its own results from the channels (eq. 14)
            results = self.channel_attention.project(self.channel_norm(attended))
            mixed = self.channel_attention(query[:, :, None], results)
            # Without the residual, the video reaches the words only through two attentions in a row.
            attended = attended.mean(dim=2, keepdim=True) + mixed if self.channel_residual else mixed
        return self.feed_forward(words + attended.reshape(words.shape)), present  # eq. 15


class Uat(PointerNetwork):
    """The video captioner. With `shared_layers` it is a universal transformer, which repeats one layer."""

    def __init__(self, config: UatConfig, widths: FeatureWidths, vocabulary: int) -> None:
        super().__init__()
        self.config = config
        self.inputs = nn.ModuleDict()
        self.projections = nn.ModuleDict()
        for name in config.inputs:
            width = widths.pooled if name == "pooled" else widths.patch
            self.inputs[name] = layers.FeatureInput(width, config)
            same_width = width == config.width
            self.projections[name] = nn.Identity() if same_width else nn.Linear(width, config.width)
        self.gate = FeatureGate(config.width) if config.gate else None
        self.dropout = nn.Dropout(config.dropout)
        self.repeats_sinusoids = config.shared_layers and config.step_encoding == "sinusoids"
        init_std = 1 if self.repeats_sinusoids else layers.LOGIT_INIT_STD  # They would swamp small words.
        self.vocabulary = layers.Vocabulary(vocabulary, config, init_std)
        distinct = 1 if config.shared_layers else config.layers
        self.encoder = nn.ModuleList(layers.EncoderLayer(config) for _ in range(distinct))
        self.decoder = nn.ModuleList(DecoderLayer(config) for _ in range(distinct))
        self.pointer = ConceptPointer(widths.pooled, config) if config.concepts else None
        self.steps = None
        if config.shared_layers and not self.repeats_sinusoids:
            # They start at zero, so that at first they take nothing from the video's share of the stream.
            self.steps = nn.ParameterDict(
                {part: torch.zeros(config.layers, config.width) for part in ("encoder", "decoder")}
            )

    def encode(self, features: Mapping[str, Tensor]) -> Memory:
        views = [self.projections[name](self.inputs[name](features[name])) for name in self.config.inputs]
        frames = self.dropout(self.gate(*views) if self.gate else views[0])  # [items, frames, width]
        positions = torch.arange(frames.shape[1], device=frames.device)
        channels = []
        for step in range(self.config.layers):
            frames = self._add_encodings(frames, positions, "encoder", step)
            frames = self.encoder[step % len(self.encoder)](frames)
            channels.append(frames)
        encoded = torch.stack(channels, dim=2)  # [items, frames, channels, width], eq. 9
        copy_tokens = []
        if self.pointer:  # In every channel, the concepts follow the frames.
            concepts = self.pointer(features["concepts"][:, 0])
            encoded = torch.cat([encoded, torch.stack([concepts] * len(channels), dim=2)], dim=1)
            copy_tokens = [self.pointer.tokens(concepts)]
        # A shared layer sees the same channels at every step, so its memory is computed once.
        return [layer.project_memory(encoded) for layer in self.decoder] + copy_tokens  # type: ignore[operator]

    def decode(self, tokens: Tensor, memory: Memory, past: Cache | None = None) -> tuple[Tensor, Cache]:
        words = self.embed_words(tokens, memory)  # [sequences, length, width]
        positions = layers.word_positions(tokens, past)
        present = []
        for step in range(self.config.layers):
            index = step % len(self.decoder)
            words = self._add_encodings(words, positions, "decoder", step)
            words, cache = self.decoder[index](words, memory[index], past[step] if past else None)
            present.append(cache)
        return self.word_logits(words, memory), present

    def _add_encodings(self, x: Tensor, positions: Tensor, part: str, step: int) -> Tensor:
        """Tell a layer the positions and, if it is applied again and again, the step (eq. 16).

        The stream is never rescaled, so sinusoids that are added at every step pile up and drown the input.
        """
        if self.repeats_sinusoids or step == 0:
            x = x + layers.sinusoids(positions, self.config.width)
        if self.repeats_sinusoids:
            x = x + layers.sinusoids(positions.new_full((), step), self.config.width)
        return x + self.steps[part][step] if self.steps else x
