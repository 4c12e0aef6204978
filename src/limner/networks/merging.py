"""Token merging (Bolya et al. 2023): spend fewer FLOPs in a SigLIP tower by joining patches that agree."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# After this share of the layers -> the share of the patches that is left.
SCHEDULE = {3 / 12: 0.82, 5 / 12: 0.66, 7 / 12: 0.52, 9 / 12: 0.4}


class MergingEncoder(nn.Module):
    """Takes the place of a tower's stack of layers. Every patch comes out again, as the token it joined."""

    def __init__(self, layers: Sequence[Any]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.left_after = {round(depth * len(layers)): share for depth, share in SCHEDULE.items()}
        self.keys = nn.ModuleList(_mean_keys(layer) for layer in layers)

    def forward(self, inputs_embeds: Tensor, **_: Any) -> Any:  # [batch, patches, width]
        tokens, patches = inputs_embeds, int(inputs_embeds.shape[1])
        members = torch.eye(patches).to(tokens).expand(tokens.shape[0], -1, -1)  # [batch, tokens, patches]
        bias = None
        for done, layer in enumerate(self.layers, 1):
            tokens = layer(tokens, bias)
            if done in self.left_after and done < len(self.layers):
                joins = _joins(self.keys[done](tokens), max(1, round(self.left_after[done] * patches)))
                sums, members = joins @ (tokens * members.sum(-1, keepdim=True)), joins @ members
                sizes = members.sum(-1, keepdim=True)
                # A token draws as much attention as its patches would have.
                tokens, bias = sums / sizes, sizes.log().transpose(1, 2)[:, None]
        return SimpleNamespace(
            last_hidden_state=members.transpose(1, 2) @ tokens, hidden_states=None, attentions=None
        )


def _mean_keys(layer: Any) -> nn.Module:
    """A layer's attention keys, averaged over its heads. They say which tokens it would treat alike."""
    full, heads = layer.self_attn.k_proj, layer.self_attn.num_heads
    mean = nn.Linear(full.in_features, full.out_features // heads, device="meta")
    mean.weight, mean.bias = (
        nn.Parameter(each.detach().unflatten(0, (heads, -1)).mean(dim=0)) for each in (full.weight, full.bias)
    )
    return nn.Sequential(layer.layer_norm1, mean)


def _joins(tokens: Tensor, left: int) -> Tensor:
    """[batch, left, tokens], of 0 and 1: the even tokens most like an odd one each join that one."""
    count, unit = int(tokens.shape[1]), functional.normalize(tokens, dim=-1)
    places = torch.arange(count, device=tokens.device)
    even, odd = places[::2], places[1::2].expand(tokens.shape[0], -1)
    likeness, nearest = (unit[:, ::2] @ unit[:, 1::2].transpose(1, 2)).max(dim=-1)
    staying = likeness.topk(max(left - count // 2, 0), largest=False).indices  # among the even ones
    stays = (staying[..., None] == even // 2).any(dim=1)
    goes_to = torch.where(stays, even, 2 * nearest + 1)
    kept = torch.cat([2 * staying, odd], dim=1)[..., None]
    joins = torch.cat([kept == goes_to[:, None], kept == odd[:, None]], dim=-1).to(tokens.dtype)
    return joins[..., torch.cat([even, places[1::2]]).argsort()]
