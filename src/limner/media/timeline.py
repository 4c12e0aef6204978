"""Which frames stand for a clip. Videos and animated images share this one rule."""

from bisect import bisect_right
from collections.abc import Sequence

# Containers round timestamps. A moment this close before a frame counts as that frame's.
ROUNDING = 1e-3


def even_moments(start: float, end: float, count: int) -> list[float]:
    """The middle of each of `count` equal parts of the clip, in seconds."""
    return [start + (end - start) * (part + 0.5) / count + ROUNDING for part in range(count)]


def frames_on_show(starts: Sequence[float], end: float, count: int) -> list[int]:
    """Indices of the frames on show at `count` even moments, given each frame's start in order."""
    return [bisect_right(starts, moment) - 1 for moment in even_moments(starts[0], end, count)]
