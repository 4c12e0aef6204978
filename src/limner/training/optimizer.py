"""Adam, and its learning rate at each step."""

import math

import torch
from torch import nn

from limner.training.settings import StageSettings, TrainSettings


def build_optimizer(networks: nn.Module, settings: TrainSettings) -> torch.optim.Optimizer:
    """With no weight decay this is plain Adam. Biases and norms never decay."""
    trained = [parameter for parameter in networks.parameters() if parameter.requires_grad]
    groups = [
        {"params": [each for each in trained if each.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [each for each in trained if each.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, lr=settings.learning_rate, betas=(0.9, 0.98), fused=True)


def learning_rate(settings: StageSettings, step: int, total_steps: int) -> float:
    """The rate of a step, counted from 1: a linear warm-up, then the schedule."""
    warmup = settings.warmup_steps
    if step <= warmup:
        share = step / warmup
    elif settings.schedule == "transformer":
        share = math.sqrt(max(warmup, 1) / step)
    elif settings.schedule == "cosine":
        share = (1 + math.cos(math.pi * (step - 1 - warmup) / (total_steps - warmup))) / 2
    else:
        share = 1.0
    return settings.learning_rate * share
