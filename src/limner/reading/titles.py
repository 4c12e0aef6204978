"""Tells from the layout which lines are a picture's title, or else its most prominent words."""

import re
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from limner.reading.lines import Line, in_rows

TITLED_FORMS = ("chart", "diagram", "map", "screenshot", "document")
_LEVEL = 8  # degrees
_STANDS_OUT = 1.5  # A heading is this many times the size of the other text.
_MOST_LINES = 4  # A longer run of lines is a paragraph.
_NO_TITLE = re.compile(r"[:.,;]$|^File\s*Edit\b")  # a label, a sentence, or a menu bar


def find_title(lines: Sequence[Line], form: str | None, width: int, height: int) -> Line | None:
    """Return the title, as one line. Pictures of a form that has none, as photos are, give None."""
    if form == "poster":
        return most_prominent(lines)
    if form not in TITLED_FORMS:
        return None
    heading = most_prominent(lines)
    if heading and not (_stands_out(heading, lines) and heading.top < height / 3):
        heading = None
    if form == "screenshot":
        return _window_title(lines, height) or heading
    title = heading or (_page_title(lines) if form == "document" else _figure_title(lines, width))
    return title if title and title.top < height / 3 else None


def most_prominent(lines: Sequence[Line]) -> Line | None:
    """Return the largest words, with the lines that they run on to. Of equals, the longer and higher win."""
    if not (worded := [each for each in lines if each.has_word]):
        return None
    level = [each for each in worded if each.slope < _LEVEL] or worded
    # A box's height varies by a fifth with the letters in it.
    tallest = max(each.size for each in level)
    largest = [each for each in level if each.size >= 0.8 * tallest]
    if len(level) > 2 and tallest < _STANDS_OUT * median(each.size for each in level):
        largest = level
    bottom = max(each.bottom for each in lines)
    best = max(largest, key=lambda each: min(len(each.text), 24) * each.size * (2 - each.top / bottom))
    block = _block_of(best, lines)
    others = [each for each in lines if each not in block]
    is_display = not others or best.size >= _STANDS_OUT * median(each.size for each in others)
    return _joined(block) if is_display and len(block) <= _MOST_LINES else best


def _stands_out(heading: Line, lines: Sequence[Line]) -> bool:
    others = [each.size for each in lines if not heading.top <= each.middle <= heading.bottom]
    has_rival = any(
        each.is_beside(heading) and each.has_word and each.text not in heading.text for each in lines
    )
    return bool(others) and not has_rival and heading.size >= _STANDS_OUT * median(others)


def _window_title(lines: Sequence[Line], height: int) -> Line | None:
    """A title bar has one run of words, at the very top. Its buttons may be read as single letters."""
    top = _top_line([each for each in lines if len(each.text) > 2])
    if not top or top.top > max(1.5 * top.size, 0.06 * height):
        return None
    # The first line of a listing touches the second.
    is_apart = all(each.top > top.bottom for each in lines if each.has_word and each is not top)
    return top if is_apart else None


def _page_title(lines: Sequence[Line]) -> Line | None:
    """Unlike the first line of a paragraph, a title is larger than the rest, or stops short."""
    if not (top := _top_line(lines)) or len(lines) < 3:
        return None
    is_larger = top.size >= 1.2 * median(each.size for each in lines)
    is_short = top.width < 0.8 * max(each.width for each in lines)
    return top if (is_larger or is_short) and not top.text[0].islower() else None


def _figure_title(lines: Sequence[Line], width: int) -> Line | None:
    """A figure's title is above all else, where a legend is level with the top of an axis, or to one side."""
    if not (top := _top_line(lines)):
        return None
    block = [top]
    rows = in_rows(lines)
    if len(rows) > 2 and len(rows[1]) == 1 and _runs_on(top, rows[1][0]):
        block += rows[1] if abs(rows[1][0].centre - top.centre) < top.size / 2 else []
    title = _joined(block)
    is_above = all(each.middle > title.bottom - title.size / 4 for each in lines if each not in block)
    is_centred = abs(title.centre / width - 0.5) < 0.12
    is_flush_left = title.left < 0.15 * width and title.size >= 1.15 * median(each.size for each in lines)
    return title if is_above and (is_centred or is_flush_left) else None


def _top_line(lines: Sequence[Line]) -> Line | None:
    """Return the highest line, if it is alone in its row and reads like a title."""
    rows = in_rows(lines)
    if not rows or len(rows[0]) > 1:
        return None
    [top] = rows[0]
    return top if top.has_word and top.slope < _LEVEL and not _NO_TITLE.search(top.text) else None


def _block_of(line: Line, lines: Sequence[Line]) -> list[Line]:
    """Return a line and those of its size that it touches, directly or through others."""
    block = [line]
    for member in block:
        block += [each for each in lines if each not in block and _runs_on(member, each)]
    return block


def _runs_on(one: Line, other: Line) -> bool:
    small, large = sorted([one.size, other.size])
    gap_across = max(one.left, other.left) - min(one.right, other.right)
    gap_down = max(one.top, other.top) - min(one.bottom, other.bottom)
    is_near = gap_across < small if one.is_beside(other) else gap_across < 0 and gap_down < 0.6 * small
    return is_near and small >= 0.7 * large and abs(one.slope - other.slope) < _LEVEL


def _joined(block: Sequence[Line]) -> Line:
    return replace(
        max(block, key=lambda each: each.size),
        text=" ".join(each.text for row in in_rows(block) for each in row),
        score=min(each.score for each in block),
        left=min(each.left for each in block),
        top=min(each.top for each in block),
        right=max(each.right for each in block),
        bottom=max(each.bottom for each in block),
    )
