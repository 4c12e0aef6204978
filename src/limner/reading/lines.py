"""The lines of text in a picture, and their order."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

_WORD = re.compile(r"[^\W\d_]{3}|[\u3040-\u9fff\uac00-\ud7af]{2}")  # East Asian words are shorter.


@dataclass(frozen=True)
class Line:
    """A run of text and its box, in pixels.

    Attributes:
        score: The recogniser's confidence, from 0 to 1.
        size: The height of the letters' box, measured across the line however it is turned.
        slope: How many degrees it is turned from level.
        least_score: The confidence in its most doubtful letter or digit, whatever the case or accent.
        unread: The share of its ink in which no character was found.
    """

    text: str
    score: float
    left: float
    top: float
    right: float
    bottom: float
    size: float
    slope: float = 0.0
    least_score: float = 1.0
    unread: float = 0.0

    @property
    def box(self) -> tuple[int, int, int, int]:
        return int(self.left), int(self.top), math.ceil(self.right), math.ceil(self.bottom)

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def centre(self) -> float:
        return (self.left + self.right) / 2

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2

    @property
    def has_word(self) -> bool:
        return bool(_WORD.search(self.text))

    def is_beside(self, other: "Line") -> bool:
        return abs(self.middle - other.middle) < min(self.size, other.size) / 2


def in_rows(lines: Iterable[Line]) -> list[list[Line]]:
    """Put lines in reading order: rows from top to bottom, and each from left to right."""
    rows: list[list[Line]] = []
    for line in sorted(lines, key=lambda each: each.middle):
        if rows and line.is_beside(rows[-1][0]):
            rows[-1].append(line)
        else:
            rows.append([line])
    return [sorted(row, key=lambda each: each.left) for row in rows]


def as_text(lines: Iterable[Line]) -> str:
    return "\n".join(" ".join(each.text for each in row) for row in in_rows(lines))
