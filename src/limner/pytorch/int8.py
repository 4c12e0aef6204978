"""Runs a language model's linear layers in 8 bits on a CPU, where reading the weights is most of the cost."""

import torch
from torch import Tensor, nn


class Int8Linear(nn.Module):
    """Each token has its own scale, so that one with a very large value costs the others no precision."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.codes, scales = _quantise(linear.weight.detach())
        self.scales = scales.T

    def forward(self, inputs: Tensor) -> Tensor:
        codes, scales = _quantise(inputs.flatten(0, -2))
        outputs = torch._int_mm(codes, self.codes.T).float().mul_(scales).mul_(self.scales)
        return outputs.to(inputs.dtype).unflatten(0, inputs.shape[:-1])


def has_fast_low_precision() -> bool:
    """Whether this CPU has instructions for bf16 and int8. Without them, both are slower than fp32."""
    return torch.cpu._is_avx512_bf16_supported() and torch.cpu._is_vnni_supported()


def quantise_linears(model: nn.Module) -> None:
    """Replace the layers in place. The input of a `down_proj` has outliers that 8 bits cannot hold."""
    for module in list(model.modules()):
        for name, child in module.named_children():
            if isinstance(child, nn.Linear) and child.bias is None and name != "down_proj":
                setattr(module, name, Int8Linear(child))


def _quantise(rows: Tensor) -> tuple[Tensor, Tensor]:
    rows = rows.float()
    scales = rows.abs().amax(dim=1, keepdim=True).clamp_(min=1e-8) / 127
    return (rows / scales).round_().to(torch.int8), scales
