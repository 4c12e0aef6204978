"""Apply the token rules. Plain words, which are nearly all of any caption, take a faster path."""

import re
from collections.abc import Sequence
from functools import lru_cache
from string import ascii_lowercase

from limner.metrics.ptb import lexicon
from limner.metrics.ptb.rules import RULES

_LINE_BREAKS = re.compile("[\n\r\x0b\x0c\x85\u2028\u2029]")
_PLAIN_WORDS = re.compile(r"(?:[A-Za-z]+,?(?: +|$)| +)*")
_PLAIN_SENTENCE = re.compile(r" *+([A-Za-z][A-Za-z ]*+(?:, [A-Za-z ]*+)*+)\.? *")
_MAY_KEEP_A_STOP = {
    *ascii_lowercase,
    *lexicon.CLOSING_ABBREVIATIONS.lower().split(),
    *lexicon.OTHER_ABBREVIATIONS.split(),
    *lexicon.ABBREVIATIONS_BEFORE_A_NUMBER.split(),
}
_FUSED = frozenset(lexicon.FUSED_WORDS)
_ENDS_ON_A_SHORT_WORD_AND_A_STOP = re.compile(r"(?<![A-Za-z])[A-Za-z]{1,4}\.\s*$")


def tokenize(caption: str, following: str = "") -> str:
    """Return the tokens, with spaces between them. `following` is the next caption, if there is one.

    The official scorer reads all captions as one text, and decides by the next word whether "B." at the
    end of one is an initial.
    """
    if match := _PLAIN_SENTENCE.fullmatch(caption):
        words = match[1].lower().replace(",", "").split()
        if words[-1] not in _MAY_KEEP_A_STOP and _FUSED.isdisjoint(words):
            return " ".join(words)
    text = caption if caption.isprintable() else _LINE_BREAKS.sub(" ", caption)
    plain = _plain_words(text, 0)
    tokens = _split_plain(plain)
    if rest := text[len(plain) :]:
        matters = following and _ENDS_ON_A_SHORT_WORD_AND_A_STOP.search(rest)
        tokens += _apply_rules(rest, "".join(following.split(maxsplit=1)[:1]) if matters else "")
    return " ".join(tokens)


def tokenize_all(captions: Sequence[str]) -> list[str]:
    """Tokenise captions in the order in which the official scorer would read them."""
    return list(map(tokenize, captions, [*captions[1:], ""]))


def _plain_words(text: str, start: int) -> str:
    match = _PLAIN_WORDS.match(text, start)
    return match[0] if match else ""


def _split_plain(text: str) -> list[str]:
    return [lexicon.FUSED_WORDS.get(word, word) for word in text.lower().replace(",", "").split()]


@lru_cache(maxsize=2**15)
def _apply_rules(text: str, next_word: str) -> tuple[str, ...]:
    tokens = []
    place = 0
    with_context = f"{text}\n{next_word} "
    while place < len(text):
        if plain := _plain_words(text, place):
            tokens += _split_plain(plain)
            place += len(plain)
            continue
        matches = [(match, rule) for rule in RULES if (match := rule.pattern.match(with_context, place))]
        if not matches:
            place += 1
            continue
        match, rule = max(matches, key=lambda pair: pair[0].end())
        tokens.append(rule.spell(match[1]).lower())
        place = match.end(1)
    return tuple(token for token in tokens if token not in lexicon.PUNCTUATION)
