"""ROUGE-L (Lin 2004) as the COCO scorer has it: best precision and best recall over the references."""

from collections.abc import Sequence

_BETA = 1.2


def rouge_l(candidate: str, references: Sequence[str]) -> float:
    words = candidate.split(" ")
    positions: dict[str, int] = {}  # for each word, a bit for each place that it has in the candidate
    for place, word in enumerate(words):
        positions[word] = positions.get(word, 0) | 1 << place
    everything, most, recall = (1 << len(words)) - 1, 0, 0.0
    for reference in references:
        their_words = reference.split(" ")
        # The longest common subsequence, with one row of the usual table held as the bits of an integer.
        row = everything
        for places in filter(None, map(positions.get, their_words)):
            matched = row & places
            row = (row + matched) | (row - matched)
        common = len(words) - (row & everything).bit_count()
        most, recall = max(most, common), max(recall, common / len(their_words))
    precision = most / len(words)
    return (1 + _BETA**2) * precision * recall / (recall + _BETA**2 * precision) if most else 0.0
