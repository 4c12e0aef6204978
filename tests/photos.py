"""Pictures and films with detail in them, and the metadata that cameras and photo managers write."""

import os
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from builders import write_video
from limner.metadata.xmp import _NAMESPACES


def scene(seed, size=(160, 120)):
    """Soft patches of colour with finer ones on them, as a photo has. No two seeds give the same."""
    random = np.random.default_rng(seed)

    def patches(count):
        levels = random.integers(0, 256, (count, count, 3), np.uint8)
        return np.asarray(Image.fromarray(levels).resize(size, Image.Resampling.BICUBIC), float)

    return Image.fromarray((0.6 * patches(4) + 0.25 * patches(12) + 0.15 * patches(30)).astype(np.uint8))


def shot(seed, seconds):
    """The frames of a slow pan over a scene."""
    wide = np.asarray(scene(seed, (96 + 10 * seconds, 64)))
    return [np.ascontiguousarray(wide[:, step : step + 96]) for step in range(10 * seconds)]


def write_film(path, frames, **more):
    """It has ten frames a second."""
    times = [100 * number for number in range(len(frames))]
    return write_video(Path(path), frames, milliseconds=times, options={"preset": "ultrafast"}, **more)


def exif_of(position=None, **tags):
    exif = Image.Exif()
    for name, value in tags.items():
        if value is not None:
            directory = exif if ExifTags.Base[name] < 0x8000 else exif.get_ifd(ExifTags.IFD.Exif)
            directory[ExifTags.Base[name]] = value
    if position:
        latitude, longitude = ((abs(each), 0.0, 0.0) for each in position)
        sides = "NS"[position[0] < 0], "EW"[position[1] < 0]
        exif.get_ifd(ExifTags.IFD.GPSInfo).update({1: sides[0], 2: latitude, 3: sides[1], 4: longitude})
    return exif


def write_xmp(path, fields, modified=None):
    """A list becomes a Bag."""
    spaces = " ".join(f'xmlns:{prefix}="{name}"' for prefix, name in _NAMESPACES.items())

    def content(value):
        return (
            value
            if isinstance(value, str)
            else f"<rdf:Bag><rdf:li>{'</rdf:li><rdf:li>'.join(value)}</rdf:li></rdf:Bag>"
        )

    body = "".join(f"<{name}>{content(value)}</{name}>" for name, value in fields.items())
    rdf = f'<rdf:RDF {spaces}><rdf:Description rdf:about="">{body}</rdf:Description></rdf:RDF>'
    Path(path).write_text(f'<x:xmpmeta xmlns:x="adobe:ns:meta/">{rdf}</x:xmpmeta>', encoding="utf-8")
    if modified:
        os.utime(path, (modified, modified))
