"""The second stage: make the model's own captions likelier the more their CIDEr beats a baseline."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from limner.config import END, PAD, Decoding
from limner.metrics import CiderD, tokenize
from limner.models import CaptionNetwork
from limner.models.base import Memory
from limner.runtimes.pytorch import TorchStepper
from limner.runtimes.steering import steer
from limner.search import search
from limner.training.networks import Networks
from limner.training.samples import Sample
from limner.training.stage import Batch, Setting, Stage, distillation_loss, pad

# The reward counts the end as a word, or captions learn to stop on "with a". No token is in capitals.
_END_WORD = " END"


class SelfCritical(Stage):
    name = "self-critical"

    def __init__(self, setting: Setting, samples: Sequence[Sample]) -> None:
        recipe = setting.recipe
        super().__init__(setting, recipe.self_critical, samples, np.ones(len(samples), dtype=int))
        if recipe.self_critical.max_steps is None and recipe.train.max_steps:  # a short trial stays short
            self.steps = min(self.steps, recipe.train.max_steps)
        self._decoding = Decoding(beam=1, max_tokens=recipe.decoding.max_tokens, style=recipe.decoding.style)
        self._steering = steer(setting.tokenizer, self._decoding)

    def measure(self, batch: Batch, networks: Networks) -> dict[str, Tensor]:
        """The loss per caption (eq. 15 of MFEAM), with distillation on the same captions."""
        settings, device, student = self.recipe.self_critical, self.setting.processes.device, networks.student
        features = networks.features(batch.inputs)
        memory = student.encode(features)  # with noise and dropout, which the search and the loss then share
        networks.eval()
        captions = self._captions(student, memory, settings.beam)
        rewards = self.rewards(captions, batch.examples)
        if settings.baseline == "mean":
            baseline = rewards.mean(axis=1, keepdims=True)
        else:
            baseline = self.rewards(self._captions(student, memory, 1), batch.examples)

        tokens = pad([[*self._steering.opening, *caption] for caption in captions], device)
        inputs, targets = tokens[:, :-1], tokens[:, 1:]
        logits, is_word = student.decode(inputs, memory)[0], targets != PAD
        likelihoods = (
            logits.float().log_softmax(dim=-1).gather(-1, targets[..., None])[..., 0] * is_word
        ).sum(-1)
        loss = -(torch.from_numpy(rewards - baseline).to(likelihoods).flatten() * likelihoods).mean()
        if networks.teacher and settings.teacher_weight:
            with torch.no_grad():
                taught = networks.teacher(features, inputs)
            gap = distillation_loss(logits, taught, is_word, self.recipe.teacher.distillation)
            loss = loss + settings.teacher_weight * gap
        networks.train()
        return {"loss": loss, "reward": torch.tensor(100 * rewards.mean()).to(loss)}

    def rewards(self, captions: Sequence[Sequence[int]], items: np.ndarray) -> np.ndarray:
        """CIDEr-D as [items, captions of each]."""
        texts = [
            tokenize(self.setting.tokenizer.decode(each)) + _END_WORD * (END in each) for each in captions
        ]
        return self._cider(texts, np.repeat(items, len(texts) // len(items)).tolist()).reshape(len(items), -1)

    def _captions(self, network: CaptionNetwork, memory: Memory, count: int) -> list[tuple[int, ...]]:
        """`count` for each item; an item with fewer repeats them."""
        found = search(TorchStepper(network, memory), self._decoding, replace(self._steering, count=count))
        # A network whose weights are no longer finite finds none; the loop then sees the loss and stops.
        return [
            each[place % len(each)].tokens if each else (END,) for each in found for place in range(count)
        ]

    @cached_property
    def _cider(self) -> CiderD:
        return CiderD([[tokenize(caption) + _END_WORD for caption in each.captions] for each in self.samples])
