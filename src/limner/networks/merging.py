"""Token merging (Bolya et al. 2023): spend fewer FLOPs in a SigLIP tower by joining patches that agree."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# Each key is a share of the layers, and its value the share of the tokens that is left after them.
SCHEDULE = {3 / 12: 0.82, 5 / 12: 0.66, 7 / 12: 0.52, 9 / 12: 0.4}


class MergingEncoder(nn.Module):
    """Takes the place of a tower's stack of layers. Every patch comes out again, as the token it joined."""

    def __init__(self, layers: Sequence[Any]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.left_after = {round(depth * len(layers)): share for depth, share in SCHEDULE.items()}

    def forward(self, inputs_embeds: Tensor, **_: Any) -> Any:  # [batch, patches, width]
        tokens = inputs_embeds
        patches = int(tokens.shape[1])
        members = torch.eye(patches).to(tokens).expand(tokens.shape[0], -1, -1)  # [batch, tokens, patches]
        bias = None
        for done, layer in enumerate(self.layers, 1):
            tokens = layer(tokens, bias)
            if done in self.left_after and done < len(self.layers):
                keys = _mean_keys(self.layers[done], tokens)
                joins = _joins(keys, max(1, round(self.left_after[done] * patches)))
                sums = joins @ (tokens * members.sum(-1, keepdim=True))
                members = joins @ members
                sizes = members.sum(-1, keepdim=True)
                tokens = sums / sizes
                # A merged token must draw as much attention as its patches would have together.
                bias = sizes.log().transpose(1, 2)[:, None]
        return SimpleNamespace(
            last_hidden_state=members.transpose(1, 2) @ tokens, hidden_states=None, attentions=None
        )


def _mean_keys(layer: Any, tokens: Tensor) -> Tensor:
    """Return a layer's attention keys, averaged over its heads. They show which tokens it treats alike."""
    keys, heads = layer.self_attn.k_proj, layer.self_attn.num_heads
    weight = keys.weight.reshape(heads, -1, keys.in_features).mean(dim=0)
    return functional.linear(layer.layer_norm1(tokens), weight, keys.bias.reshape(heads, -1).mean(dim=0))


def _joins(tokens: Tensor, left: int) -> Tensor:
    """Return a [batch, left, tokens] matrix of 0 and 1, in which even tokens join their nearest odd ones."""
    count = int(tokens.shape[1])
    unit = functional.normalize(tokens, dim=-1)
    places = torch.arange(count, device=tokens.device)
    even, odd = places[::2], places[1::2].expand(tokens.shape[0], -1)
    likeness, nearest = (unit[:, ::2] @ unit[:, 1::2].transpose(1, 2)).max(dim=-1)
    staying = likeness.topk(max(left - count // 2, 0), largest=False).indices  # among the even ones
    stays = (staying[..., None] == even // 2).any(dim=1)
    goes_to = torch.where(stays, even, 2 * nearest + 1)
    kept = torch.cat([2 * staying, odd], dim=1)[..., None]
    joins = torch.cat([kept == goes_to[:, None], kept == odd[:, None]], dim=-1).to(tokens.dtype)
    return joins[..., torch.cat([even, places[1::2]]).argsort()]
