"""The second stage: make the model's own captions likelier the more their CIDEr beats a baseline."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from limner.config import END, PAD, Decoding
from limner.errors import DataError
from limner.metrics import CiderD, tokenize
from limner.networks import CaptionNetwork
from limner.networks.layers import Memory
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
        weights = recipe.self_critical.weights or recipe.data.weights
        samples = [sample for sample in samples if not weights or weights[sample.source]]
        if not samples:
            raise DataError("self_critical.weights leaves only sources with no training items")
        super().__init__(setting, recipe.self_critical, samples, np.ones(len(samples), dtype=int), weights)
        styles = recipe.data.styles
        self._styles = np.array([styles[sample.source] if styles else "" for sample in samples])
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
        items, rewards = (
            np.repeat(items, len(texts) // len(items)),
            np.empty((len(items), len(texts) // len(items))),
        )
        for style, cider in self._ciders.items():
            rows, members = (
                np.flatnonzero(self._styles[items] == style),
                np.flatnonzero(self._styles == style),
            )
            if len(rows):
                rewards.flat[rows] = cider(
                    [texts[row] for row in rows], members.searchsorted(items[rows]).tolist()
                )
        return rewards

    def _captions(self, network: CaptionNetwork, memory: Memory, count: int) -> list[tuple[int, ...]]:
        """`count` for each item; an item with fewer repeats them."""
        found = search(TorchStepper(network, memory), self._decoding, replace(self._steering, count=count))
        # A network whose weights are no longer finite finds none; the loop then sees the loss and stops.
        return [
            each[place % len(each)].tokens if each else (END,) for each in found for place in range(count)
        ]

    @cached_property
    def _ciders(self) -> dict[str, CiderD]:
        """A word's weight is its rarity within its own style: "dog" tells little in a set about dogs."""
        references: dict[str, list[list[str]]] = defaultdict(list)
        for style, sample in zip(self._styles, self.samples, strict=True):
            references[style].append([tokenize(caption) + _END_WORD for caption in sample.captions])
        return {style: CiderD(each) for style, each in references.items()}
