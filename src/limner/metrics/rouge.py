"""ROUGE-L (Lin 2004) as the COCO scorer has it: best precision and best recall over the references."""

from collections.abc import Sequence

_BETA = 1.2


def rouge_l(candidate: str, references: Sequence[str]) -> float:
    words = candidate.split(" ")
    positions: dict[str, int] = {}  # Each word has one bit set for each of its places in the candidate.
    for place, word in enumerate(words):
        positions[word] = positions.get(word, 0) | 1 << place
    all_bits = (1 << len(words)) - 1
    longest = 0
    recall = 0.0
    for reference in references:
        their_words = reference.split(" ")
        # Find the longest common subsequence, with a row of the usual table held as an integer's bits.
        row = all_bits
        for places in filter(None, map(positions.get, their_words)):
            matched = row & places
            row = (row + matched) | (row - matched)
        common = len(words) - (row & all_bits).bit_count()
        longest = max(longest, common)
        recall = max(recall, common / len(their_words))
    precision = longest / len(words)
    return (1 + _BETA**2) * precision * recall / (recall + _BETA**2 * precision) if longest else 0.0
