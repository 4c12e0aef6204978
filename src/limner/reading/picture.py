"""An image as reading sees it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from limner.concepts.evidence import Evidence

_PLAIN = 0.35  # A picture with this share of one colour has a plain ground.


@dataclass(frozen=True)
class Picture:
    """An image, and what is known of it. Only a model with a check gives the evidence.

    Attributes:
        thumbnail: Its pixels as the captioning model took them.
        original: Gives it at full size, which may mean decoding it again.
        evidence: What its embedding supports.
        embed: Gives the embedding of another image.
    """

    thumbnail: np.ndarray
    original: Callable[[], Image.Image]
    evidence: Evidence | None = None
    embed: Callable[[Image.Image], np.ndarray] | None = None

    def has_plain_ground(self, part: Image.Image | None = None) -> bool:
        """Whether much of the picture has one colour, and much of `part` has it too."""
        sample = self.thumbnail[::4, ::4].reshape(-1, 3)
        bins = (sample >> 4).astype(int) @ [256, 16, 1]
        colour = np.median(sample[bins == np.bincount(bins).argmax()], axis=0)
        areas = [sample] if part is None else [sample, np.asarray(part)]
        return all((np.abs(each - colour).max(axis=-1) <= 4).mean() > _PLAIN for each in areas)
