"""A linear probe that says, for each common word or pair of words, whether a picture's captions use it."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from limner.english.words import DETERMINERS, LINKS, Role

_CLAIM_NOTHING = LINKS | DETERMINERS


class WordProbe:
    """Reads the arrays that `limner.training.word_probe` fits."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.terms = arrays["words"].tobytes().decode().split()
        self.places = {term: place for place, term in enumerate(self.terms)}
        self._roles = arrays["roles"]
        self._mean, self._down, self._up, self.bias = (
            arrays[name].astype(np.float32) for name in ("mean", "down", "up", "bias")
        )

    def logits(self, picture: np.ndarray) -> np.ndarray:
        """Return, in the order of `places`, the log odds that one of a picture's references has each term."""
        return np.vecdot(self._up, np.vecdot(self._down, picture - self._mean)) + self.bias  # on one thread

    def line(self, term: str) -> tuple[np.ndarray, float]:
        """Return the slope and the intercept of one term's log odds, which are linear in the picture."""
        slope = self._up[self.places[term]] @ self._down
        return slope, float(self.bias[self.places[term]] - slope @ self._mean)

    def role(self, word: str) -> Role:
        return Role(self._roles[self.places[word]]) if word in self.places else Role.OTHER


def terms_of(words: Sequence[str]) -> list[str]:
    """Return the words that claim something, and the pairs of them, such as "blue+sky"."""
    pairs = ["+".join(pair) for pair in pairwise(words) if _CLAIM_NOTHING.isdisjoint(pair)]
    return [word for word in words if word not in LINKS] + pairs
