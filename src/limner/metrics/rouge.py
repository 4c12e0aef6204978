"""ROUGE-L (Lin 2004) as the COCO scorer has it: best precision and best recall over the references."""

from collections.abc import Sequence

_BETA = 1.2


def rouge_l(candidate: str, references: Sequence[str]) -> float:
    words = candidate.split(" ")
    positions: dict[str, int] = {}  # for each word, a bit for each place that it has in the candidate
    for place, word in enumerate(words):
        positions[word] = positions.get(word, 0) | 1 << place
    precision = recall = 0.0
    for reference in references:
        their_words = reference.split(" ")
        common = _common_length(positions, len(words), their_words)
        precision, recall = max(precision, common / len(words)), max(recall, common / len(their_words))
    if not precision:
        return 0.0
    return (1 + _BETA**2) * precision * recall / (recall + _BETA**2 * precision)


def _common_length(positions: dict[str, int], length: int, words: Sequence[str]) -> int:
    """The longest common subsequence, with one row of the usual table held as the bits of an integer."""
    row = everything = (1 << length) - 1
    for word in words:
        if word in positions:
            matched = row & positions[word]
            row = ((row + matched) | (row - matched)) & everything
    return length - row.bit_count()
