"""Measure the length and variety of a system's captions, which a score can hide."""

from collections.abc import Sequence

from limner.english.words import FUNCTION_WORDS


def diagnose(tokenised: Sequence[str]) -> dict[str, float]:
    """Describe tokenised captions. The two shares run from 0 to 1."""
    # The tokeniser keeps the full stop of "with a.", which it takes for an initial.
    captions = [caption.removesuffix(".").split() for caption in tokenised]
    unfinished = sum(words[-1] in FUNCTION_WORDS for words in captions if words)
    return {
        "mean_words": sum(map(len, captions)) / len(captions),
        "distinct_words": len({word for words in captions for word in words}),
        "distinct_captions": len(set(tokenised)) / len(captions),
        "function_word_endings": unfinished / len(captions),
    }


def describe_diagnostics(facts: dict[str, float]) -> str:
    return (
        "{mean_words:.1f} words a caption, {distinct_words:,} distinct words, "
        "{distinct_captions:.1%} distinct captions, {function_word_endings:.1%} end on a function word"
    ).format_map(facts)
