"""Tells from its pixels whether a picture is blank. An embedding cannot: it overlooks thin lines."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# These are levels out of 255, in the picture as a model takes it. Shrinking has averaged most grain away.
_MOST_GRAIN = 4
_ROUNDING = 2
_MOST_SHADING = 3
_PEAK_OF_GRAIN = 4  # No pixel of mere grain strays this many times as far as nine in ten do.
_AREA = 8  # pixels


def is_blank(frames: np.ndarray) -> bool:
    """Whether uint8 frames [frames, height, width, 3] all have one colour, but for a faint, even grain."""
    if np.ptp(frames[:, ::_AREA, ::_AREA], axis=(0, 1, 2)).max() > 2 * _PEAK_OF_GRAIN * _MOST_GRAIN:
        return False  # Nearly every picture ends here, at next to no cost.
    strays = np.abs(frames - np.median(frames, axis=(0, 1, 2))).mean(axis=-1)
    grain = np.quantile(strays, 0.9)
    # A mark stands out from the grain. A dim or foggy scene does not, but unlike grain it survives averaging.
    has_mark = strays.max() > _ROUNDING + _PEAK_OF_GRAIN * grain
    areas = sliding_window_view(frames.mean(axis=-1), (_AREA, _AREA), axis=(1, 2))[:, ::_AREA, ::_AREA]
    has_shapes = np.ptp(areas.mean(axis=(-2, -1))) > _MOST_SHADING
    return bool(grain <= _MOST_GRAIN and not has_mark and not has_shapes)
