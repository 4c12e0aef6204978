"""Decides by its content whether a source is an image or a video, and reads its frames."""

import hashlib
import io
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np
from PIL import Image

from limner.config import Kind
from limner.errors import MediaError, UsageError
from limner.media import formats, images
from limner.media.guards import OUT_OF_MEMORY, cause_of, decoder_errors, pillow_errors
from limner.media.moments import Moment
from limner.media.shots import Part, SegmentLengths, Shrink, split_at_shots

Source = str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO | Image.Image | np.ndarray

_PLAYLIST = "a playlist, which Limner does not follow; name the video files themselves"

_PLAYLIST_START = (
    rb"(?:\xef\xbb\xbf)?\s*(?:#EXTM3U|ffconcat|\[playlist\]|(?:#[^\n]*\n)*file |v=0\s)|"
    + formats.XML_PROLOGUE
    + rb"<MPD"
)
_SIGNED = [each for each in formats.UNSUPPORTED if each.signature]
_DNG_VERSION, _CAMERA_MAKE, _SUB_IMAGES = 50706, 271, 330  # TIFF tags


@dataclass(frozen=True)
class Media:
    kind: Kind
    frames: list[Image.Image]  # upright sRGB; one for an image


def source_path(source: Source) -> str | None:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else None


def is_one_source(value: object) -> bool:
    """Whether it is a single source. Many of those can be iterated too, as an array is by its rows."""
    if isinstance(value, np.ndarray):  # A stack of pictures has a fourth axis, or else is of grey ones.
        is_stack = value.ndim > 3 or (value.ndim == 3 and value.shape[2] > 4)
        return value.dtype.kind in "buif" and not is_stack
    return isinstance(value, str | bytes | bytearray | memoryview | os.PathLike | io.IOBase | Image.Image)


def rereadable(source: Source) -> Source:
    """Return a source that can be read twice, which a pipe cannot."""
    return _seekable(cast(BinaryIO, source)) if hasattr(source, "read") else source


def read_media(source: Source, frames: int = 1, side_needed: int | None = None) -> Media:
    """Read an image, or `frames` frames of a video, even in time. One frame is the middle one.

    A JPEG is decoded at a half, a quarter or an eighth of its size if each side keeps `side_needed`.
    """
    span = source.span if isinstance(source, Moment) else None
    with open_media(source) as (content, kind):
        if not isinstance(content, Image.Image):
            from limner.media import videos  # FFmpeg takes a tenth of a second to load

            return Media(kind, videos.sample_video(content, frames, span))
        if kind == "video":
            return Media(kind, images.sample_animation(content, frames, span))
        if content is source:  # A caller's own image is left as it is.
            return Media(kind, [images.to_upright_rgb(content)])
        return Media(kind, [images.decode_still(content, side_needed)])


def read_parts(
    source: Source, lengths: SegmentLengths, frames: int, shrink: Shrink, side_needed: int | None = None
) -> Iterator[Part]:
    """A video divided at its shot changes, with `frames` frames of each part. An image has no parts."""
    with open_media(source) as (content, kind):
        if kind == "video":
            from limner.media import videos

            played = (
                images.play_animation(content)
                if isinstance(content, Image.Image)
                else videos.play_video(content, side_needed)
            )
            yield from split_at_shots(played, lengths, frames, shrink)


def guess_kind(source: Source) -> Kind:
    """Tell an image from a video by its header alone. A file that cannot be read counts as a video."""
    with suppress(MediaError), open_media(source) as (_, kind):
        return kind
    return "video"


def media_digest(source: Path | Moment) -> str:
    """Return a SHA-256 of the file's content and, for a moment, of its span."""
    with open_regular_file(Path(source)) as file:
        digest = hashlib.file_digest(file, "sha256")  # type: ignore[call-overload]
    digest.update(repr(source.span).encode() if isinstance(source, Moment) else b"")
    return digest.hexdigest()


def open_regular_file(path: Path) -> BinaryIO:
    """Open a file, refusing pipes and devices, on which a read could wait for ever."""
    try:
        mode = path.stat().st_mode
        if not stat.S_ISREG(mode):
            raise MediaError(
                "a folder, not a file" if stat.S_ISDIR(mode) else "not a regular file", str(path)
            )
        return path.open("rb")
    except OSError as error:
        raise MediaError(cause_of(error), str(path)) from None
    except ValueError:  # No file's name can hold one of its characters.
        raise MediaError("no such file", str(path)) from None


@contextmanager
def open_media(source: Source) -> Iterator[tuple[Image.Image | BinaryIO, Kind]]:
    """Yield an image that Pillow has opened, or else a file for PyAV, and the kind of media.

    A MediaError from the `with` block is given the source's name. Calls of a decoder there need a guard
    from `limner.media.guards`.
    """
    with _naming(source_path(source)):
        if isinstance(source, np.ndarray):
            yield images.from_array(source), "image"
        elif isinstance(source, Image.Image):
            yield source, "image"
        elif isinstance(source, bytes | bytearray | memoryview):
            yield _identify(io.BytesIO(source), "")
        elif isinstance(source, str | os.PathLike):
            with open_regular_file(Path(source)) as file:
                yield _identify(file, Path(source).suffix.lower())
        else:
            yield _identify(_seekable(source), "")


@contextmanager
def open_header(path: Path) -> Iterator[Image.Image | BinaryIO]:
    """Like `open_media`, for reading metadata. It renders nothing, and takes a RAW file for a TIFF."""
    with _naming(str(path)), open_regular_file(path) as file:
        head = file.read(4096)
        file.seek(0)
        if re.match(_PLAYLIST_START, head, re.DOTALL):
            raise MediaError(_PLAYLIST)
        yield images.open_image(file, head, path.suffix.lower()) or file


@contextmanager
def _naming(path: str | None) -> Iterator[None]:
    """Name the file in a MediaError. Memory that runs out, or a disk that fails, costs only this file too."""
    try:
        yield
    except MediaError as error:
        cause = _cause_by_suffix(path) if path and error.cause == formats.NOT_MEDIA else error.cause
        raise MediaError(cause, path) from error.__cause__
    except MemoryError:
        raise MediaError(OUT_OF_MEMORY, path) from None
    except OSError as error:
        if error.errno is None or error.filename is not None:  # It is no failure to read an open file.
            raise
        raise MediaError(cause_of(error), path) from error


def _seekable(file: BinaryIO) -> BinaryIO:
    """Decoders jump about in a file, so a pipe has to be read into memory first."""
    with decoder_errors(OSError, ValueError):  # It may be closed, or open only for writing.
        if hasattr(file, "read") and isinstance(file.read(0), bytes):
            return file if file.seekable() else io.BytesIO(file.read())
    kinds = "a path, bytes, a binary file, a PIL image or an array"
    raise UsageError(f"expected {kinds}, not {type(file).__name__}")


def _identify(file: BinaryIO, suffix: str) -> tuple[Image.Image | BinaryIO, Kind]:
    file.seek(0)
    head = file.read(4096)
    if not head:
        raise MediaError("the file is empty")
    other = next((each for each in _SIGNED if re.match(each.signature or b"", head, re.DOTALL)), None)
    if other is None and re.match(_PLAYLIST_START, head, re.DOTALL):
        raise MediaError(_PLAYLIST)
    file.seek(0)
    image = None if other else images.open_image(file, head, suffix)
    if image and not _is_raw_tiff(image, suffix):
        return image, "video" if images.is_animation(image) else "image"
    if other is None and (image or suffix in formats.RAW_SUFFIXES):
        other = formats.CAMERA_RAW
    elif other is None and suffix in formats.SVG.suffixes and head.startswith((b"<", b"\x1f\x8b")):
        other = formats.SVG  # It is compressed, or has a long prologue.
    if other:
        from limner.media.optional import OPENERS

        if other not in OPENERS:
            raise MediaError(other.cause)
        file.seek(0)
        return OPENERS[other](file), "image"
    if images.starts_like_an_image(head):
        raise MediaError("the picture is damaged or cut short; copy or download it again")
    return file, "video"


def _is_raw_tiff(image: Image.Image, suffix: str) -> bool:
    """Most RAW formats are TIFF files whose first picture is a mere thumbnail."""
    if image.format != "TIFF":
        return False
    with pillow_errors():
        tags = image.getexif()
    has_raw_tags = _DNG_VERSION in tags or (_CAMERA_MAKE in tags and _SUB_IMAGES in tags)
    return has_raw_tags or suffix in formats.RAW_SUFFIXES


def _cause_by_suffix(path: str) -> str:
    """Name the format of a file that nothing could read. Content comes first, because names can be wrong."""
    suffix = Path(path).suffix.lower()
    from limner.media.optional import OPENERS

    unread = (each for each in formats.UNSUPPORTED if suffix in each.suffixes and each not in OPENERS)
    return next((each.cause for each in unread), formats.NOT_MEDIA)
