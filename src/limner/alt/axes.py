"""Finds a chart's axes among the lines that were read, by their scales of numbers."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from limner.reading.lines import Line, in_rows

_TICK = re.compile(r"[+$]?([-\u2212]?\d[\d,]*(?:\.\d+)?)(?:e[-+]?\d+)? ?(?:%|[kKMGx]B?)? ?-?")
_LEVEL, _UPRIGHT = 8, 75  # degrees
_MOST_TICKS = 200


class Axes(NamedTuple):
    """The labels of the horizontal and of the vertical axis, where they have any."""

    across: Line | None
    upright: Line | None


def find_axes(lines: Sequence[Line], words: Sequence[Line]) -> Axes | None:
    """Return None if there is no scale. `words` are the lines that could be a label."""
    ticks = [each for each in lines if _TICK.fullmatch(each.text)][:_MOST_TICKS]
    columns = ([other for other in ticks if abs(each.right - other.right) < each.size] for each in ticks)
    column = max((each for each in columns if _is_scale(each[::-1])), key=len, default=None)
    row = next((each for each in reversed(in_rows(ticks)) if _is_scale(each, is_row=True)), None)
    if not column and not row:
        return _without_scales(lines, words)
    left = min(each.left for each in column or row or ())
    upright = [each for each in words if each.slope > _UPRIGHT and each.centre < left and len(each.text) > 1]
    level = [each for each in words if each.slope < _LEVEL and each not in ticks]
    if column and not row:  # A bar chart has names below its bars.
        foot = max(each.middle for each in column)
        row = next((each for each in in_rows(lines) if each[0].middle > foot and len(each) > 1), None)
    across = _label_below(row, level) if row else None
    return Axes(across, max(upright, key=lambda each: each.centre, default=None))


def _without_scales(lines: Sequence[Line], words: Sequence[Line]) -> Axes | None:
    """Powers of ten and dates are not read as a scale, but the labels still lie outside all else."""
    leftmost, lowest = min(lines, key=lambda each: each.centre), in_rows(lines)[-1]
    has_upright = leftmost in words and leftmost.slope > _UPRIGHT and len(leftmost.text) > 1
    has_across = len(lowest) == 1 and lowest[0] in words and lowest[0].slope < _LEVEL
    has_numbers = sum(bool(_TICK.match(each.text)) for each in lines) >= 4
    return Axes(lowest[0], leftmost) if has_upright and has_across and has_numbers else None


def _is_scale(ticks: Sequence[Line], is_row: bool = False) -> bool:
    """Its numbers grow to the right or upwards, which a table's row numbers do not."""
    ordered = sorted(ticks, key=lambda each: each.centre if is_row else -each.middle)
    numbers = (found[1] for each in ordered if (found := _TICK.fullmatch(each.text)))
    values = [float(each.replace(",", "").replace("\u2212", "-")) for each in numbers]
    return sum(low < high for low, high in pairwise(values)) >= max(2, 0.75 * (len(values) - 1))


def _label_below(scale: Sequence[Line], words: Sequence[Line]) -> Line | None:
    first, last = scale[0], scale[-1]
    below = [
        each
        for each in words
        if 0 < each.middle - first.bottom < 3 * max(each.size, first.size)
        and abs(each.centre - (first.left + last.right) / 2) < (last.right - first.left) / 5
    ]
    label = min(below, key=lambda each: each.top, default=None)
    is_in_legend = label and any(each.is_beside(label) for each in words if each is not label)
    return None if is_in_legend else label
