"""Choose the frames that represent a clip. Videos and animated images share this rule."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from limner.errors import MediaError
from limner.media.moments import Span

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


def narrowed(start: float, end: float, span: Span | None) -> Span:
    """Return the part of a clip's clock, which runs from `start` to `end`, that a span covers."""
    length = end - start
    # Some datasets come cut into clips already, and give each one's span in the video that it was cut from.
    if span is None or (
        span[1] > length and math.isclose(span[1] - span[0], length, rel_tol=0.1, abs_tol=0.5)
    ):
        return start, end
    if span[0] >= length:
        raise MediaError(
            f"a caption starts at {span[0]:g} s, but the video ends at {length:.1f} s; give seconds"
        )
    return start + span[0], min(end, start + span[1])


def even_moments(start: float, end: float, count: int) -> list[float]:
    """Return the middle of each of `count` equal parts of the clip, in seconds."""
    return [start + (end - start) * (part + 0.5) / count + ROUNDING for part in range(count)]


def frames_on_show(starts: Sequence[float], end: float, count: int, span: Span | None = None) -> list[int]:
    """Return the indices of the frames shown at `count` even moments, given the sorted start times."""
    return [
        bisect_right(starts, moment) - 1 for moment in even_moments(*narrowed(starts[0], end, span), count)
    ]
