"""One step of the optimiser: over several batches and processes, in the run's precision."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial

import torch
from torch import Tensor

from limner.training.networks import Networks
from limner.training.optimizer import build_optimizer, learning_rate
from limner.training.processes import Processes
from limner.training.stage import Batch, Stage


class Learner:
    def __init__(self, networks: Networks, processes: Processes) -> None:
        self.networks, self.processes, self.settings = networks, processes, networks.recipe.train
        self.optimizer = build_optimizer(networks, self.settings)
        self.scaler: torch.GradScaler | None = processes.accelerator.scaler  # only fp16 has one
        self._parallel, self._scaled_optimizer = processes.accelerator.prepare(networks, self.optimizer)

    def learn(self, stage: Stage, batches: Sequence[Batch], step: int, stage_step: int) -> dict[str, Tensor]:
        """Steps count from 1. Returns this process's part of the step's means."""
        accelerator, processes = self.processes.accelerator, self.processes
        # Seeding each step makes dropout the same after a resume, with no random state to store.
        torch.manual_seed(
            ((self.settings.seed * 1_000_003 + step) * processes.count + processes.rank) % 2**32
        )
        means: dict[str, Tensor] = {}
        for batch in batches:
            with nullcontext() if batch is batches[-1] else accelerator.no_sync(self._parallel):
                measured = self._parallel(partial(stage.measure, batch))
                # The processes' gradients are averaged, where the shares need a sum.
                accelerator.backward(measured["loss"] * (batch.share * processes.count))
            means = {
                name: means.get(name, 0) + batch.share * value.detach() for name, value in measured.items()
            }
        if self.settings.clip_norm:
            accelerator.unscale_gradients()
            self.networks.clip_gradients(self.settings.clip_norm)
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate(stage.settings, stage_step, stage.steps)
        self._scaled_optimizer.step()
        self.optimizer.zero_grad()
        self.networks.average(stage_step)
        return means
