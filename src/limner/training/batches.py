"""Training batches. The batch of a step depends on the seed and the step alone, so a run can resume."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from limner.config import END, PAD, START
from limner.runtimes.pytorch import stack_features
from limner.store.feature_cache import read_features
from limner.store.tokenizer import CaptionTokenizer
from limner.text import normalize
from limner.training.corpus import Sample
from limner.training.settings import Recipe

log = logging.getLogger(__name__)

# Sorting this many batches by length leaves a tenth of their tokens as padding, and keeps the order random.
_BATCHES_SORTED_TOGETHER = 16


@dataclass(frozen=True)
class Batch:
    features: dict[str, Tensor]
    inputs: Tensor  # [captions, length]: the start token and the words
    targets: Tensor  # the words and the end token


def training_captions(samples: Sequence[Sample], recipe: Recipe) -> list[str]:
    captions = [caption for sample in samples for caption in sample.captions]
    return list(map(normalize, captions)) if recipe.text.normalize else captions


def load_features(samples: Sequence[Sample], recipe: Recipe, device: torch.device) -> dict[str, Tensor]:
    features = [read_features(sample.entry, recipe.model.inputs) for sample in samples]
    return stack_features(features, recipe.model, device)


class Batches:
    def __init__(
        self, samples: Sequence[Sample], tokenizer: CaptionTokenizer, recipe: Recipe, device: torch.device
    ) -> None:
        self.recipe = recipe
        self.device = device
        self._samples = [sample for sample in samples for _ in sample.captions]
        self._tokens = _encode(training_captions(samples, recipe), tokenizer, recipe.decoding.max_tokens)
        self._lengths = np.array([len(tokens) for tokens in self._tokens])
        self.per_epoch = math.ceil(len(self._tokens) / recipe.train.batch_size)
        self._planned_epoch, self._plan = -1, list[np.ndarray]()

    def at(self, step: int) -> Batch:
        """The batch of a step, counted from 0."""
        epoch, place = divmod(step, self.per_epoch)
        if epoch != self._planned_epoch:
            self._planned_epoch, self._plan = epoch, self._plan_epoch(epoch)
        chosen = self._plan[place]
        padded = np.full((len(chosen), self._lengths[chosen].max()), PAD)
        for row, index in enumerate(chosen):
            padded[row, : self._lengths[index]] = self._tokens[index]
        tokens = torch.from_numpy(padded).to(self.device)
        features = load_features([self._samples[index] for index in chosen], self.recipe, self.device)
        return Batch(features, tokens[:, :-1], tokens[:, 1:])

    def _plan_epoch(self, epoch: int) -> list[np.ndarray]:
        random = np.random.default_rng([self.recipe.train.seed, epoch])
        size = self.recipe.train.batch_size
        batches = []
        for group in _split(random.permutation(len(self._tokens)), size * _BATCHES_SORTED_TOGETHER):
            batches += _split(group[np.argsort(self._lengths[group], kind="stable")], size)
        return [batches[index] for index in random.permutation(len(batches))]


def _split(indices: np.ndarray, size: int) -> list[np.ndarray]:
    return np.split(indices, range(size, len(indices), size))


def _encode(captions: list[str], tokenizer: CaptionTokenizer, max_tokens: int) -> list[list[int]]:
    encoded = tokenizer.encode(captions)
    if too_long := sum(len(tokens) > max_tokens for tokens in encoded):
        log.warning(
            "%d of %d captions are cut to %d tokens; raise decoding.max_tokens to keep them whole",
            too_long,
            len(encoded),
            max_tokens,
        )
    return [[START, *tokens[:max_tokens], END] for tokens in encoded]
