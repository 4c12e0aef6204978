"""CIDEr on the validation items, decoded exactly as the stored model will be."""

from collections.abc import Sequence

import torch

from limner.metrics import CiderD, tokenize
from limner.models import CaptionNetwork
from limner.runtimes.pytorch import search_captions
from limner.store.tokenizer import CaptionTokenizer
from limner.training.batches import load_features
from limner.training.corpus import Sample
from limner.training.settings import Recipe


class Validator:
    def __init__(
        self, samples: Sequence[Sample], tokenizer: CaptionTokenizer, recipe: Recipe, device: torch.device
    ) -> None:
        self.samples = samples
        self.tokenizer = tokenizer
        self.recipe = recipe
        self.device = device
        self._cider = CiderD([[tokenize(caption) for caption in sample.captions] for sample in samples])

    def cider(self, network: CaptionNetwork) -> float:
        """On the papers' scale. The network must be in evaluation mode."""
        size = 64 if self.device.type == "cpu" else 512
        captions = []
        for start in range(0, len(self.samples), size):
            features = load_features(self.samples[start : start + size], self.recipe, self.device)
            hypotheses = search_captions(network, features, self.recipe.decoding)
            captions += [tokenize(self.tokenizer.decode(hypothesis.tokens)) for hypothesis in hypotheses]
        return 100 * float(self._cider(captions).mean())
