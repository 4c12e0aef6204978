"""Bring frames to the size that a backbone takes."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from limner.config import Preprocessing

_RESAMPLING = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}


def fit_frames(frames: Sequence[Image.Image], preprocessing: Preprocessing) -> np.ndarray:
    """[frames, size, size, 3] in uint8. The backbone applies the mean and deviation."""
    return np.stack([np.asarray(_fit(frame, preprocessing)) for frame in frames])


def _fit(image: Image.Image, preprocessing: Preprocessing) -> Image.Image:
    size, resample = preprocessing.size, _RESAMPLING[preprocessing.resample]
    if preprocessing.short_side is None:
        return image.resize((size, size), resample)
    # Only the part that survives the crop is resized: a long thin strip would otherwise fill memory.
    box = []
    for side in image.size:
        scaled = preprocessing.short_side * side // min(image.size)
        start = (scaled - size) // 2
        box.append((start * side / scaled, (start + size) * side / scaled))
    (left, right), (top, bottom) = box
    return image.resize((size, size), resample, box=(left, top, right, bottom))
