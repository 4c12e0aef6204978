"""METEOR's own splitting of words, which it applies on top of the Penn Treebank tokens."""

import re

from limner.metrics.meteor.lexicon import Lexicon

# Latin and Cyrillic letters. Any other character stands alone.
_LETTERS = "A-Za-z\xc0-\xd6\xd8-\xf6\xf8-\u017e\u0400-\u0527\u1d00-\u1d7f\ua640-\ua66e\ua67e-\ua697"
_PLAIN = re.compile("[a-z0-9 ]*")
_STEPS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (rf"([^{_LETTERS}0-9 .'`,\u2018\u2019-])", r" \1 "),
        (r"(\.\.+)", r" \1 "),
        (r"([^0-9]),([^0-9])", r"\1 , \2"),
        (r"([0-9]),([^0-9])", r"\1 , \2"),
        (r"([^0-9]),([0-9])", r"\1 , \2"),
        (r"[`\u2018\u2019]", "'"),
        (r"[\u201c\u201d]|''", ' " '),
        (r"\u2013|--", "-"),
        (rf"([{_LETTERS}0-9.])-([{_LETTERS}0-9])", r"\1 \2"),
        (rf"([^{_LETTERS}])'([^{_LETTERS}])", r"\1 ' \2"),
        (rf"([^{_LETTERS}0-9])'([{_LETTERS}])", r"\1 ' \2"),
        (rf"([{_LETTERS}])'([^{_LETTERS}])", r"\1 ' \2"),
        (rf"([{_LETTERS}])'([{_LETTERS}])", r"\1 '\2"),
        (r"([0-9])'s", r"\1 's"),
    ]
]
_LETTER = re.compile(f"[{_LETTERS}]")


def normalize(tokens: str, lexicon: Lexicon) -> tuple[str, ...]:
    if _PLAIN.fullmatch(tokens):
        return tuple(tokens.split())
    text = f" {tokens} "
    for pattern, replacement in _STEPS:
        text = pattern.sub(replacement, text)
    words = text.split()
    following = [*words[1:], ""]
    return tuple(
        " ".join(_settle_stop(*pair, lexicon) for pair in zip(words, following, strict=False)).split()
    )


def _settle_stop(word: str, following: str, lexicon: Lexicon) -> str:
    """An acronym loses its full stops, an abbreviation keeps its own, and any other stands alone."""
    body = word.removesuffix(".")
    if body == word or not body.strip("."):
        return word
    if "." in body and _LETTER.search(body):
        return body.replace(".", "")
    is_numbered = body in lexicon.abbreviations_before_a_number and "0" <= following[:1] <= "9"
    if body in lexicon.abbreviations or is_numbered or "a" <= following[:1] <= "z":
        return word
    return f"{body} ."
