"""CIDEr-D (Vedantam et al. 2015), which serves both for scores and for training rewards."""

import math
from collections.abc import Sequence

import numpy as np

from limner.metrics.ngrams import ORDERS, Candidates, References, pack, unpack

_SIGMA = 6.0  # This is the width of the Gaussian penalty on a difference in length.


class CiderD:
    """Scores candidates against a fixed set of references, from which the document frequencies come.

    Sentences must be tokenised already, with spaces between the tokens. A perfect score is 10.
    """

    def __init__(self, references: Sequence[Sequence[str]] | References) -> None:
        self.references = references if isinstance(references, References) else References(references)
        self._unseen_weight = math.log(self.references.items)
        self._weights, self._vectors, self._norms = [], [], []
        sentences = len(self.references.item_of)
        for counts in self.references.counted.orders:
            _, gram = unpack(_distinct(pack(self.references.item_of[counts.sentence], counts.gram)))
            # The extra last entry is the weight of every n-gram that no reference has.
            weights = np.append(self._unseen_weight - np.log(np.bincount(gram)), self._unseen_weight)
            vector = counts.count * weights[counts.gram]
            self._weights.append(weights)
            self._vectors.append(vector)
            self._norms.append(np.sqrt(np.bincount(counts.sentence, vector**2, sentences)))

    def __call__(
        self, candidates: Sequence[str] | Candidates, items: Sequence[int] | None = None
    ) -> np.ndarray:
        """Score candidate i against the references of `items[i]`; by default, of item i."""
        if not isinstance(candidates, Candidates):
            candidates = self.references.match(candidates, items)
        scores = sum(self._similarity(order, candidates) for order in range(ORDERS))
        return 10 * scores / ORDERS / self.references.per_item[candidates.items]

    def _similarity(self, order: int, candidates: Candidates) -> np.ndarray:
        """Return each candidate's clipped, length-penalised cosine, summed over its references."""
        ours = candidates.orders[order]
        theirs = self.references.counted
        total = len(candidates.items)
        weights = self._weights[order]
        vector = ours.count * weights[ours.gram.clip(max=len(weights) - 1)]
        norm = np.sqrt(np.bincount(ours.sentence, vector**2, total))

        entry, their_entry = candidates.shared[order]
        has_weight = vector[entry] > 0  # An n-gram that every item has gets a weight of zero.
        entry, their_entry = entry[has_weight], their_entry[has_weight]
        reference = theirs.orders[order].sentence[their_entry]
        matched = self._vectors[order][their_entry]
        candidate = ours.sentence[entry]
        clipped = np.minimum(vector[entry], matched)
        cosine = clipped * matched / (norm[candidate] * self._norms[order][reference])
        gap = candidates.lengths[candidate] - theirs.lengths[reference]
        return np.bincount(candidate, cosine * np.exp(-(gap**2) / (2 * _SIGMA**2)), total)


def _distinct(keys: np.ndarray) -> np.ndarray:
    keys = np.sort(keys)  # np.unique would hash the keys, which is many times slower than sorting them.
    return keys[np.diff(keys, prepend=-1) != 0]
