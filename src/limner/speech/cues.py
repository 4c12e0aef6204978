"""Turns a track's cues into the lines that are spoken, each of them once."""

import re
from collections.abc import Sequence
from statistics import median

from limner.speech.lines import Line
from limner.text import as_valid_text

# Subtitles for the deaf put sounds in brackets: [door slams], or (laughs) at the start of a row.
_NOT_SPOKEN = re.compile(
    r"\[[^\[\]]*\]|^[ \t-]*\([^()]*\)|[♩♪♫♬\u200b\u200e\u200f\u202a-\u202e]", re.MULTILINE
)
_SPEAKER_MARK = re.compile(r"^(?:>>+|[-\u2013\u2014](?!\d))\s*")
_NUMBER = re.compile(r"\d+")
_NUMBERS_IN_A_READING = 5  # A date with a time has this many.
_ADJOINING_SECONDS = 0.1
_ROWS_ON_SCREEN = 4
_LONGEST_TEXT = 10_000


def spoken_lines(cues: Sequence[Line]) -> list[Line]:
    """Return the speech in some cues, in order. A camera's readings are none."""
    if not cues or _are_readings(cues):
        return []
    lines: list[Line] = []
    shown: list[str] = []
    shown_until = float("-inf")
    for cue in sorted(cues, key=lambda each: each.start):
        rows = _rows(cue.text)
        if not rows or cue.end < 0:
            continue
        start = max(cue.start, 0)
        end = max(cue.end, start)
        more, new = _what_is_new(shown if cue.start <= shown_until + _ADJOINING_SECONDS else [], rows)
        if more or not new:
            lines[-1] = lines[-1]._replace(end=max(end, lines[-1].end), text=lines[-1].text + more)
        if new:
            lines.append(Line(start, end, " ".join(new)))
        shown, shown_until = rows, end
    return [Line(round(each.start, 3), round(each.end, 3), each.text[:_LONGEST_TEXT]) for each in lines]


def _are_readings(cues: Sequence[Line]) -> bool:
    """Drones, dashboard cameras and camcorders log their clock, position and exposure as subtitles."""
    numbers = median(len(_NUMBER.findall(each.text)) for each in cues)
    words = median(sum(word.isalpha() for word in each.text.split()) for each in cues)
    return numbers >= max(_NUMBERS_IN_A_READING, 2 * words)


def _rows(text: str) -> list[str]:
    rows = (" ".join(row.split()) for row in _NOT_SPOKEN.sub("", as_valid_text(text)).splitlines())
    return [_SPEAKER_MARK.sub("", row) for row in rows if any(map(str.isalnum, row))]


def _what_is_new(shown: list[str], rows: list[str]) -> tuple[str, list[str]]:
    """Return the words that a cue adds to the last row on the screen, and the rows that it adds after that.

    Live and automatic captions roll: each cue repeats the end of the one before, and grows by a word or a
    row. Styled subtitles repeat a cue for each layer, or for each syllable that is lit.
    """
    for count in range(min(len(shown), len(rows), _ROWS_ON_SCREEN), 0, -1):
        *above, last = shown[-count:]
        if above == rows[: count - 1] and f"{rows[count - 1]} ".startswith(f"{last} "):
            return rows[count - 1][len(last) :], rows[count:]
    return ("", []) if rows == shown else ("", rows)
