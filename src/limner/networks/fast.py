"""The SigLIP tower of `--quality fast`, which has fewer tokens: it shrinks the picture and merges patches.

A small adapter, which scripts/distil_fast.py trains, makes up for part of what that loses.
"""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from limner.config import BackboneConfig
from limner.networks.backbones import SiglipBackbone

_RANK, _OUTER_RANK = 6, 48  # of the updates inside the layers, and of those before and after them


@dataclass(frozen=True)
class Plan:
    """How a tower's tokens are cut down.

    Attributes:
        left_after: For a share of the layers, the share of the full tower's tokens that is left after them.
        scale: The picture's side is shrunk to this share.
        registers: The patches whose tokens this tower uses as its own notes on the whole picture (Darcet et
            al. 2024). It knows them by their exact position embeddings, so they are never resized or merged.
    """

    left_after: dict[float, float]
    scale: float = 1
    registers: tuple[int, ...] = ()


# Merging costs most in the first layers, where a smaller picture is the better saving.
ANY_TOWER = Plan({4 / 12: 0.72, 6 / 12: 0.52, 8 / 12: 0.38, 10 / 12: 0.26})
# This is for SigLIP 2 base, with its adapter. In a typical picture, each of these registers draws over twice
# the attention of any other patch.
DISTILLED = Plan(
    {4 / 12: 84 / 196, 6 / 12: 60 / 196, 8 / 12: 44 / 196, 10 / 12: 28 / 196},
    scale=11 / 14,
    registers=(1, 13, 28, 41, 55, 153, 167),
)


class Update(nn.Module):
    """A low-rank change to a frozen linear layer (LoRA; Hu et al. 2022). It starts as no change."""

    def __init__(self, outputs: int, inputs: int, rank: int) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.randn(rank, inputs) / math.sqrt(inputs))
        self.up = nn.Parameter(torch.zeros(outputs, rank))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        if self.training:  # Kept apart, the large matrix needs no gradient.
            return functional.linear(inputs, weight, bias) + self.change(inputs)
        return functional.linear(inputs, weight + self.up @ self.down, bias + self.bias)

    def change(self, inputs: Tensor) -> Tensor:
        return functional.linear(functional.linear(inputs, self.down), self.up, self.bias)


class Adapter(nn.Module):
    """All that is trained. Its weights have names of their own, which no release of transformers changes."""

    def __init__(self, tower: Any, tokens: int) -> None:
        super().__init__()
        patches = tower.embeddings.patch_embedding.weight.flatten(1)
        width = len(patches)
        self.positions = nn.Parameter(torch.zeros(tokens, width))
        self.updates = nn.ModuleDict({"patches": Update(width, patches.shape[1], _OUTER_RANK)})
        for depth, layer in enumerate(tower.encoder.layers):
            for name, linear in _linears(layer).items():
                self.updates[f"{name}_{depth}"] = Update(linear.out_features, linear.in_features, _RANK)
        self.output = Update(width, width, _OUTER_RANK)


class FastSiglipBackbone(SiglipBackbone):
    """Every patch comes out again, as the token that it joined."""

    shrink_pixels: Tensor
    shrink_positions: Tensor

    def __init__(self, tower: Any, config: BackboneConfig, plan: Plan, adapted: bool = False) -> None:
        super().__init__(tower, config)
        patches, layers = tower.embeddings.num_patches, len(tower.encoder.layers)
        self.full_side, self.side = math.isqrt(patches), round(math.isqrt(patches) * plan.scale)
        self.registers = list(plan.registers)
        self.left_after = {
            round(depth * layers): max(1, round(share * patches)) for depth, share in plan.left_after.items()
        }
        self.adapter = Adapter(tower, len(self.registers) + self.side**2) if adapted else None
        size, patch = config.preprocessing.size, tower.embeddings.patch_size
        self.register_buffer("shrink_pixels", _resizing(size, self.side * patch), persistent=False)
        self.register_buffer("shrink_positions", self._position_weights(), persistent=False)

    def embed(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        tokens, fixed = self._first_tokens(pixels), len(self.registers)
        # This holds, for each token, the patches that it stands for: [batch, tokens, patches].
        members = torch.eye(int(tokens.shape[1])).to(tokens).expand(tokens.shape[0], -1, -1)
        sizes = members.sum(dim=-1, keepdim=True)
        for depth, layer in enumerate(self.tower.encoder.layers):
            change, attention, keys = self._attend(depth, layer, tokens, sizes)
            tokens = tokens + change
            if (left := self.left_after.get(depth + 1, math.inf)) < int(tokens.shape[1]):
                joins = _joins(
                    keys.detach(), (attention.detach().mean(dim=1) * sizes).sum(dim=1), left, fixed
                )
                sums, sizes, members = joins @ (tokens * sizes), joins @ sizes, joins @ members
                tokens = sums / sizes
            hidden = layer.mlp.activation_fn(self._linear(depth, layer, "expand", layer.layer_norm2(tokens)))
            tokens = tokens + self._linear(depth, layer, "contract", hidden)
        tokens = self.tower.post_layernorm(tokens)
        return self._pool(tokens, sizes), (members.transpose(1, 2) @ tokens)[:, fixed:]

    def _first_tokens(self, pixels: Tensor) -> Tensor:
        embeddings = self.tower.embeddings
        # With the pixels on the right of each product, they are not rounded when the graph is quantised.
        turned = self.shrink_pixels @ (self.shrink_pixels @ pixels).transpose(2, 3)
        patches = turned.unflatten(3, (self.side, -1)).unflatten(2, (self.side, -1))
        patches = patches.permute(0, 4, 2, 1, 5, 3).flatten(3).flatten(1, 2)  # [batch, patches, pixels]
        weights = embeddings.patch_embedding.weight.flatten(1), embeddings.patch_embedding.bias
        positions = self.shrink_positions @ embeddings.position_embedding.weight
        # A register is given an empty patch.
        patches = functional.pad(patches, (0, 0, len(self.registers), 0))
        if not self.adapter:
            return functional.linear(patches, *weights) + positions
        return self.adapter.updates["patches"](patches, *weights) + (positions + self.adapter.positions)

    def _position_weights(self) -> Tensor:
        """Return each token's position as a mix [tokens, patches] of the full tower's positions."""
        side = self.full_side
        exact, plain = torch.eye(side**2), torch.eye(side**2)
        # In the grid, a register's place takes the position of the nearest plain patch.
        places = torch.cartesian_prod(torch.arange(side), torch.arange(side)).float()
        distances = torch.cdist(places[self.registers], places)
        distances[:, self.registers] = math.inf
        plain[self.registers] = exact[distances.argmin(dim=1)]
        shrink = _resizing(side, self.side)
        return torch.cat([exact[self.registers], torch.kron(shrink, shrink) @ plain])

    def _attend(self, depth: int, layer: Any, tokens: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return what a layer's attention adds to the tokens, with its weights and its keys."""
        normed = layer.layer_norm1(tokens)
        parts = [self._linear(depth, layer, name, normed) for name in ("query", "key", "value")]
        queries, keys, values = (
            each.unflatten(2, (layer.self_attn.num_heads, -1)).transpose(1, 2) for each in parts
        )
        # A merged token must draw as much attention as its patches would have together.
        scores = queries @ keys.transpose(2, 3) * layer.self_attn.scale + sizes.log().transpose(1, 2)[:, None]
        attention = scores.softmax(dim=-1)
        mixed = (attention @ values).transpose(1, 2).flatten(2)
        return self._linear(depth, layer, "output", mixed), attention, parts[1]

    def _linear(self, depth: int, layer: Any, name: str, inputs: Tensor) -> Tensor:
        linear = _linears(layer)[name]
        if not self.adapter:
            return linear(inputs)
        return self.adapter.updates[f"{name}_{depth}"](inputs, linear.weight, linear.bias)

    def _pool(self, tokens: Tensor, sizes: Tensor) -> Tensor:
        head = self.tower.head
        probe = head.probe.expand(tokens.shape[0], -1, -1)
        pooled = head.attention(probe, tokens, tokens, key_padding_mask=sizes[..., 0].log())[0]
        pooled = (pooled + head.mlp(head.layernorm(pooled)))[:, 0]
        return pooled + self.adapter.output.change(pooled) if self.adapter else pooled


def _linears(layer: Any) -> dict[str, nn.Linear]:
    attention = layer.self_attn
    return {
        "query": attention.q_proj,
        "key": attention.k_proj,
        "value": attention.v_proj,
        "output": attention.out_proj,
        "expand": layer.mlp.fc1,
        "contract": layer.mlp.fc2,
    }


def _resizing(before: int, after: int) -> Tensor:
    """Return bicubic resizing along one axis as a matrix [after, before], which is quick in any runtime."""
    return functional.interpolate(torch.eye(before)[None, None], (after, before), mode="bicubic")[0, 0]


def _joins(keys: Tensor, weights: Tensor, left: int, fixed: int) -> Tensor:
    """Return a [batch, left, tokens] matrix of 0 and 1, in which each token joins the likest one that stays.

    A token stays if it draws much attention and is unlike every token that draws more (density peaks;
    Rodriguez and Laio 2014). The first `fixed` tokens stay alone.
    """
    count = int(keys.shape[1])
    unit, itself = functional.normalize(keys, dim=-1), torch.eye(count).to(keys)
    is_fixed = torch.arange(count, device=keys.device) < fixed
    likeness = (unit @ unit.transpose(1, 2)).masked_fill(is_fixed[:, None] | is_fixed, -1)
    rival = likeness.masked_fill(weights[:, None] <= weights[..., None], -1).amax(dim=-1)
    # The fixed tokens get falling scores above all others, so that they keep their places.
    head_start = is_fixed * 1e4 * (fixed - torch.arange(count, device=keys.device))
    staying = ((1 - rival) * weights + head_start).topk(left).indices
    chosen = (staying[..., None] == torch.arange(count, device=keys.device)).to(keys.dtype)
    nearest = (chosen @ (likeness + 3 * itself)).argmax(dim=1, keepdim=True)
    return (nearest == torch.arange(left, device=keys.device)[:, None]).to(keys.dtype)
