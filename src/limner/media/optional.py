"""Opens the pictures that need an extra: SVG, JPEG XL and camera RAW."""

import gzip
import io
import re
import zlib
from collections.abc import Callable
from importlib import import_module
from typing import Any, BinaryIO

from PIL import ExifTags, Image

from limner.errors import MediaError, install_hint
from limner.media import formats
from limner.media.guards import decoder_errors, pillow_errors
from limner.media.images import IMAGE_LIMIT, from_array

_SVG_SIDE = 1024  # An SVG has no pixels of its own, so it is drawn to fit a square of this side.
_LARGEST_SVG = 64 * 2**20
# A link may lead within the drawing, or hold a picture itself. An SVG inside one could link on to a file.
_HARMLESS_LINK = re.compile(r"#|data:image/(?:png|jpe?g|gif|webp);base64,")
_SMALLEST_PREVIEW = 448
_ORIENTATION_BY_FLIP = {3: 3, 5: 8, 6: 6}  # from LibRaw's codes to EXIF's
_JXL_RATIOS = (None, 1, 6 / 5, 4 / 3, 3 / 2, 16 / 9, 5 / 4, 2)


def open_svg(file: BinaryIO) -> Image.Image:
    from lxml import etree

    resvg = _require("resvg_py", formats.SVG, "svg")
    is_packed = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    with decoder_errors(OSError, EOFError, zlib.error):
        content = (gzip.GzipFile(fileobj=file) if is_packed else file).read(_LARGEST_SVG + 1)
    if len(content) > _LARGEST_SVG:
        raise MediaError(f"the SVG is past the limit of {_LARGEST_SVG >> 20} MiB; export it as PNG")
    # Illustrator names its namespaces by entities, so those are needed. Any that name a file are refused.
    with decoder_errors(etree.XMLSyntaxError):
        drawing = etree.fromstring(content, etree.XMLParser(resolve_entities="internal", no_network=True))
    for element in drawing.iter(etree.Element):
        for name, value in element.items():
            # The renderer takes any other link for a file's name, and so it does "#name" on an image.
            is_file = value.startswith("#") and etree.QName(element).localname in ("image", "feImage")
            if name.endswith("href") and (is_file or not _HARMLESS_LINK.match(value)):
                del element.attrib[name]
    text = etree.tostring(drawing, encoding="unicode")
    with decoder_errors(ValueError):
        drawn = resvg.svg_to_bytes(text, width=_SVG_SIDE, height=_SVG_SIDE, dpi=96.0)
    return Image.open(io.BytesIO(drawn))


def open_jpeg_xl(file: BinaryIO) -> Image.Image:
    _require("pillow_jxl", formats.JPEG_XL, "jxl")
    IMAGE_LIMIT.check(*_jpeg_xl_size(file.read()))  # The plugin decodes the whole picture as it opens it.
    file.seek(0)
    with pillow_errors():
        image = Image.open(file, formats=["JXL"])
    if not getattr(image, "jpeg", False):  # The decoder has turned it upright, unless it gave back a JPEG.
        with pillow_errors():
            image.getexif().pop(ExifTags.Base.Orientation, None)
    return image


def _jpeg_xl_size(content: bytes) -> tuple[int, int]:
    """Read the width and the height from the size header (ISO/IEC 18181-1)."""
    start = 0
    while not content.startswith(b"\xff\x0a", start):
        size, kind = int.from_bytes(content[start : start + 4]), content[start + 4 : start + 8]
        if kind in (b"jxlc", b"jxlp"):
            start += 8 + 8 * (size == 1) + 4 * (kind == b"jxlp")
        elif size >= 8:
            start += size
        else:
            raise MediaError("the picture is damaged or cut short; copy or download it again")
    bits = int.from_bytes(content[start + 2 : start + 12], "little")

    def take(count: int) -> int:
        nonlocal bits
        bits, value = divmod(bits, 2**count)
        return value

    def side() -> int:
        return 8 * (take(5) + 1) if is_small else take((9, 13, 18, 30)[take(2)]) + 1

    is_small = take(1)
    height, ratio = side(), _JXL_RATIOS[take(3)]
    return int(height * ratio) if ratio else side(), height


def open_raw(file: BinaryIO) -> Image.Image:
    """Return the preview that the camera made or, if it made none of any size, develop the picture."""
    rawpy = _require("rawpy", formats.CAMERA_RAW, "raw")
    with decoder_errors(rawpy.LibRawError, OSError), rawpy.imread(file) as raw:
        IMAGE_LIMIT.check(raw.sizes.width, raw.sizes.height)
        try:
            preview = raw.extract_thumb().data
            with pillow_errors():
                image = (
                    Image.open(io.BytesIO(preview))
                    if isinstance(preview, bytes)
                    else Image.fromarray(preview)
                )
        except (rawpy.LibRawError, OSError, NotImplementedError, MediaError):
            image = None
        if image is None or max(image.size) < _SMALLEST_PREVIEW:
            return from_array(raw.postprocess(half_size=True, use_camera_wb=True))
        IMAGE_LIMIT.check(*image.size)
        with pillow_errors():
            image.getexif()[ExifTags.Base.Orientation] = _ORIENTATION_BY_FLIP.get(raw.sizes.flip, 1)
        return image


def _require(module: str, kind: formats.UnsupportedFormat, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise MediaError(f"{kind.name} needs an extra: {install_hint(extra)}") from None


OPENERS: dict[formats.UnsupportedFormat, Callable[[BinaryIO], Image.Image]] = {
    formats.SVG: open_svg,
    formats.JPEG_XL: open_jpeg_xl,
    formats.CAMERA_RAW: open_raw,
}
