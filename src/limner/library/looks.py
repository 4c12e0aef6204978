"""Takes the small pictures by which a correction knows its picture or its shot, and finds those in a film."""

import io
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice, product
from pathlib import Path

import numpy as np
from PIL import Image

from limner.library.likeness import turns
from limner.media import images
from limner.media.isolation import Result, run_isolated
from limner.media.moments import Moment, Span
from limner.media.previews import as_jpeg
from limner.media.reader import open_media, read_media
from limner.media.timeline import TimedFrame

FRAMES = 8  # of a film or a shot
_SIDE, _TINY = 192, 12  # pixels
_FITS_AS_IT_IS = 0.97
_CROPS = [
    (1.0, 0.0),
    *((side, (1 - side) * place) for side in (0.9, 0.8, 0.7, 0.56) for place in (0, 0.5, 1)),
]


def take_look(path: str, kind: str, span: Span | None) -> bytes:
    """Return a JPEG of a picture, or of frames that are even in time, one above the other."""
    frames = [pixels for _, pixels in run_isolated(_serve_look, path, 1 if kind == "image" else FRAMES, span)]
    return as_jpeg(Image.fromarray(np.vstack(frames)))  # type: ignore[arg-type]


def frames_of(look: bytes, kind: str) -> list[Image.Image]:
    pixels = np.asarray(Image.open(io.BytesIO(look), formats=["JPEG"]))
    return list(map(Image.fromarray, np.split(pixels, 1 if kind == "image" else FRAMES)))


class Film:
    """A video in tiny frames. It is decoded for those, and again for the frames that are asked for."""

    def __init__(self, path: str) -> None:
        self._path = path
        chunks = list(run_isolated(_serve_tiny, path))
        self.times = np.array([time for times, _ in chunks for time in times])
        self._tiny = np.concatenate([pixels for _, pixels in chunks])

    def fits(self, frame: Image.Image) -> np.ndarray:
        """Return how well each frame of the film fits this one, or a turn or a crop of it, up to 1."""
        if np.asarray(_as_tiny(frame), np.float32).std(axis=(0, 1)).max() < 1.5:  # All it has is its colour.
            return 1 - np.abs(self._colours - np.asarray(frame).mean(axis=(0, 1))).max(axis=1) / 100
        fits = self._best_of([frame])
        if fits.max() >= _FITS_AS_IT_IS:
            return fits
        width, height = frame.size
        boxes = [
            (left * width, top * height, (left + across) * width, (top + down) * height)
            for (across, left), (down, top) in product(_CROPS, repeat=2)
        ]
        return self._best_of([frame.resize((2 * _TINY,) * 2, Image.Resampling.BOX, box) for box in boxes])

    def frames(self, numbers: set[int]) -> dict[int, Image.Image]:
        found = run_isolated(_serve_frames, self._path, sorted(numbers)) if numbers else []
        return {number: Image.fromarray(pixels) for number, pixels in found}  # type: ignore[arg-type]

    @cached_property
    def _colours(self) -> np.ndarray:
        return self._tiny.mean(axis=(1, 2))

    def _best_of(self, pictures: Sequence[Image.Image]) -> np.ndarray:
        patterns = _standard(np.array([turned for each in pictures for turned in turns(_as_tiny(each))]))
        chunks = np.array_split(self._tiny, 1 + len(self._tiny) // 2048)
        return np.concatenate([(_standard(each) @ patterns.T).max(axis=1) for each in chunks])


def _standard(tiny: np.ndarray) -> np.ndarray:
    grey = (tiny @ np.array([0.299, 0.587, 0.114], np.float32)).reshape(len(tiny), -1)
    centred = grey - grey.mean(axis=1, keepdims=True)
    return centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1)


def _as_tiny(picture: Image.Image) -> Image.Image:
    return picture.resize((_TINY, _TINY), Image.Resampling.BILINEAR)


def _small(picture: Image.Image, size: tuple[int, int] | None = None) -> Image.Image:
    scale = min(1, _SIDE / max(picture.size))
    size = size or (max(1, round(picture.width * scale)), max(1, round(picture.height * scale)))
    return picture.resize(size, Image.Resampling.LANCZOS, reducing_gap=3)


def _serve_look(path: str, count: int, span: Span | None) -> Iterator[Result]:
    frames = read_media(Moment(Path(path), span) if span else path, count, 2 * _SIDE).frames
    size = _small(frames[0]).size
    return ((None, np.asarray(_small(each, size))) for each in frames)


def _play(path: str) -> Iterator[TimedFrame]:
    from limner.media import videos  # FFmpeg takes a tenth of a second to load

    with open_media(path) as (content, _):
        is_animation = isinstance(content, Image.Image)
        yield from images.play_animation(content) if is_animation else videos.play_video(content, 2 * _SIDE)  # type: ignore[arg-type]


def _serve_tiny(path: str) -> Iterator[Result]:
    frames = ((each.start, _as_tiny(Image.fromarray(each.thumbnail))) for each in _play(path))
    while chunk := list(islice(frames, 1024)):
        yield [time for time, _ in chunk], np.array([tiny for _, tiny in chunk])


def _serve_frames(path: str, numbers: list[int]) -> Iterator[Result]:
    wanted = set(numbers)
    for number, frame in enumerate(islice(_play(path), numbers[-1] + 1)):
        if number in wanted:
            yield number, np.asarray(_small(frame.picture()))
