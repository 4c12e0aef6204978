"""Chooses which of the words in a picture to quote. The page ranks them, and adds none."""

import re
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property

from limner.alt.page import anchor_key
from limner.english.alt_text import CHROME, content_words
from limner.reading.lines import Line, in_rows

# The confidence in a line, and in its most doubtful letter. Less will do if the page has its words.
_SURE, _SURE_LETTER, _LIKELY, _LIKELY_LETTER = 0.96, 0.95, 0.93, 0.8
_LONGEST_LABEL = 60
# An address or a long number; a line that is cut short; what an icon or a neighbour was read as
_UNSAYABLE = re.compile(
    r"://|www\.|\w@\w|(?:[/\\][^/\\]*){4}|\d{5}|\d[.:]\d+[.:]\d|\.\.$|…|[ (](?:&|\)|and|or|of|the|to)$"
)
_MISREAD = re.compile(r"[^\w -~°±µ·–—’]|\b\d+[A-Za-z]{4}|^\d+ [a-z]|\s[B-HJ-Z]\s\w|[a-z]{2}\d[a-z]")  # noqa: RUF001


@dataclass(frozen=True)
class Hints:
    """What a page says, and what its other pictures hold.

    Attributes:
        nearby: The text around the image, with its heading and its caption.
        name: The `content_words` of the picture's file name.
        page: Those of the whole page.
        heard: The texts of the images just before it, as `anchor_key` gives them.
    """

    nearby: str = ""
    name: Set[str] = frozenset()
    page: Set[str] = frozenset()
    heard: str = ""

    @cached_property
    def near(self) -> set[str]:
        return content_words(self.nearby) | set(self.name)

    def mentions(self, label: Line) -> bool:
        """A single word may be there by chance, so it must be spelled as a name is, or be in the file's."""
        words = content_words(label.text)
        if len(words) > 1:
            return len(words & self.near) > 0.6 * len(words)
        is_named = re.search(rf"(?<![.\n] )(?<!\w){re.escape(label.text)}(?!\w)", self.nearby)
        return bool(words) and (words <= self.name or bool(is_named and not label.text.islower()))

    def is_legible(self, line: Line) -> bool:
        words = content_words(line.text)
        is_known = bool(words) and all(each in self.page or each in self.near for each in words)
        least, least_letter = (_LIKELY, _LIKELY_LETTER) if is_known else (_SURE, _SURE_LETTER)
        is_clean = not _MISREAD.search(cleaned(line.text))
        return line.score >= least and line.least_score >= least_letter and is_clean

    def is_sayable(self, line: Line, longest: int = _LONGEST_LABEL, fewest_letters: int = 3) -> bool:
        """Whether a line can be quoted by itself."""
        text = cleaned(line.text)
        letters = sum(each.isalpha() for each in text)
        is_paired = all(text.count(opening) == text.count(closing) for opening, closing in ("()", "[]", "{}"))
        is_words = letters >= max(fewest_letters, len(text) / 2) and len(text) <= longest and is_paired
        is_chrome = sum(each in CHROME for each in text.lower().split()) > 0.6 * len(text.split())
        return is_words and not is_chrome and not _UNSAYABLE.search(text) and self.is_legible(line)

    def rank(self, label: Line, usual_size: float) -> float:
        words = content_words(label.text)
        known = (len(words & self.near) + sum(each in self.page for each in words)) / len(words)
        mention = self.mentions(label) + 0.5 * bool(words & self.name) + known / 2
        size = min(1.5, max(0, label.size / usual_size - 1.25) * 2)
        return mention + size + 0.5 * (len(words) > 1) - 0.5 * (anchor_key(label.text) in self.heard)


def cleaned(text: str) -> str:
    """Take off what an icon or an arrow was read as, and the colon or the dots after a label."""
    if quoted := re.fullmatch(r'"([^"]+)"[:,]?', text):  # as a key in JSON is
        return quoted[1]
    text = re.sub(r"^(?:[^\w\"(\[/#$.]+ ?|\W |[B-HJ-Z] (?=[A-Z]))", "", text)
    return re.sub(r"(?:\.\.\.| [xX×]|[ :;,*>→-])+$", "", text).replace('"', "'")  # noqa: RUF001


def labels_of(lines: Sequence[Line], hints: Hints) -> list[Line]:
    """Return what can be quoted, once each, in reading order."""
    labels: dict[str, Line] = {}
    for line in (each for row in in_rows(lines) for each in row):
        text = cleaned(line.text)
        is_fragment = len(text.split()) > 4 and (text[0].islower() or ". " in text)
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
            is_below = -line.size / 2 < line.top - above.bottom < 0.3 * line.size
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
