"""The one CIDEr-D (Vedantam et al. 2015), for scores and for training rewards."""

import math
from collections.abc import Sequence

import numpy as np

from limner.metrics.ngrams import ORDERS, Counted, References, pack, unpack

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

    def __call__(self, candidates: Sequence[str] | Counted, items: Sequence[int] | None = None) -> np.ndarray:
        """Score candidate i against the references of `items[i]`; by default, of item i."""
        counted = candidates if isinstance(candidates, Counted) else self.references.count(candidates)
        total = len(counted.lengths)
        item_of = np.arange(total) if items is None else np.asarray(items, dtype=np.int64)
        if len(item_of) != total or not ((item_of >= 0) & (item_of < self.references.items)).all():
            raise ValueError(f"each candidate needs an item from 0 to {self.references.items - 1}")
        scores = sum(self._similarity(order, counted, item_of) for order in range(ORDERS))
        return 10 * scores / ORDERS / self.references.per_item[item_of]

    def _similarity(self, order: int, candidates: Counted, item_of: np.ndarray) -> np.ndarray:
        """The clipped, length-penalised cosine of each candidate, summed over its references."""
        ours, theirs, total = candidates.orders[order], self.references.counted, len(item_of)
        weights = self._weights[order]
        vector = ours.count * weights[ours.gram.clip(max=len(weights) - 1)]
        norm = np.sqrt(np.bincount(ours.sentence, vector**2, total))

        entry, their_entry = self.references.shared(candidates, order, item_of)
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
