"""Captions as a model learns them, and as people read them."""

import re

# Articles, conjunctions, prepositions and the like: a caption that ends on one was most likely cut off.
FUNCTION_WORDS = frozenset(
    {"a", "an", "the", "his", "its", "their", "some", "is", "are", "and", "or", "but", "while", "that", "as"}
    | {"at", "by", "for", "from", "in", "into", "near", "next", "of", "on", "onto", "to", "with"}
)


def normalize(caption: str) -> str:
    """Lower case, single spaces, no gap before punctuation and no closing mark."""
    text = " ".join(caption.lower().split())
    text = re.sub(r" (?=[,.;:!?](?!\w)|'s\b|n't\b)", "", text)
    return text.rstrip(" .,;!") or text


def as_sentence(caption: str) -> str:
    """A capital letter and a full stop."""
    text = caption.rstrip(" ,;:")
    if not text:
        return caption
    return text[0].upper() + text[1:] + ("" if text.endswith((".", "!", "?", "…", "。")) else ".")


def printable(text: str) -> str:
    """One line that cannot steer a terminal: control characters and stray bytes are spelled out."""
    return re.sub(
        r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]",
        lambda match: ascii(match[0])[1:-1],
        text,
    )


def name_some(names: list[str], most: int = 5) -> str:
    """A list short enough for a one-line message."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
