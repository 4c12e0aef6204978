"""Take one optimiser step, over several batches and processes and in the run's precision."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial

import torch
from torch import Tensor

from limner.training.networks import Networks
from limner.training.processes import Processes
from limner.training.settings import StageSettings
from limner.training.stages import Batch, Stage


class Learner:
    """Holds the networks and their optimiser, AdamW. Biases and norms get no weight decay."""

    def __init__(self, networks: Networks, processes: Processes) -> None:
        self.networks = networks
        self.processes = processes
        self.settings = settings = networks.recipe.train
        trained = [parameter for parameter in networks.parameters() if parameter.requires_grad]
        groups = [
            {"params": [each for each in trained if each.ndim > 1], "weight_decay": settings.weight_decay},
            {"params": [each for each in trained if each.ndim <= 1], "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(groups, lr=settings.learning_rate, betas=(0.9, 0.98), fused=True)
        self.scaler: torch.GradScaler | None = processes.accelerator.scaler  # only fp16 scales its loss
        self._parallel, self._scaled_optimizer = processes.accelerator.prepare(networks, self.optimizer)

    def step(
        self, stage: Stage, batches: Sequence[Batch], run_step: int, stage_step: int
    ) -> dict[str, Tensor]:
        """Learn from `batches`. Both step numbers count from 1.

        Returns this process's part of the loss and of any other metric. Their sum over the processes is
        the mean over the whole step.
        """
        accelerator = self.processes.accelerator
        # Seeding each step makes dropout the same after a resume, with no random state to store.
        seed = (self.settings.seed * 1_000_003 + run_step) * self.processes.count + self.processes.rank
        torch.manual_seed(seed % 2**32)
        metrics: dict[str, Tensor] = {}
        for batch in batches:
            with nullcontext() if batch is batches[-1] else accelerator.no_sync(self._parallel):
                outputs = self._parallel(partial(stage.compute_loss, batch))
                # Gradients are averaged over the processes, so multiply by their count to get the sum.
                accelerator.backward(outputs["loss"] * (batch.loss_weight * self.processes.count))
            for name, value in outputs.items():
                metrics[name] = metrics.get(name, 0) + batch.loss_weight * value.detach()
        if self.settings.clip_norm:
            accelerator.unscale_gradients()
            self.networks.clip_gradients(self.settings.clip_norm)
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate(stage.settings, stage_step, stage.steps)
        self._scaled_optimizer.step()
        self.optimizer.zero_grad()
        self.networks.update_teacher(stage_step)
        return metrics


def learning_rate(settings: StageSettings, step: int, total_steps: int) -> float:
    """Return the rate for a step, counted from 1. It warms up linearly and then follows the schedule."""
    warmup = settings.warmup_steps
    if step <= warmup:
        factor = step / warmup
    elif settings.schedule == "transformer":
        factor = math.sqrt(max(warmup, 1) / step)
    elif settings.schedule == "cosine":
        factor = (1 + math.cos(math.pi * (step - 1 - warmup) / (total_steps - warmup))) / 2
    else:
        factor = 1.0
    return settings.learning_rate * factor
