"""A tokeniser for any script. The official one takes a whole Chinese or Thai sentence for one word."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache

from limner.metrics.ptb import tokenize

# Thai, Lao, Tibetan, Burmese, Khmer, kana and Han are written without spaces between words.
_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af]"
)
_RARE = 0.02  # English datasets quote the odd foreign sign, and keep the official tokens all the same.


def tokenize_unicode(text: str) -> str:
    """Normalise by NFKC, lower the case and drop punctuation. An unspaced script is cut into characters."""
    return " ".join("".join(map(_spaced, unicodedata.normalize("NFKC", text).lower())).split())


@cache
def _spaced(character: str) -> str:
    if unicodedata.category(character)[0] in "PZC":
        return " "
    return f" {character} " if _UNSPACED.match(character) else character


def needs_unicode_tokens(texts: Iterable[str]) -> bool:
    """Whether more than a few texts are unspaced, or spell a letter in a way that others may not."""
    flags = [
        not text.isascii() and bool(_UNSPACED.search(text) or not unicodedata.is_normalized("NFC", text))
        for text in texts
    ]
    return sum(flags) > _RARE * len(flags)


def tokenizer_for(references: Iterable[Iterable[str]]) -> Callable[[str], str]:
    """Return the official tokeniser if it suits the items' references, or else the one for any script."""
    is_needed = needs_unicode_tokens(text for each in references for text in each)
    return tokenize_unicode if is_needed else tokenize
