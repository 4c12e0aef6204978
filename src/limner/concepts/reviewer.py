"""A small network that gives each wording its chances of being good, thin and bad.

It is the mean of a few networks, which read the numbers of `review/measures.py` and have some weights of
their own for each common word. `scripts/fit_reviewer.py` fits them to verdicts on a captioning network's
drafts, of pictures that this network never learned.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

GOOD, THIN, BAD = range(3)


class Reviewer:
    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.places = table_rows(arrays["words"])
        self._weights = {name: values.astype(np.float32) for name, values in arrays.items()}

    def chances(self, words: list[str], *measures: np.ndarray) -> np.ndarray:
        """Return [captions, 3], for the fields of a `Measures`."""
        odds = np.exp(
            forward(self._weights, [self.places.get(each, 0) for each in words], *measures).clip(max=50)
        )
        return (odds / odds.sum(axis=-1, keepdims=True)).mean(axis=0)

    def support(self, chances: np.ndarray) -> np.ndarray:
        """The best of many wordings is partly the luckiest, so its odds of being bad are raised."""
        is_bad = chances[:, BAD]
        return (1 - is_bad) / (1 - is_bad + self._weights["caution"] * is_bad)

    @staticmethod
    def says_enough(chances: np.ndarray) -> np.ndarray:
        """Return the chance that each caption is good, if it is true."""
        return chances[:, GOOD] / (1 - chances[:, BAD]).clip(min=1e-6)

    def worth(
        self, chances: np.ndarray, lengths: np.ndarray, is_exact: np.ndarray, is_long: bool
    ) -> np.ndarray:
        """A bad caption costs, and a true one gains by its length and by naming its subject exactly."""
        good, bad, word, exact = self._weights["worth"][int(is_long)]
        is_true = 1 - chances[:, BAD]
        return good * chances[:, GOOD] - bad * chances[:, BAD] + is_true * (word * lengths + exact * is_exact)


def table_rows(stored: np.ndarray) -> dict[str, int]:
    """Return the row of each word or name that has weights of its own. Row 0 stands for all others."""
    return {word: row for row, word in enumerate(stored.tobytes().decode().split("\n"), 1)}


def forward(
    weights: Mapping[str, Any], rows: Any, of_words: Any, starts: Any, ends: Any, of_captions: Any
) -> Any:
    """Return logits [members, captions, 3] of an ensemble, in NumPy or, for fitting, in PyTorch.

    Each word is read by itself, and a caption is the sum of its words, its last word and its own measures.
    """
    words = (of_words @ weights["word"] + weights["table"][:, rows]).clip(min=0)
    sums = words.cumsum(1)
    whole = sums[:, ends - 1] - sums[:, starts] + words[:, starts]
    hidden = (
        whole @ weights["whole"] + words[:, ends - 1] @ weights["last"] + of_captions @ weights["caption"]
    )
    return hidden.clip(min=0) @ weights["out"] + whole @ weights["direct"]
