"""Recognise files that users take for media but Limner does not read, so as to name them."""

import re

from PIL import Image

from limner.walk import RAW_SUFFIXES

RAW = "camera RAW is not supported; export it as JPEG or TIFF"
PLAYLIST = "a playlist, which Limner does not follow; name the video files themselves"

_XML_PROLOGUE = rb"(?:\xef\xbb\xbf)?(?:\s|<[?!][^>]*>)*"
_SIGNATURES = [
    (rb"%PDF-", "PDF is not supported; export its pages as PNG"),
    (_XML_PROLOGUE + rb"<(?:!DOCTYPE )?svg", "SVG is not supported; export it as PNG"),
    (rb"II\*\0.{4}CR|.{4}ftypcrx |II.{4}HEAPCCDR|FUJIFILMCCD-RAW|IIR[OS]|MMOR|IIU\0|FOVb", RAW),
    (rb"(?:\xef\xbb\xbf)?\s*(?:#EXTM3U|ffconcat|\[playlist\]|(?:#[^\n]*\n)*file |v=0\s)", PLAYLIST),
    (_XML_PROLOGUE + rb"<MPD", PLAYLIST),
]
_DNG_VERSION, _CAMERA_MAKE, _SUB_IMAGES = 50706, 271, 330


def unsupported_cause(head: bytes) -> str | None:
    """Why a file that starts with `head` is refused, if it is of a known unsupported kind."""
    return next((cause for pattern, cause in _SIGNATURES if re.match(pattern, head, re.DOTALL)), None)


def is_raw_tiff(image: Image.Image, suffix: str) -> bool:
    """Most RAW formats are TIFF files whose first picture is a mere thumbnail."""
    if image.format != "TIFF":
        return False
    tags = image.getexif()
    return suffix in RAW_SUFFIXES or _DNG_VERSION in tags or (_CAMERA_MAKE in tags and _SUB_IMAGES in tags)
