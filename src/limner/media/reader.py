"""Decide by content what a source is, and read it."""

import io
import os
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from limner.config import Kind
from limner.errors import LimnerError, MediaError, UsageError, first_line
from limner.media import images, unsupported, videos
from limner.walk import RAW_SUFFIXES

Source = str | os.PathLike[str] | bytes | bytearray | memoryview | Image.Image | np.ndarray


@dataclass(frozen=True)
class Media:
    kind: Kind
    frames: list[Image.Image]  # upright sRGB; one for an image


def source_path(source: Source) -> str | None:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else None


def read_media(source: Source, frames: int = 1) -> Media:
    """Read an image, or `frames` frames of a video, even in time. One frame is the middle one."""
    if not isinstance(source, str | os.PathLike | bytes | bytearray | memoryview | Image.Image | np.ndarray):
        raise UsageError(f"expected a path, bytes, a PIL image or an array, not {type(source).__name__}")
    try:
        return _read(source, frames)
    except MediaError as error:
        raise MediaError(error.cause, source_path(source)) from None
    except LimnerError:
        raise
    except Exception as error:  # on a damaged file, decoders raise nearly every type there is
        raise MediaError(_cause(error), source_path(source)) from error


def guess_kind(path: Path) -> Kind:
    """What `read_media` would call the file, from its header alone. A bad file passes for a video."""
    with suppress(Exception), open_regular_file(path) as file:
        if (image := images.open_image(file)) is not None and not images.is_animation(image):
            return "image"
    return "video"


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
        raise MediaError(_cause(error), str(path)) from None


def _read(source: Source, frames: int) -> Media:
    if isinstance(source, np.ndarray):
        source = images.from_array(source)
    if isinstance(source, Image.Image):
        return Media("image", [images.to_upright_rgb(source)])
    if isinstance(source, bytes | bytearray | memoryview):
        return _read_file(io.BytesIO(source), "", frames)
    path = Path(source)
    with open_regular_file(path) as file:
        return _read_file(file, path.suffix.lower(), frames)


def _read_file(file: BinaryIO, suffix: str, frames: int) -> Media:
    head = file.read(4096)
    if not head:
        raise MediaError("the file is empty")
    if cause := unsupported.unsupported_cause(head):
        raise MediaError(cause)
    file.seek(0)
    image = images.open_image(file)
    if image is None:
        if suffix in RAW_SUFFIXES:
            raise MediaError(unsupported.RAW)
        if images.starts_like_an_image(head):
            raise MediaError("the picture is damaged or cut short; copy or download it again")
        return Media("video", videos.sample_video(file, frames))
    if unsupported.is_raw_tiff(image, suffix):
        raise MediaError(unsupported.RAW)
    if images.is_animation(image):
        return Media("video", images.sample_animation(image, frames))
    return Media("image", [images.to_upright_rgb(image)])


def _cause(error: Exception) -> str:
    if isinstance(error, FileNotFoundError):
        return "no such file"
    if isinstance(error, OSError) and error.errno and type(error).__module__ == "builtins":
        return f"cannot be read: {first_line(error).lower()}"
    if isinstance(error, MemoryError):
        return "too large for this machine's memory"
    return f"the file is damaged or cut short ({first_line(error)}); copy or download it again"
