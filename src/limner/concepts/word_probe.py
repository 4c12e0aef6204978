"""A linear probe that says, for each common word, whether people would use it of a picture."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from limner.english.words import Role


class Setting(NamedTuple):
    """A phrase by which captions place something, such as "in a" and "parking lot"."""

    opening: list[str]
    nouns: list[str]


class WordProbe:
    """Reads the arrays that `limner.training.word_probe` fits."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.places = {word: place for place, word in enumerate(arrays["words"].tobytes().decode().split())}
        lines = arrays["settings"].tobytes().decode().splitlines() if "settings" in arrays else []
        self.settings = [Setting(*(part.split() for part in line.split("|"))) for line in lines]
        self._roles = arrays["roles"]
        self._mean, self._down, self._up, self._bias = (
            arrays[name].astype(np.float32) for name in ("mean", "down", "up", "bias")
        )

    def logits(self, picture: np.ndarray) -> np.ndarray:
        """Return, in the order of `places`, the log odds that one of a picture's references has each word."""
        return np.vecdot(self._up, np.vecdot(self._down, picture - self._mean)) + self._bias  # on one thread

    def role(self, word: str) -> Role:
        return Role(self._roles[self.places[word]]) if word in self.places else Role.OTHER
