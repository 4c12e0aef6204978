"""The first stage: predict each next word of the given captions."""

import logging
from collections.abc import Sequence

import numpy as np
from torch import Tensor
from torch.nn import functional

from limner.config import END, PAD, START
from limner.text import normalize
from limner.training.networks import Networks
from limner.training.samples import Sample
from limner.training.settings import Recipe
from limner.training.stage import Batch, Setting, Stage, distillation_loss, pad

log = logging.getLogger(__name__)


def training_captions(samples: Sequence[Sample], recipe: Recipe) -> list[str]:
    captions = [caption for sample in samples for caption in sample.captions]
    return list(map(normalize, captions)) if recipe.text.normalize else captions


class CrossEntropy(Stage):
    name = "cross-entropy"

    def __init__(self, setting: Setting, samples: Sequence[Sample]) -> None:
        recipe = setting.recipe
        encoded, longest = (
            setting.tokenizer.encode(training_captions(samples, recipe)),
            recipe.decoding.max_tokens,
        )
        if too_long := sum(len(tokens) > longest for tokens in encoded):
            log.warning(
                "%d of %d captions are cut to %d tokens; raise decoding.max_tokens to keep them whole",
                too_long,
                len(encoded),
                longest,
            )
        self._targets = [[*tokens[:longest], END] for tokens in encoded]
        examples = [sample for sample in samples for _ in sample.captions]
        lengths = np.array([len(each) for each in self._targets])
        super().__init__(setting, recipe.train, examples, lengths, recipe.data.weights)

    def measure(self, batch: Batch, networks: Networks) -> dict[str, Tensor]:
        """The loss per token: cross-entropy (eq. 14 of MFEAM) and distillation."""
        sequences = [[self._start(each, batch.epoch), *self._targets[each]] for each in batch.examples]
        tokens, features = pad(sequences, self.setting.processes.device), networks.features(batch.inputs)
        inputs, targets, teacher = tokens[:, :-1], tokens[:, 1:], self.recipe.teacher
        logits = networks.student(features, inputs)
        loss = self._cross_entropy(logits, targets)
        if networks.teacher and (teacher.weight or teacher.mode == "independent"):
            taught = networks.teacher({name: values.detach() for name, values in features.items()}, inputs)
            loss = loss + teacher.weight * distillation_loss(
                logits, taught, targets != PAD, teacher.distillation
            )
            if teacher.mode == "independent":
                loss = loss + self._cross_entropy(taught, targets)
        return {"loss": loss}

    def _start(self, example: int, epoch: int) -> int:
        """Every other time a caption starts without its style, so the model can do without one too."""
        styles = self.recipe.data.styles
        if styles and (example + epoch) % 2:
            return self.setting.tokenizer.styles[styles[self.samples[example].source]]
        return START

    def _cross_entropy(self, logits: Tensor, targets: Tensor) -> Tensor:
        smoothing = self.recipe.train.label_smoothing
        return functional.cross_entropy(
            logits.flatten(0, 1), targets.flatten(), ignore_index=PAD, label_smoothing=smoothing
        )
