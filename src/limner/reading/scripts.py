"""Leaves out the lines that are in a script which the recogniser lacks.

It has Latin, Chinese and Japanese, and some Greek letters. Any other letter it skips, doubts, or takes with
full confidence for a Latin one of the same shape. So words are judged by their shapes too.
"""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from limner.reading.lines import Line

LOOKALIKES = Path(__file__).with_name("lookalikes.tsv")  # scripts/build_lookalikes.py writes it.

_MOST_UNREAD = 0.2
_LEAST_LETTER, _SURE = 0.7, 0.95
_FOREIGN_SHARE = 0.25  # of a picture's lines. Less may be a row of icons, or a formula.
_CYRILLIC_SHAPES = re.compile("[ABCEHKMOPTXY3aceopxy]+")
# Greek comes out half in Latin letters, and without its accented ones. One letter at an end is a symbol.
_GREEK = re.compile("[\u0370-\u03ff]")
_SYMBOL = re.compile("^[Δμ](?=[A-Za-z]+$)|(?<=[A-Za-z]{2})[\u03b1-\u03b5Ω]$")


def is_among_foreign(lines: Sequence[Line]) -> bool:
    """Whether much of a picture's text is plainly in another script, which casts doubt on the rest."""
    long = [each for each in lines if each.has_word or each.width > 2 * each.size]
    foreign = [each for each in long if each.unread > _MOST_UNREAD or has_foreign_word(each.text)]
    return len(foreign) > _FOREIGN_SHARE * len(long)


def is_misread(line: Line, among_foreign: bool, among_few: bool) -> bool:
    """`among_few` says that it is on a sign or the like, where print is not too small to be sure of."""
    words = [each for each in _words(line.text) if not each.isdigit()]
    has_gaps = line.unread > _MOST_UNREAD  # What was skipped is foreign letters, or an icon.
    if has_foreign_word(line.text) or (has_gaps and any(map(_CYRILLIC_SHAPES.fullmatch, words))):
        return True
    if among_foreign and words and all(each in _lookalikes() for each in words):
        return True
    is_suspect = among_foreign or has_gaps or (among_few and line.score < _SURE)
    return line.least_score < (_SURE if is_suspect else _LEAST_LETTER)


def has_foreign_word(text: str) -> bool:
    """Whether a word is partly Greek, or is likelier a Cyrillic or Greek word than a Latin-script one."""
    return any(
        _lookalikes().get(word) == "foreign" or (len(word) > 2 and _GREEK.search(_SYMBOL.sub("", word)))
        for word in _words(text)
    )


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text)


@cache
def _lookalikes() -> dict[str, str]:
    """Return the readings of foreign words: "foreign", or "either" if it is a Latin-script word as well."""
    return dict(row.split("\t") for row in LOOKALIKES.read_text(encoding="utf-8").splitlines())
