"""Chooses which of the words in a picture to quote. The page ranks them, and adds none."""

import re
from collections.abc import Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

from limner.english.alt_text import CHROME, content_words
from limner.reading.lines import Line, in_rows

# The confidence in a line, and in its most doubtful letter. Less will do if the page has its words.
_SURE, _SURE_LETTER, _LIKELY, _LIKELY_LETTER = 0.96, 0.95, 0.93, 0.8
_LONGEST_LABEL = 60
# An address or a long number; a line that is cut short; what an icon or a neighbour was read as
_UNSAYABLE = re.compile(
    r"://|www\.|\w@\w|(?:[/\\][^/\\]*){4}|\d{5}|\d[.:]\d+[.:]\d|\.\.$|…|[ (](?:&|\)|and|or|of|the|to)$"
)
_MISREAD = re.compile(r"[^\w -~°±µ·–—’]|^\d+ [a-z]|\s[B-HJ-Z]\s\w")  # noqa: RUF001
_PLAIN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+[A-Za-z]{0,2}")
_WORD = re.compile(r"[^\W_]+")
_LOOKALIKES = str.maketrans("I1O", "ll0")


class Vocabulary:
    """The words of a page."""

    def __init__(self, text: str = "") -> None:
        self.stems = content_words(text)
        self._words = dict.fromkeys(_WORD.findall(text))
        self._pairs = set(pairwise(_WORD.findall(text.lower())))
        self._spellings = {each.translate(_LOOKALIKES): each for each in self._words if len(each) > 1}

    def has_phrase(self, text: str) -> bool:
        pairs = set(pairwise(_WORD.findall(text.lower())))
        return bool(pairs) and pairs <= self._pairs

    def respelled(self, line: Line) -> Line:
        """In many fonts "Image" looks like "lmage", and "L0" like "LO". The page knows which is meant."""

        def spelling(found: re.Match[str]) -> str:
            word = found[0]
            return word if word in self._words else self._spellings.get(word.translate(_LOOKALIKES), word)

        return replace(line, text=_WORD.sub(spelling, line.text))


@dataclass(frozen=True)
class Hints:
    """What a page says.

    Attributes:
        nearby: The text around the image, with its heading and its caption.
        name: The `content_words` of the picture's file name.
        page: The words of the whole page.
        heading: The heading above it, or else the page's title.
        caption: Its caption.
        before: The words before it.
    """

    nearby: str = ""
    name: Set[str] = frozenset()
    page: Vocabulary = field(default_factory=Vocabulary)
    heading: str = ""
    caption: str = ""
    before: str = ""

    @cached_property
    def near(self) -> set[str]:
        return content_words(self.nearby) | set(self.name)

    def knows(self, text: str) -> bool:
        """Whether the page has every word of a text."""
        words = content_words(text)
        return bool(words) and all(each in self.page.stems or each in self.near for each in words)

    def is_legible(self, line: Line) -> bool:
        """The recogniser is often sure of a wrong name or code, so the page must have all but plain words."""
        text = cleaned(line.text)
        least, least_letter = (_LIKELY, _LIKELY_LETTER) if self.knows(text) else (_SURE, _SURE_LETTER)
        is_spelled = all(_PLAIN.fullmatch(each) or self.knows(each) for each in _WORD.findall(text))
        is_clean = is_spelled and not _MISREAD.search(text)
        return line.score >= least and line.least_score >= least_letter and is_clean

    def is_sayable(self, line: Line, longest: int = _LONGEST_LABEL, fewest_letters: int = 3) -> bool:
        """Whether a line can be quoted by itself."""
        text = cleaned(line.text)
        letters = sum(each.isalpha() for each in text)
        is_paired = all(text.count(opening) == text.count(closing) for opening, closing in ("()", "[]", "{}"))
        is_words = letters >= max(fewest_letters, len(text) / 2) and len(text) <= longest and is_paired
        is_chrome = sum(each in CHROME for each in text.lower().split()) > len(text.split()) / 2
        return is_words and not is_chrome and not _UNSAYABLE.search(text) and self.is_legible(line)

    def rank(self, label: Line, usual_size: float) -> float:
        """A label matters if the page speaks of it, most of all nearby, or if it is large."""
        words = content_words(label.text)
        mention = len(words & self.near) / len(words) + self.knows(label.text)
        size = min(1, max(0, label.size / usual_size - 1.25) * 2)
        return mention + size + 0.5 * (len(words) > 1) + self.page.has_phrase(label.text)


def cleaned(text: str) -> str:
    """Take off what an icon or an arrow was read as, and the colon or the dots after a label."""
    if quoted := re.fullmatch(r'"([^"]+)"[:,]?', text):  # as a key in JSON is
        return quoted[1]
    text = re.sub(r"^(?:[^\w\"(\[/#$.]+ ?|\W |[B-HJ-Z] (?=[A-Z]))", "", text)
    return re.sub(r"(?:\.\.\.| [xX×]|[ :;,*>|→-])+$", "", text).replace('"', "'")  # noqa: RUF001


def labels_of(lines: Sequence[Line], hints: Hints) -> list[Line]:
    """Return what can be quoted, once each, in reading order."""
    labels: dict[str, Line] = {}
    for line in (each for row in in_rows(lines) for each in row):
        text = re.sub(
            r": (?:[-+\d].*|[a-z]+$)", "", cleaned(line.text)
        )  # A field's value is only an example.
        is_fragment = text.endswith(".") or (len(text.split()) > 3 and (text[0].islower() or ". " in text))
        if hints.is_sayable(line) and not is_fragment and content_words(text):
            labels.setdefault(text.lower(), replace(line, text=text))
    return list(labels.values())


def with_wrapped_joined(lines: Sequence[Line]) -> list[Line]:
    """Join each label of a diagram that runs on to a line below. A list's entries are flush left instead."""
    joined: list[Line] = []
    for line in sorted(lines, key=lambda each: each.top):
        for place, above in enumerate(joined[-12:], max(0, len(joined) - 12)):
            is_centred = abs(line.centre - above.centre) < line.size / 2
            is_aligned = is_centred or abs(line.right - above.right) < line.size / 4
            is_below = -line.size / 2 < line.top - above.bottom < 0.2 * line.size
            is_short = above.bottom - above.top < 2.5 * above.size
            is_new = above.has_word and line.has_word and line.text not in above.text
            if is_aligned and is_below and is_short and is_new:
                joined[place] = replace(
                    above,
                    text=f"{above.text} {line.text}",
                    score=min(above.score, line.score),
                    least_score=min(above.least_score, line.least_score),
                    bottom=line.bottom,
                )
                break
        else:
            joined.append(line)
    return joined
