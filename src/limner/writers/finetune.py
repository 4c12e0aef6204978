"""A fine-tuned model captions the pictures that are like its own, and leaves the rest to its initial model.

docs/reference/training.md has the method.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from limner.concepts.word_probe import WordProbe
from limner.drafts import Drafts
from limner.encoder.images import Embedding, unit_length
from limner.observation import Observation
from limner.options import CaptionOptions
from limner.store.model_folder import SCOPE
from limner.writers.network import NetworkWriter

OWN, GENERAL = "own", "general"  # These styles ask for one of the two models, whatever the picture.


def direction(features: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Return how an item's features [..., width] differ from those of ordinary pictures, at unit length."""
    return unit_length(unit_length(features).reshape(-1, len(mean)).mean(axis=0) - mean)


class FinetuneWriter:
    """Has two writers, and chooses between them by the arrays that `limner.training.scope` fits."""

    def __init__(self, own: NetworkWriter, general: "NetworkWriter | FinetuneWriter") -> None:
        self.own, self.general = own, general
        arrays: Mapping[str, np.ndarray] = own.model.read_weights(SCOPE)
        self._mean, self._items = arrays["mean"], arrays["items"].astype(np.float32)
        self._least_cosine, self._has_names = arrays["least_cosine"].item(), arrays["has_names"].item()

    def is_own(self, embedding: Embedding, style: str | None) -> bool:
        if style == GENERAL and style not in self.own.model.tokenizer.styles:
            return False
        if style and (style == OWN or style not in self.general.styles):
            return True
        if embedding.is_blank and self.own.model.config.model.concepts:
            return False
        features = embedding.features[self.own.model.config.model.inputs[0]]
        return bool(np.vecdot(self._items, direction(features, self._mean)).max() >= self._least_cosine)

    @property
    def styles(self) -> list[str]:
        return self.own.styles

    def named_style(self, style: str | None) -> str | None:
        """Return the style that the chosen model is to write in."""
        return None if style in (OWN, GENERAL) and style not in self.styles else style

    @property
    def probe(self) -> WordProbe | None:
        return self.general.probe

    def write(self, seen: Sequence[Observation], options: CaptionOptions) -> list[Drafts]:
        ours = [each for each in seen if self.is_own(each.embedded, options.style)]
        others = [each for each in seen if each not in ours]
        options = replace(options, style=self.named_style(options.style))
        found = {}
        for writer, chosen in ((self.own, ours), (self.general, others)):
            for each, drafts in zip(chosen, writer.write(chosen, options) if chosen else (), strict=True):
                has_names = self._has_names if writer is self.own else drafts.has_users_names
                found[each] = replace(drafts, model=self.own.model.name, has_users_names=has_names)
        return [found[each] for each in seen]
