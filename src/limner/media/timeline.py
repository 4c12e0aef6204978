"""Which frames stand for a clip. Videos and animated images share this one rule."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

# Containers round timestamps. A moment this close before a frame counts as that frame's.
ROUNDING = 1e-3
THUMBNAIL_SIDE = 32


@dataclass(frozen=True)
class TimedFrame:
    """One frame of a clip that is played through."""

    start: float  # seconds, as a player counts them
    end: float
    thumbnail: np.ndarray  # [THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3]
    picture: Callable[[], Image.Image]  # upright sRGB, on demand, until the next frame is asked for


def even_moments(start: float, end: float, count: int) -> list[float]:
    """The middle of each of `count` equal parts of the clip, in seconds."""
    return [start + (end - start) * (part + 0.5) / count + ROUNDING for part in range(count)]


def frames_on_show(starts: Sequence[float], end: float, count: int) -> list[int]:
    """Indices of the frames on show at `count` even moments, given each frame's start in order."""
    return [bisect_right(starts, moment) - 1 for moment in even_moments(starts[0], end, count)]
