"""Finds what a lettered picture is of. Without that, its words are only a list.

Neither side is believed alone: the picture's top line may be any label, and the page may be speaking of
something else. A figure's caption is never taken, since a listener hears it next.
"""

import re
from collections.abc import Sequence, Set
from dataclasses import dataclass
from statistics import median

from limner.alt.labels import Hints, cleaned
from limner.english import alt_text
from limner.english.alt_text import content_words
from limner.reading.lines import Line, in_rows

_GENERIC = content_words(alt_text.GENERIC)
_MOST_LINES = 35  # A picture with more is often of several windows, and its top line names only one.
_STANDS_OUT = 1.25  # A diagram's title is this many times the size of its other text.


@dataclass(frozen=True)
class Topic:
    """A `phrase` that can follow "of", and the `line` that it quotes."""

    phrase: str
    line: Line | None = None


def find_topic(form: str, lines: Sequence[Line], hints: Hints) -> Topic | None:
    is_crowded = sum(each.has_word for each in lines) > _MOST_LINES
    if form != "chart" and not is_crowded and (named := _own_name(form, lines, hints)):
        return named
    topic = _from_page(form, lines, hints)
    return topic if topic and not content_words(topic.phrase) <= content_words(hints.caption) else None


def _from_page(form: str, lines: Sequence[Line], hints: Hints) -> Topic | None:
    read = content_words(" ".join(each.text for each in lines)) - _GENERIC
    phrase = alt_text.introduced(hints.before)
    if content_words(phrase) & (read | hints.name):
        return Topic(phrase)
    heading, file = content_words(hints.heading), hints.name - _GENERIC
    if _is_named_after(file, heading) and (len(heading) > 1 or (heading == file and heading <= read)):
        return Topic(alt_text.named(hints.heading, _part(form, hints.heading, hints)))
    return None


def _own_name(form: str, lines: Sequence[Line], hints: Hints) -> Topic | None:
    """Return the picture's top line, if the page calls it that too, or if it is clearly a diagram's title."""
    rows = in_rows(each for each in lines if each.has_word)
    if not rows or len(rows[0]) > 1 or not hints.is_sayable(top := rows[0][0]):
        return None
    if top.text.endswith(":"):
        return None
    name = re.split(r" [-\u2013\u2014] ", cleaned(top.text))[0]  # A title bar goes on to name the program.
    words = content_words(name) - _GENERIC
    part = _part(form, name, hints)
    is_called = (
        part
        or words == content_words(hints.heading) - _GENERIC
        or _is_named_after(hints.name, words)
        or (form == "screenshot" and " " in name and len(words) > 1 and name.lower() in hints.nearby.lower())
    )
    is_large = top.size >= _STANDS_OUT * median(each.size for each in lines)
    is_title = sum(each[0].isupper() for each in name.split()) >= 3 or (is_large and " " in name)
    if not words or not (is_called or (form == "diagram" and is_title)):
        return None
    is_title_bar = form == "screenshot" and top.top < 1.5 * top.size and top.left > top.size
    return Topic(alt_text.named(name, part or "window" * is_title_bar), line=top)


def _is_named_after(file: Set[str], words: set[str]) -> bool:
    """Whether a file's name is these words, and at most one more."""
    return bool(words) and words <= file and len(file - words - _GENERIC) <= 1


def _part(form: str, name: str, hints: Hints) -> str:
    return alt_text.part_named(name, hints.nearby) if form == "screenshot" else ""
