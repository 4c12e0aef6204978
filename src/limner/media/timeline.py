"""Choose the frames that represent a clip. Videos and animated images share this rule."""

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
    """One frame of a clip that is being played through.

    Attributes:
        start: When the frame appears, in seconds as a player counts them.
        end: When the frame disappears.
        thumbnail: A small RGB copy, [THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3].
        picture: Makes the full upright sRGB image. It works only until the next frame is requested.
    """

    start: float
    end: float
    thumbnail: np.ndarray
    picture: Callable[[], Image.Image]


def even_moments(start: float, end: float, count: int) -> list[float]:
    """Return the middle of each of `count` equal parts of the clip, in seconds."""
    return [start + (end - start) * (part + 0.5) / count + ROUNDING for part in range(count)]


def frames_on_show(starts: Sequence[float], end: float, count: int) -> list[int]:
    """Return the indices of the frames shown at `count` even moments, given the sorted start times."""
    return [bisect_right(starts, moment) - 1 for moment in even_moments(starts[0], end, count)]
