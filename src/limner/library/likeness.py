"""Tells from their pixels whether one picture is an edit of another: turned, cropped, recoloured or resized.

An embedding cannot: two photos of one scene are often closer in it than a photo is to itself on its side.
So the pictures are laid over each other, and their fine detail is compared, block by block.
"""

from collections.abc import Iterator
from enum import IntEnum
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

_COARSE, _FINE, _BLOCK = 16, 96, 12  # in pixels a side
_CROPS = np.geomspace(1, 0.5, 13)  # The share of the largest crop's side.
_FAINT = 1.0  # Detail of fewer levels is noise.
_FEWEST_BLOCKS = 12  # A picture that has detail in fewer is plain.
_SAME_COLOUR, _SAME_LIGHT, _GREY = 10, 80, 4  # levels
_MOST_OUTSIDE = 0.02  # A crop adds nothing at the edges, but the next picture of a burst does.
_MOST_SKEW = 0.02
# The share of the detail that differs: in the worst block, or for the last in all.
_IDENTICAL, _SAME, _LIKELY, _SIMILAR = 0.015, 0.07, 0.2, 0.15


class Likeness(IntEnum):
    NONE = 0
    SIMILAR = 1  # It is retouched, or is another picture from the same spot.
    LIKELY = 2  # They look the same, but have little on them, or differ much in tone.
    SAME = 3
    IDENTICAL = 4
    EXACT = 5  # Not even the noise differs, as it would in a second exposure.


def compare(one: Image.Image, other: Image.Image) -> Likeness:
    """Compare two small pictures, either of which may be the original."""
    if _has_same_colours(one, other):
        if _is_plain(one) and _is_plain(other):
            return Likeness.LIKELY
        if _differences(_pixels(_grey(one), _FINE), _pixels(_grey(other), _FINE))[0] <= _IDENTICAL:
            return Likeness.IDENTICAL
    best = Likeness.NONE
    places = [*_places(one, other), *_places(other, one)]
    for fit, whole, part, matrix in sorted(places, key=lambda each: -each[0])[:3]:
        if fit > 0.7 and best < Likeness.LIKELY:
            best = max(best, _judge(whole, part, matrix))
    return best


def turns(picture: Image.Image) -> list[Image.Image]:
    return [picture, *map(picture.transpose, Image.Transpose)]


def _places(
    whole: Image.Image, part: Image.Image
) -> Iterator[tuple[float, Image.Image, Image.Image, np.ndarray]]:
    """For each turn of the part, yield where it fits best. The matrix maps between unit squares."""
    grey = _grey(whole)

    @cache
    def windows(columns: int, rows: int) -> np.ndarray:
        pixels = np.asarray(grey.resize((columns, rows), Image.Resampling.BILINEAR))
        views = sliding_window_view(pixels, (_COARSE, _COARSE))
        return _standard(views.reshape(*views.shape[:2], -1))

    for turned in turns(part):
        pattern = _standard(_pixels(_grey(turned), _COARSE).ravel())
        ratio = turned.width / turned.height * whole.height / whole.width
        sizes = [(min(ratio, 1) * share, min(1 / ratio, 1) * share) for share in _CROPS]
        found = []
        for columns, rows in {
            (round(_COARSE / w), round(_COARSE / h)) for w, h in [(1, 1), *sizes] if w * h > 0.2
        }:
            fits = np.vecdot(windows(columns, rows), pattern)
            top, left = np.unravel_index(fits.argmax(), fits.shape)
            matrix = [[_COARSE / columns, 0, left / columns], [0, _COARSE / rows, top / rows]]
            found.append((float(fits.max()), whole, turned, np.array(matrix)))
        yield max(found, key=lambda each: each[0])


def _judge(whole: Image.Image, part: Image.Image, matrix: np.ndarray) -> Likeness:
    greys = _grey(whole), _grey(part)
    for side in (24, 48, _FINE):
        matrix = _aligned(*greys, matrix, side)
        corners = matrix @ [[0, 0, 1, 1], [0, 1, 0, 1], [1, 1, 1, 1]]
        if not -0.2 < corners.min() <= corners.max() < 1.2 or np.linalg.det(matrix[:, :2]) < 0.15:
            return Likeness.NONE
    cut = _warped(whole, matrix, _FINE)
    if not _may_be_recoloured(cut, part):
        return Likeness.NONE
    if _is_plain(part):
        return Likeness.LIKELY if _has_same_colours(cut, part) else Likeness.NONE
    worst, overall = _differences(np.asarray(_warped(greys[0], matrix, _FINE)), _pixels(greys[1], _FINE))
    across, down = (matrix[:, :2] * np.array(whole.size)[:, None]).T
    is_square = abs(across @ down) <= _MOST_SKEW * np.linalg.norm(across) * np.linalg.norm(down)
    is_inside = corners.min() >= -_MOST_OUTSIDE and corners.max() <= 1 + _MOST_OUTSIDE
    if worst <= _LIKELY and is_inside and is_square:
        return Likeness.SAME if worst <= _SAME else Likeness.LIKELY
    return Likeness.SIMILAR if overall <= _SIMILAR else Likeness.NONE


def _is_plain(picture: Image.Image) -> bool:
    return (_blocks(_detail(_pixels(_grey(picture), _FINE), 4)).std(axis=1) > _FAINT).sum() < _FEWEST_BLOCKS


def _has_same_colours(one: Image.Image, other: Image.Image) -> bool:
    return np.abs(_pixels(one, 24).astype(int) - _pixels(other, 24)).max() <= _SAME_COLOUR


def _may_be_recoloured(one: Image.Image, other: Image.Image) -> bool:
    """An edit may tint a picture or take its colours away. One design in other colours is another picture."""
    first, second = (_pixels(each.convert("YCbCr"), 12).reshape(-1, 3).astype(float) for each in (one, other))
    if abs(first[:, 0].mean() - second[:, 0].mean()) > _SAME_LIGHT:
        return False
    hues = [(each[:, 1:] - each[:, 1:].mean(axis=0)).ravel() for each in (first, second)]
    return min(each.std() for each in hues) < _GREY or _standard(hues[0]) @ _standard(hues[1]) > 0.5


def _aligned(whole: Image.Image, part: Image.Image, matrix: np.ndarray, side: int) -> np.ndarray:
    """Take some steps of Lucas and Kanade's method."""
    target = _detail(_pixels(part, side), side // 8)
    down, across = np.gradient(target, 1 / side)
    y, x = (np.mgrid[:side, :side] + 0.5) / side
    slopes = np.stack([across * x, across * y, across, down * x, down * y, down]).reshape(6, -1)
    inverse = np.linalg.pinv(np.vecdot(slopes[:, None], slopes))
    for _ in range(6):
        seen = _detail(np.asarray(_warped(whole, matrix, side)), side // 8)
        error = target - seen * (target.std() / (seen.std() + 1e-6))
        step = (inverse @ np.vecdot(slopes, error.ravel())).reshape(2, 3).clip(-0.1, 0.1)
        matrix = matrix + matrix[:, :2] @ step
        if np.abs(step).max() < 0.05 / side:
            break
    return matrix


def _warped(whole: Image.Image, matrix: np.ndarray, side: int) -> Image.Image:
    """Cut out what the matrix covers. Beyond the whole's edges, those are repeated."""
    margin, larger = 32, max(2 * side, _FINE)
    pixels = np.asarray(whole)
    padded = Image.fromarray(np.pad(pixels, [(margin, margin)] * 2 + [(0, 0)] * (pixels.ndim - 2), "edge"))
    scaled = matrix * np.array(whole.size)[:, None] / [larger, larger, 1] + [0, 0, margin]
    cut = padded.transform(
        (larger, larger), Image.Transform.AFFINE, scaled.ravel().tolist(), Image.Resampling.BICUBIC
    )
    return cut.resize((side, side), Image.Resampling.BILINEAR)


def _differences(one: np.ndarray, other: np.ndarray) -> tuple[float, float]:
    """Return the share of the detail that differs, in the worst block and in all of them.

    Each block has a contrast of its own, as new curves or a new mix of the colours give it.
    """
    details = [_detail(_blurred(each, 1), 4) for each in (one, other)]
    first, second = (_blocks(each / max(each.std(), _FAINT)) for each in details)
    energies = np.vecdot(first, first), np.vecdot(second, second)
    gains = np.sqrt((energies[0] + 1e-6) / (energies[1] + 1e-6)).clip(2 / 3, 3 / 2) ** 0.5
    gaps = np.square(first / gains[:, None] - second * gains[:, None]).sum(axis=1)
    totals = energies[0] + energies[1] + 0.3 * _BLOCK**2
    return float((gaps / totals).max()), float(gaps.sum() / (energies[0] + energies[1] + 1e-6).sum())


def _blocks(pixels: np.ndarray) -> np.ndarray:
    count = _FINE // _BLOCK
    return pixels.reshape(count, _BLOCK, count, _BLOCK).swapaxes(1, 2).reshape(count**2, -1)


def _grey(picture: Image.Image) -> Image.Image:
    return picture.convert("F")


def _pixels(picture: Image.Image, side: int) -> np.ndarray:
    return np.asarray(picture.resize((side, side), Image.Resampling.BILINEAR))


def _detail(pixels: np.ndarray, radius: int) -> np.ndarray:
    return pixels - _blurred(pixels, radius)


def _blurred(pixels: np.ndarray, radius: int) -> np.ndarray:
    for _ in range(2):
        sums = np.pad(pixels, [(radius + 1, radius), (0, 0)], "edge").cumsum(axis=0)
        pixels = (sums[2 * radius + 1 :] - sums[: -2 * radius - 1]).T / (2 * radius + 1)
    return pixels


def _standard(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean(axis=-1, keepdims=True)
    return centred / (np.linalg.norm(centred, axis=-1, keepdims=True) + 1e-6)
