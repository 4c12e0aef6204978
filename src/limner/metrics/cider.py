"""The one CIDEr-D (Vedantam et al. 2015), for scores and for training rewards."""

import math
from collections.abc import Sequence

import numpy as np

from limner.metrics.ngrams import ORDERS, Candidates, References, pack, unpack

_SIGMA = 6.0  # of the Gaussian penalty on a difference in length


class CiderD:
    """Document frequencies and reference vectors are fixed here, so a score depends on nothing else.

    Sentences are tokenised already, with spaces between the tokens. A perfect score is 10.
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
        matched = (
            candidates if isinstance(candidates, Candidates) else self.references.match(candidates, items)
        )
        scores = sum(self._similarity(order, matched) for order in range(ORDERS))
        return 10 * scores / ORDERS / self.references.per_item[matched.items]

    def _similarity(self, order: int, candidates: Candidates) -> np.ndarray:
        """The clipped, length-penalised cosine of each candidate, summed over its references."""
        ours, theirs, total = candidates.orders[order], self.references.counted, len(candidates.items)
        weights = self._weights[order]
        vector = ours.count * weights[ours.gram.clip(max=len(weights) - 1)]
        norm = np.sqrt(np.bincount(ours.sentence, vector**2, total))

        entry, their_entry = candidates.shared[order]
        weighs = vector[entry] > 0  # an n-gram that every item has weighs nothing
        entry, their_entry = entry[weighs], their_entry[weighs]
        reference, matched = theirs.orders[order].sentence[their_entry], self._vectors[order][their_entry]
        candidate = ours.sentence[entry]
        cosine = (
            np.minimum(vector[entry], matched) * matched / (norm[candidate] * self._norms[order][reference])
        )
        gap = candidates.lengths[candidate] - theirs.lengths[reference]
        return np.bincount(candidate, cosine * np.exp(-(gap**2) / (2 * _SIGMA**2)), total)


def _distinct(keys: np.ndarray) -> np.ndarray:
    keys = np.sort(keys)  # np.unique hashes instead, which is many times slower on these
    return keys[np.diff(keys, prepend=-1) != 0]
