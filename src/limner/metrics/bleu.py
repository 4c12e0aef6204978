"""Corpus BLEU (Papineni et al. 2002) with the closest reference length, as the COCO scorer has it."""

import numpy as np

from limner.metrics.ngrams import ORDERS, Candidates, References

# The COCO scorer adds these to avoid 0/0. They show in the score of an item that has no match.
_TINY, _SMALL = 1e-15, 1e-9


def bleu_statistics(candidates: Candidates, references: References) -> np.ndarray:
    """Return [items, 10] counts that can be summed over items.

    They are the matches and the totals of each n-gram order, the length, and the closest reference's length.
    """
    lengths = candidates.lengths
    matches = []
    for order, ours in enumerate(candidates.orders):
        entry, their_entry = candidates.shared[order]
        most = np.zeros_like(ours.count)
        np.maximum.at(most, entry, references.counted.orders[order].count[their_entry])
        matches.append(np.bincount(ours.sentence, np.minimum(ours.count, most), references.items))
    totals = [np.maximum(lengths - order, 0) for order in range(ORDERS)]

    their_lengths = references.counted.lengths
    distance = np.abs(their_lengths - lengths[references.item_of])
    closest_first = np.lexsort((their_lengths, distance, references.item_of))  # The shorter wins a tie.
    return np.stack([*matches, *totals, lengths, their_lengths[closest_first[references.first]]], axis=1)


def bleu_from(statistics: np.ndarray, order: int) -> np.ndarray:
    """Compute BLEU-`order` from summed statistics [..., 10]."""
    precisions = (statistics[..., :order] + _TINY) / (statistics[..., ORDERS : ORDERS + order] + _SMALL)
    ratio = (statistics[..., -2] + _TINY) / (statistics[..., -1] + _SMALL)
    return precisions.prod(axis=-1) ** (1 / order) * np.exp(np.minimum(0, 1 - 1 / ratio))
