"""Decodes still pictures and animations with Pillow, and resizes them for a backbone."""

import io
import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import BinaryIO

import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from limner.config import Preprocessing
from limner.environment import limit
from limner.errors import MediaError
from limner.media.timeline import THUMBNAIL_SIDE, TimedFrame, frames_on_show

pi_heif.register_heif_opener()

# A closed list, since some of Pillow's other readers start programs (EPS) or claim videos (MPEG).
_PLUGINS = ("Jpeg", "Png", "WebP", "Gif", "Bmp", "Tiff", "Avif", "Jpeg2K", "Ppm", "Ico", "Qoi")
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "JPEG2000", "PPM", "ICO", "QOI")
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


def open_image(file: BinaryIO) -> Image.Image | None:
    """Read an image's header, or return None if the file is no image."""
    # Pillow's own limit is lower than Limner's and holds for the whole process, so raise it no further.
    if Image.MAX_IMAGE_PIXELS is not None:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, IMAGE_LIMIT.pixels)
    for plugin in _PLUGINS:  # Image.init() would import forty more plugins, which slows the start
        import_module(f"PIL.{plugin}ImagePlugin")
    try:
        image = Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN])
    except UnidentifiedImageError:
        return None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise IMAGE_LIMIT.exceeded() from None
    IMAGE_LIMIT.check(*image.size)
    return image


def is_animation(image: Image.Image) -> bool:
    return image.format in _ANIMATED_FORMATS and getattr(image, "is_animated", False)


def sample_animation(image: Image.Image, count: int) -> list[Image.Image]:
    """`count` frames, even in time, of as much of the animation as decodes."""
    indices, starts, ends = zip(*_step_through(image), strict=True)
    frames = []
    image.seek(0)
    for chosen in frames_on_show(starts, ends[-1], count):
        image.seek(indices[chosen])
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
    with suppress(EOFError, OSError, SyntaxError, IndexError):
        for index in itertools.count(first):
            image.seek(index)
            image.load()
            milliseconds = image.info.get("duration") or 0
            start, end = end, end + (milliseconds if milliseconds > 10 else 100) / 1000  # as browsers play it
            yield index, start, end
    if not end:
        raise MediaError("the animation is damaged or cut short; copy or download it again")


def to_upright_rgb(image: Image.Image) -> Image.Image:
    """The picture as a viewer shows it: upright, 8-bit sRGB, on white."""
    image.load()  # first, because Pillow turns a TIFF upright as it loads
    turn = _UPRIGHT.get(_orientation(image))
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):
        image = _to_8_bit(image)
    alpha = None
    if image.has_transparency_data:
        image = image.convert("LA" if image.mode in ("1", "L", "LA", "La") else "RGBA")
        alpha = image.getchannel("A")
        image = image.convert(image.mode[:-1])
    image = _to_srgb(image, profile)
    if alpha is not None:
        image = Image.composite(image, Image.new("RGB", image.size, "white"), alpha)
    return image if turn is None else image.transpose(turn)


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, TypeError, ValueError):  # broken metadata is no reason to refuse a picture
        return 1


def _to_8_bit(image: Image.Image) -> Image.Image:
    """Scale deep greyscale, which Pillow's own conversion would clip to white."""
    stored = np.asarray(image)
    values = np.nan_to_num(stored.astype(np.float32), posinf=0, neginf=0)
    peak = float(values.max())
    if image.mode.startswith("I;16"):
        white = 65535.0
    else:  # 32-bit files do not say what white is, so take the smallest usual range that fits
        white = next((top for top in (1.0, 255.0, 65535.0) if peak <= top), peak)
    grey = Image.fromarray((values.clip(0) * (255 / white)).round().astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(stored != image.info["transparency"]))
    return grey


def _to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if image.mode not in ("RGB", "L", "CMYK"):
        image = image.convert("RGB")
    if profile:
        # Viewers ignore a profile that is damaged or made for another colour space, and so do we.
        with suppress(ImageCms.PyCMSError, OSError):
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            converted = ImageCms.profileToProfile(
                image, source, ImageCms.createProfile("sRGB"), outputMode="RGB"
            )
            image = converted or image
    return image if image.mode == "RGB" else image.convert("RGB")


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
        array = (array * (255 / white)).round().astype(np.uint8)
    return Image.fromarray(array)


def fit_frames(frames: Sequence[Image.Image], preprocessing: Preprocessing) -> np.ndarray:
    """Resize frames to a uint8 array of [frames, size, size, 3]. The backbone normalises it itself."""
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
