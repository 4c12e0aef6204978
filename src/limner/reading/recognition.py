"""Recognises one line, and keeps what the recogniser's mean confidence hides: doubted and skipped letters."""

import unicodedata
from functools import cache
from typing import Any, NamedTuple

import numpy as np

_REACH = 4  # A character covers this many of the recogniser's steps on each side. Six are a line's height.
_SAME_SHAPE = str.maketrans("1l|ıł0θøđ", "iiiiioood")  # noqa: RUF001


class Recognised(NamedTuple):
    """`Line` describes these."""

    score: float
    text: str
    least_score: float
    unread: float


def recognise(recogniser: Any, crop: np.ndarray) -> Recognised:
    """Read a level BGR picture of one line, with RapidOCR's `TextRecognizer`."""
    ratio = crop.shape[1] / crop.shape[0]
    _, height, least_width = recogniser.rec_image_shape
    pixels = recogniser.resize_norm_img(crop, max(ratio, least_width / height))
    [chances] = recogniser.session(pixels[None])  # [steps, characters], where character 0 stands for none
    [(text, score)], _ = recogniser.postprocess_op(chances[None])

    best, shapes = chances.argmax(axis=1), _shapes(recogniser)
    characters = recogniser.postprocess_op.character
    steps = [at for at, each in enumerate(best) if each and characters[each] != " "]
    # A character may last for several steps, and the surest of them counts.
    sureness: dict[int, float] = {}
    for at in (each for each in steps if characters[best[each]].isalnum()):
        start = max(sureness) if sureness and best[at] == best[at - 1] else at
        sureness[start] = max(sureness.get(start, 0), float(chances[at, shapes == shapes[best[at]]].sum()))
    shown = min(len(best), max(1, round(ratio * height * len(best) / pixels.shape[2])))
    unread = _unread_share(crop, shown, steps)
    return Recognised(float(score), text, min(sureness.values(), default=0), unread)


def _unread_share(crop: np.ndarray, count: int, steps: list[int]) -> float:
    """Return the share of the ink that is near no character. The crop is `count` steps long."""
    middle = crop[len(crop) // 4 : len(crop) - len(crop) // 4].mean(axis=2)
    starts = np.arange(count) * middle.shape[1] // count
    contrast = np.maximum.reduceat(middle.max(axis=0), starts) - np.minimum.reduceat(
        middle.min(axis=0), starts
    )
    inked = np.flatnonzero(contrast >= contrast.max() / 2)
    return float((np.abs(inked[:, None] - steps).min(axis=1, initial=_REACH + 1) > _REACH).mean())


@cache
def _shapes(recogniser: Any) -> np.ndarray:
    """Number the characters, alike where only case or an accent differs: doubt of those is not of script."""
    bare = [
        unicodedata.normalize("NFKD", each)[0].lower() for each in recogniser.postprocess_op.character[1:]
    ]
    return np.unique(["", *(each.translate(_SAME_SHAPE) for each in bare)], return_inverse=True)[1]
