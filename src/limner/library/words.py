"""Folds text for the full-text index and for a query alike, so that a word always finds its own spelling."""

import re
import unicodedata
from itertools import groupby, pairwise

from limner.english.words import FUNCTION_WORDS

_MOST_TERMS = 16
# Latin, Greek, Cyrillic, Hebrew and Arabic may be typed without these. Other scripts' marks are letters.
_ACCENTS = re.compile(
    "[\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u064b-\u0655\u0670\u0640\u00ad\u200c\u200d\ufe0f]"
)
_PLAIN = str.maketrans(
    {"\u0131": "i", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "æ": "ae", "œ": "oe"}
)
# Thai, Lao, Burmese, Khmer, Japanese and Chinese have no spaces, and Korean joins its particles to a word.
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\uf900-\ufaff\U00020000-\U0003ffff]+)"
)


def fold(text: str) -> str:
    """Return the words of a text in lower case and without accents, with one space between them."""
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()).translate(_PLAIN)
    runs = groupby(unicodedata.normalize("NFC", plain), lambda each: unicodedata.category(each)[0] in "LNM")
    return " ".join("".join(run) for is_word, run in runs if is_word)


def searchable(text: str) -> str:
    """Return a text as it is indexed. In a script without spaces, each character is a word."""
    return _UNSPACED.sub(lambda run: f" {' '.join(run[0])} ", fold(text))


def phrase(text: str) -> str:
    """Return a term for the words in their order. Quotation marks keep them from being read as operators."""
    return f'"{searchable(text)}"'


def terms(query: str) -> list[str]:
    """Return a term for each word that says something, and for each two characters that have no space."""
    words: list[str] = []
    for word in _UNSPACED.sub(r" \1 ", fold(query)).split():
        words += map("".join, pairwise(word)) if len(word) > 1 and _UNSPACED.match(word) else [word]
    telling = [word for word in words if word not in FUNCTION_WORDS and word != "s"]
    return list(map(phrase, list(dict.fromkeys(telling))[:_MOST_TERMS]))
