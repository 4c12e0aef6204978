"""Rules for a caption's words, which the search asks about at every token."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from limner.text import FUNCTION_WORDS

_WORD = re.compile(r"\w+(?:['-]\w+)*")


def split_words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


@dataclass(frozen=True)
class WordRules:
    """They look at text, not at tokens, so that no other spelling in tokens gets round them."""

    banned: Sequence[str] = ()  # words or phrases
    min_words: int = 0
    max_words: int | None = None
    no_repeat: bool = False

    def __bool__(self) -> bool:
        return bool(self.banned or self.min_words or self.max_words or self.no_repeat)

    def allows(self, text: str, ends: bool) -> bool:
        """Whether a caption may grow to `text`, or end there. Only its last word is new."""
        words = split_words(text)
        if ends:
            # A length limit tempts a caption to stop at "on a".
            dangles = self.max_words is not None and bool(words) and words[-1] in FUNCTION_WORDS
            return len(words) >= self.min_words and not dangles
        if self.max_words is not None and len(words) + _needs_more(words) > self.max_words:
            return False
        return not (self.no_repeat and repeats(words)) and not (self.banned and self._ends_on_ban(text))

    def _ends_on_ban(self, text: str) -> bool:
        spaced = " " + _parts(text)  # so that "dog" is found in "hot-dog" too
        return any(spaced.endswith(" " + _parts(phrase)) for phrase in self.banned)


def repeats(words: Sequence[str]) -> bool:
    """Whether the last word says a thing again: "a dog and a dog", "broccoli and broccoli"."""
    if len(words) < 2 or words[-1] in FUNCTION_WORDS:
        return False
    before = next((word for word in reversed(words[:-1]) if word not in FUNCTION_WORDS), None)
    return before == words[-1] or (words[-2], words[-1]) in pairwise(words[:-1])


def _needs_more(words: Sequence[str]) -> bool:
    return bool(words) and words[-1] in FUNCTION_WORDS


def _parts(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))
