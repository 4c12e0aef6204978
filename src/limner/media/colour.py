"""Converts HDR and wide-gamut pictures to sRGB, given the colour codes (ITU-T H.273) of a video or a HEIC."""

from functools import lru_cache

import numpy as np
from PIL import Image, ImageFilter

_PQ, _HLG = 16, 18  # These are the codes of the two HDR transfer functions.
_BT2020, _DISPLAY_P3 = 9, 12  # These are the codes of primaries.
_UNSPECIFIED = 2
# Each matrix takes linear light from the given primaries to sRGB's.
_TO_SRGB_PRIMARIES = {
    _BT2020: [[1.6605, -0.5876, -0.0729], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1188]],
    _DISPLAY_P3: [[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0982]],
}
_WHITE_NITS = 203  # HDR shows white paper at this brightness (ITU-R BT.2408).
_HIGHLIGHTS_FROM = 0.7  # Light above this share of white is compressed, and dimmer light is kept as it is.
_TABLE_SIDE = 65  # This is the finest lookup table that Pillow takes.


def to_srgb(image: Image.Image, primaries: int, transfer: int) -> Image.Image:
    """Convert an RGB or RGBA image. One that is neither HDR nor wide in gamut is returned untouched."""
    is_hdr = transfer in (_PQ, _HLG)
    if is_hdr and primaries == _UNSPECIFIED:
        primaries = _BT2020
    if not is_hdr and primaries not in _TO_SRGB_PRIMARIES:
        return image
    converted = image.filter(_lookup_table(primaries, transfer))
    converted.info.pop("nclx_profile", None)  # The codes no longer describe these pixels.
    return converted


@lru_cache(maxsize=4)
def _lookup_table(primaries: int, transfer: int) -> ImageFilter.Color3DLUT:
    """Convert a grid of colours once, which is far cheaper than converting each pixel of each frame."""
    steps = np.linspace(0, 1, _TABLE_SIDE, dtype=np.float32)
    blue, green, red = np.meshgrid(steps, steps, steps, indexing="ij")
    light = _to_linear(np.stack([red, green, blue], axis=-1), transfer)
    if primaries in _TO_SRGB_PRIMARIES:
        light = light @ np.transpose(_TO_SRGB_PRIMARIES[primaries])
    if transfer in (_PQ, _HLG):
        light = _compress_highlights(light)
    # Pillow clips after it interpolates, so keeping values outside 0 to 1 keeps the gamut's edge accurate.
    size = np.abs(light)
    encoded = np.sign(light) * np.where(size <= 0.0031308, 12.92 * size, 1.055 * size ** (1 / 2.4) - 0.055)
    return ImageFilter.Color3DLUT(_TABLE_SIDE, encoded.astype(np.float32))


def _to_linear(signal: np.ndarray, transfer: int) -> np.ndarray:
    """Turn signal values into light, where 1 is white. The HDR formulas are those of ITU-R BT.2100."""
    if transfer == _PQ:
        power = signal ** (1 / 78.84375)
        nits = 10_000 * ((power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578)
        return nits / _WHITE_NITS
    if transfer == _HLG:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        scene = np.where(signal <= 0.5, signal**2 / 3, bright)
        luminance = scene @ np.array([[0.2627], [0.6780], [0.0593]])
        nits = 1000 * luminance**0.2 * scene  # HLG is relative, so assume the reference display of 1000 nits.
        return nits / _WHITE_NITS
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _compress_highlights(light: np.ndarray) -> np.ndarray:
    """Fit highlights under white with Reinhard's curve. The channels share a factor, so that hues stay."""
    brightest = light.max(axis=-1, keepdims=True).clip(_HIGHLIGHTS_FROM)
    excess = brightest - _HIGHLIGHTS_FROM
    room = 1 - _HIGHLIGHTS_FROM
    return light * (_HIGHLIGHTS_FROM + room * excess / (excess + room)) / brightest
