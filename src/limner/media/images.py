"""Decodes still pictures and animations with Pillow, and resizes them for a backbone."""

import io
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from tempfile import SpooledTemporaryFile
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import TiffImageFile

from limner.config import Preprocessing
from limner.environment import limit
from limner.errors import MediaError
from limner.media import colour, jpeg, png
from limner.media.guards import pillow_errors
from limner.media.timeline import THUMBNAIL_SIDE, TimedFrame, frames_on_show

# A closed list, since some of Pillow's other readers start programs (EPS) or claim videos (MPEG).
_PLUGINS = ("Jpeg", "Png", "WebP", "Gif", "Bmp", "Tiff", "Avif", "Jpeg2K", "Ppm", "Ico", "Qoi")
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "JPEG2000", "PPM", "ICO", "QOI")
# The first bytes of these formats prove little, so each is tried only on a file with its extension.
_PLUGINS_BY_SUFFIX = {".tga": "Tga", ".pcx": "Pcx", ".sgi": "Sgi"}
_HEIF_BRANDS = (b"hei", b"hev", b"mif1", b"msf1")
# In any other format, a second picture is a page or another size, not a frame of an animation.
_ANIMATED_FORMATS = ("GIF", "WEBP", "PNG", "AVIF")
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_WHITE_LEVELS = (1, 255, 1023, 4095, 16383, 65535)  # Sensors and masks have 1, 8, 10, 12, 14 or 16 bits.
# These are Pillow's names for 16-bit colour. The native order, N, is little-endian wherever Limner runs.
_OTHER_BYTE_ORDER = {"RGB;16B": "RGB;16L", "RGB;16L": "RGB;16B", "RGB;16N": "RGB;16B"}
_LARGE_PIXELS, _STRIP_PIXELS = 16_000_000, 1_000_000
_RESAMPLING = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}


@dataclass(frozen=True)
class PixelLimit:
    """A size limit that is checked against a file's header, before any pixel is decoded."""

    subject: str
    variable: str
    default_megapixels: int

    @property
    def pixels(self) -> int:
        return limit(self.variable, self.default_megapixels) * 10**6

    def check(self, width: int, height: int) -> None:
        if width * height > self.pixels:
            raise self.exceeded(f"{width}x{height}")

    def exceeded(self, size: str = "its size") -> MediaError:
        return MediaError(
            f"{size} is past the limit of {self.pixels / 1e6:g} megapixels for {self.subject}; "
            f"set {self.variable} to raise it"
        )


IMAGE_LIMIT = PixelLimit("an image", "LIMNER_MAX_IMAGE_MEGAPIXELS", 250)
FRAME_LIMIT = PixelLimit("a video frame", "LIMNER_MAX_FRAME_MEGAPIXELS", 36)  # 8K is up to 8192x4320


def starts_like_an_image(head: bytes) -> bool:
    """Whether the first bytes are an image's. FFmpeg would misread a damaged image's tiles as a video."""
    brands = (b"ftypheic", b"ftypheix", b"ftypmif1", b"ftypavif")
    return head.startswith((b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*")) or head[4:12] in brands


def open_image(file: BinaryIO, head: bytes, suffix: str) -> Image.Image | None:
    """Read an image's header, or return None if the file is no image. `head` is its first bytes."""
    # Pillow's own limit is lower than Limner's and holds for the whole process, so raise it no further.
    if Image.MAX_IMAGE_PIXELS is not None:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, IMAGE_LIMIT.pixels)
    for plugin in _PLUGINS:  # Image.init() would import forty more plugins, which slows the start
        import_module(f"PIL.{plugin}ImagePlugin")
    if head[4:8] == b"ftyp" and head[8:].startswith(_HEIF_BRANDS):
        import pillow_heif  # Only a HEIC should wait for its libraries to load.

        pillow_heif.register_heif_opener()
    names = [name for name in _FORMATS if name in Image.OPEN]
    if suffix in _PLUGINS_BY_SUFFIX:
        import_module(f"PIL.{_PLUGINS_BY_SUFFIX[suffix]}ImagePlugin")
        names.append(_PLUGINS_BY_SUFFIX[suffix].upper())
    png.raise_pillows_limits()
    if head.startswith(png.SIGNATURE):
        png.check_text(file)
    with pillow_errors():
        try:
            image = Image.open(file, formats=names)
        except UnidentifiedImageError:
            return None
        except (Image.DecompressionBombError, Image.DecompressionBombWarning):
            raise IMAGE_LIMIT.exceeded() from None
    IMAGE_LIMIT.check(*image.size)
    if image.format == "HEIF":
        _restore_exif_orientation(image, file)
    elif image.format == "AVIF" and (codes := re.search(rb"colrnclx\0(.)\0(.)", head, re.DOTALL)):
        # Pillow does not report an AVIF's colour codes, so note them as pillow-heif does for a HEIC.
        primaries, transfer = map(ord, codes.groups())
        image.info["nclx_profile"] = {"color_primaries": primaries, "transfer_characteristics": transfer}
    return image


def _restore_exif_orientation(image: Image.Image, file: BinaryIO) -> None:
    """Let EXIF turn a HEIC that has no rotation or mirror box of its own.

    pillow-heif applies those boxes and always resets the EXIF orientation, so that nothing is turned twice.
    """
    orientation = image.info.get("original_orientation")
    if orientation in _UPRIGHT:
        file.seek(0)
        if not re.search(rb"\0\0\0\x09(?:irot|imir)", file.read()):
            with pillow_errors():
                image.getexif()[ExifTags.Base.Orientation] = orientation


def decode_still(image: Image.Image, side_needed: int | None) -> Image.Image:
    """Decode a picture that nobody else holds, so that its memory may be freed early."""
    if isinstance(image, JpegImageFile):
        image = _load_jpeg(image, side_needed)
    elif isinstance(image, PngImageFile | TiffImageFile) and image.mode == "RGB":
        _scale_deep_colour(image)
    return to_upright_rgb(image, may_close=True)


def _load_jpeg(image: JpegImageFile, side_needed: int | None) -> Image.Image:
    file = image.fp
    assert file is not None
    size = (side_needed, side_needed) if side_needed else None
    try:
        with pillow_errors():
            image.draft(None, size)
            image.load()
    except MediaError:
        file.seek(0)
        restored = jpeg.restore_end_marker(file.read())
        if restored is None:
            raise
        with pillow_errors():
            image = JpegImageFile(io.BytesIO(restored))
            image.draft(None, size)
    return image


def _scale_deep_colour(image: PngImageFile | TiffImageFile) -> None:
    """Brighten a 16-bit colour picture that uses 14 bits or fewer, as Pillow keeps only the top byte."""
    file, tiles = image.fp, list(image.tile)
    layouts = [tile.args[0] if isinstance(tile.args, tuple) else tile.args for tile in tiles]
    if file is None or not layouts or layouts[0] not in _OTHER_BYTE_ORDER or _states_its_colours(image):
        return
    with pillow_errors():
        image.load()
    if np.max(image.getextrema()) > 16383 >> 8:
        return
    # Decoding again in the other byte order gives the low bytes.
    with pillow_errors():
        low = Image.open(file, formats=[str(image.format)])
    other = _OTHER_BYTE_ORDER[layouts[0]]
    low.tile = [
        tile._replace(args=(other, *tile.args[1:]) if isinstance(tile.args, tuple) else other)
        for tile in tiles
    ]
    with pillow_errors():
        low.load()
    image.paste(from_array(np.asarray(image, np.uint16) << 8 | np.asarray(low)))


def _states_its_colours(image: Image.Image) -> bool:
    """Such a file says what its numbers mean, as a photo editor's does. If they are low, it is dark."""
    return any(key in image.info for key in ("icc_profile", "srgb", "gamma"))


def is_animation(image: Image.Image) -> bool:
    with pillow_errors():
        return image.format in _ANIMATED_FORMATS and getattr(image, "is_animated", False)


def sample_animation(
    image: Image.Image, count: int, span: tuple[float, float] | None = None
) -> list[Image.Image]:
    """`count` frames, even in time, of as much of the animation as decodes."""
    indices, starts, ends = zip(*_step_through(image), strict=True)
    frames = []
    _load_frame(image, 0)
    for chosen in frames_on_show(starts, ends[-1], count, span):
        _load_frame(image, indices[chosen])
        frames.append(to_upright_rgb(image).copy())
    return frames


def play_animation(image: Image.Image) -> Iterator[TimedFrame]:
    for _, start, end in _step_through(image):
        picture = to_upright_rgb(image)
        thumbnail = picture.resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BOX)
        yield TimedFrame(start, end, np.asarray(thumbnail), picture.copy)


def _step_through(image: Image.Image) -> Iterator[tuple[int, float, float]]:
    """Load each frame that decodes, and give its index, start and end."""
    first = 1 if image.info.get("default_image") else 0  # an APNG's poster is not part of it
    end = 0.0
    for index in itertools.count(first):
        try:
            _load_frame(image, index)
        except MediaError:  # The animation ends here, or is cut short.
            break
        milliseconds = image.info.get("duration")
        if not isinstance(milliseconds, int | float) or milliseconds <= 10:
            milliseconds = 100  # as browsers play it
        start, end = end, end + milliseconds / 1000
        yield index, start, end
    if not end:
        raise MediaError("the animation is damaged or cut short; copy or download it again")


def _load_frame(image: Image.Image, index: int) -> None:
    with pillow_errors():
        image.seek(index)
        image.load()


def to_upright_rgb(image: Image.Image, may_close: bool = False) -> Image.Image:
    """The picture as a viewer shows it: upright, 8-bit sRGB, on white. `may_close` lets it free `image`."""
    if 0 in image.size:
        raise MediaError(f"the picture has no pixels; its size is {image.width}x{image.height}")
    with pillow_errors():
        image.load()  # first, because Pillow turns a TIFF upright as it loads
    turn = _UPRIGHT.get(_orientation(image))
    metadata = image.info
    if image.mode.startswith(("I", "F")):
        image = _to_8_bit(image)
    with pillow_errors():  # A damaged file may lack its palette.
        is_opaque = not image.has_transparency_data
    if is_opaque:
        image = _to_srgb(image, metadata)
    elif image.width * image.height <= _LARGE_PIXELS:
        image = _on_white_unless_lost(image, metadata)
    else:
        image = _on_white_in_strips(image, metadata, may_close)
    return image if turn is None else image.transpose(turn)


def _on_white_unless_lost(image: Image.Image, metadata: Mapping[Any, Any]) -> Image.Image:
    """A white logo would leave a blank page, so it is shown on black."""
    shown = _on_white(image, metadata)
    if np.min(shown.getextrema()) < 250:
        return shown
    alpha = image.convert("RGBA").getchannel("A")
    return alpha.convert("RGB") if np.ptp(alpha.getextrema()) > 127 else shown


def _on_white(image: Image.Image, metadata: Mapping[Any, Any]) -> Image.Image:
    image = _convert(image, "LA" if image.mode in ("1", "L", "LA", "La") else "RGBA")
    opaque = _to_srgb(_convert(image, image.mode[:-1]), metadata)
    return Image.composite(opaque, Image.new("RGB", image.size, "white"), image.getchannel("A"))


def _on_white_in_strips(image: Image.Image, metadata: Mapping[Any, Any], may_close: bool) -> Image.Image:
    """Composite a strip at a time, because doing it all at once holds four copies of the picture.

    Pillow cannot drop an alpha channel in place, so the strips wait in a file until the original is freed.
    """
    width, height = image.size
    rows = max(1, _STRIP_PIXELS // width)
    strips = [(top, min(top + rows, height)) for top in range(0, height, rows)]
    with SpooledTemporaryFile(max_size=64 * 2**20) as waiting:
        for top, bottom in strips:
            waiting.write(_on_white(image.crop((0, top, width, bottom)), metadata).tobytes())
        if may_close:
            Image.Image.close(image)  # The subclass's method would also close the caller's file.
        waiting.seek(0)
        result = Image.new("RGB", (width, height))
        for top, bottom in strips:
            pixels = waiting.read(3 * width * (bottom - top))
            result.paste(Image.frombytes("RGB", (width, bottom - top), pixels), (0, top))
    return result


def _orientation(image: Image.Image) -> int:
    orientation = 1
    with suppress(MediaError), pillow_errors():  # broken metadata is no reason to refuse a picture
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    with suppress(TypeError, ValueError, ArithmeticError):  # A damaged tag may hold anything.
        return int(orientation)
    return 1


def _to_8_bit(image: Image.Image) -> Image.Image:
    """Scale deep greyscale, which Pillow's own conversion would clip to white."""
    stored = np.asarray(image)
    values = np.nan_to_num(stored.astype(np.float32), posinf=0, neginf=0)
    white = _white_level(values, is_float=image.mode == "F")
    if isinstance(image, TiffImageFile) and image.tag_v2.get(ExifTags.Base.BitsPerSample) == (12,):
        white = 4095  # This file states its depth, so there is no need to guess.
    elif image.mode.startswith("I;16") and _states_its_colours(image):
        white = 65535
    grey = Image.fromarray((values.clip(0, white) * (255 / white)).round().astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(stored != image.info["transparency"]))
    return grey


def _white_level(values: np.ndarray, is_float: bool) -> float:
    """Guess which value is white, since cameras put 10, 12 or 14 bits in a deeper file without saying so."""
    peak = float(values.max())
    white = next((level for level in _WHITE_LEVELS if peak <= level), peak)
    if is_float and peak > 1:
        # Floats may have any scale, and a few highlights may lie far above the rest of the picture.
        bright = float(np.percentile(values, 99))
        if bright < white / 2:
            return max(bright, 1)
    return white


def _to_srgb(image: Image.Image, metadata: Mapping[Any, Any]) -> Image.Image:
    if image.mode not in ("RGB", "L", "CMYK"):
        image = _convert(image, "RGB")
    # A damaged TIFF tag, or a PNG text of the same name, puts a value of another type in either place.
    profile, codes = metadata.get("icc_profile"), metadata.get("nclx_profile")
    if profile and isinstance(profile, bytes):
        # Viewers ignore a profile that is damaged or made for another colour space, and so do we.
        with suppress(ImageCms.PyCMSError, OSError):
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            converted = ImageCms.profileToProfile(
                image, source, ImageCms.createProfile("sRGB"), outputMode="RGB"
            )
            image = converted or image
    elif image.mode == "RGB" and codes and isinstance(codes, dict):
        image = colour.to_srgb(image, codes["color_primaries"], codes["transfer_characteristics"])
    return image if image.mode == "RGB" else _convert(image, "RGB")


def _convert(image: Image.Image, mode: str) -> Image.Image:
    with pillow_errors():  # Only now does Pillow use the file's palette and its transparent colour.
        return image.convert(mode)


def from_array(array: np.ndarray) -> Image.Image:
    """An image from [height, width] or [height, width, 1 to 4 channels], as RGB rather than BGR."""
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.size == 0 or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)):
        raise MediaError(f"an array must be [height, width] or [height, width, channels], not {array.shape}")
    if array.dtype.kind not in "buif":
        raise MediaError(f"an array must hold numbers, not {array.dtype}")
    if array.dtype != np.uint8:
        white = 1 if array.dtype.kind in "bf" else 65535 if array.dtype == np.uint16 else 255
        if not (array.min() >= 0 and array.max() <= white):
            raise MediaError(f"an array of {array.dtype} must hold values from 0 to {white}")
        if array.dtype == np.uint16:
            white = int(_white_level(array, is_float=False))
        array = (array * (255 / white)).round().astype(np.uint8)
    return Image.fromarray(array)


Fitting = Preprocessing | int  # A number is the longest side, for a model whose own processor does the rest.


def fit_frames(frames: Sequence[Image.Image], fitting: Fitting) -> np.ndarray:
    """Resize frames to a uint8 array of [frames, height, width, 3]. The model normalises it itself."""
    if isinstance(fitting, Preprocessing):
        return np.stack([np.asarray(_fit(frame, fitting)) for frame in frames])
    scale = min(1, fitting / max(frames[0].size))
    # A processor would mistake a side of 1 or 3 pixels for the colour axis.
    width, height = (max(4, round(side * scale)) for side in frames[0].size)
    return np.stack([np.asarray(frame.resize((width, height))) for frame in frames])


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
