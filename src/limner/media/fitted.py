"""Reads a source into frames of the size that a model takes, in this process or in an isolated one."""

from collections.abc import Iterator

import numpy as np

from limner.config import Kind
from limner.media.images import Fitting, fit_frames
from limner.media.isolation import Result, run_isolated
from limner.media.reader import Source, read_media, read_parts
from limner.media.shots import Part, SegmentLengths


def read_fitted(
    source: Source, frames: int, side_needed: int | None, fittings: dict[Kind, Fitting], isolated: bool
) -> tuple[Kind, np.ndarray]:
    """Return a source's kind, and its frames as the model for that kind takes them."""
    if isolated and isinstance(source, str):
        [(kind, pixels)] = run_isolated(_serve_media, source, frames, side_needed, fittings)
        assert pixels is not None
        return kind, pixels
    media = read_media(source, frames, side_needed)
    return media.kind, fit_frames(media.frames, fittings[media.kind])


def read_fitted_parts(
    source: Source, lengths: SegmentLengths, frames: int, fitting: Fitting, isolated: bool
) -> Iterator[Part]:
    """Yield a video's parts, as `read_parts` does."""
    if not (isolated and isinstance(source, str)):
        side_needed = fitting if isinstance(fitting, int) else fitting.side_needed
        yield from read_parts(
            source, lengths, frames, lambda each: fit_frames([each], fitting)[0], side_needed
        )
        return
    for (start, end), pixels in run_isolated(_serve_parts, source, lengths, frames, fitting):
        assert pixels is not None
        yield Part(start, end, pixels)


def _serve_media(path: str, frames: int, side: int | None, fittings: dict[Kind, Fitting]) -> Iterator[Result]:
    yield read_fitted(path, frames, side, fittings, isolated=False)


def _serve_parts(path: str, lengths: SegmentLengths, frames: int, fitting: Fitting) -> Iterator[Result]:
    for part in read_fitted_parts(path, lengths, frames, fitting, isolated=False):
        yield (part.start, part.end), part.frames
