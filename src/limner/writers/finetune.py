"""A fine-tuned model captions the pictures that are like its own, and leaves the rest to its initial model.

docs/reference/training.md has the method.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from limner.captions import Wordings
from limner.concepts.evidence import Evidence
from limner.encoder.images import Embedding, unit_length
from limner.options import CaptionOptions
from limner.review.trimming import trimmed
from limner.store.model_folder import SCOPE
from limner.writers.network import Decoder

OWN, GENERAL = "own", "general"  # These styles ask for one of the two models, whatever the picture.


def direction(features: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Return how an item's features [..., width] differ from those of ordinary pictures, at unit length."""
    return unit_length(unit_length(features).reshape(-1, len(mean)).mean(axis=0) - mean)


class ScopedDecoder:
    """Works as a `Decoder` does, with the arrays that `limner.training.scope` fits."""

    def __init__(self, own: Decoder, general: "Decoder | ScopedDecoder") -> None:
        self.own, self.general = own, general
        arrays: Mapping[str, np.ndarray] = own.model.read_weights(SCOPE)
        self._mean, self._items = arrays["mean"], arrays["items"].astype(np.float32)
        self._least_cosine, self._has_names = arrays["least_cosine"].item(), arrays["has_names"].item()

    def is_own(self, embedding: Embedding, style: str | None) -> bool:
        if style == GENERAL and style not in self.own.model.tokenizer.styles:
            return False
        if style and (style == OWN or style not in self.general.styles):
            return True
        if embedding.is_blank and self.evidence(embedding):
            return False
        features = embedding.features[self.own.model.config.model.inputs[0]]
        return bool(np.vecdot(self._items, direction(features, self._mean)).max() >= self._least_cosine)

    @property
    def styles(self) -> list[str]:
        return self.own.styles

    def named_style(self, style: str | None) -> str | None:
        """Return the style that the chosen model is to write in."""
        return None if style in (OWN, GENERAL) and style not in self.styles else style

    def evidence(self, embedding: Embedding) -> Evidence | None:
        return self.general.evidence(embedding)

    def decode(self, embeddings: Sequence[Embedding], options: CaptionOptions) -> list[Wordings]:
        is_own = [self.is_own(each, options.style) for each in embeddings]
        options = replace(options, style=self.named_style(options.style))
        ours = [each for each, own in zip(embeddings, is_own, strict=True) if own]
        others = [each for each, own in zip(embeddings, is_own, strict=True) if not own]
        found = {
            True: iter(self._decode_own(ours, options) if ours else ()),
            False: iter(self.general.decode(others, options) if others else ()),
        }
        return [next(found[own]) for own in is_own]

    def _decode_own(self, embeddings: Sequence[Embedding], options: CaptionOptions) -> list[Wordings]:
        found = self.own.decode(embeddings, options)
        if not self._has_names or options.check is False or options.prefix or options.word_rules.limits_words:
            return found
        return [
            trimmed(each, self.evidence(embedding)) for each, embedding in zip(found, embeddings, strict=True)
        ]
