"""Reads a source into frames of the size that a model takes, in this process or in an isolated one."""

from collections.abc import Iterator, Mapping
from dataclasses import astuple
from typing import Any

import numpy as np

from limner.config import Kind, Preprocessing
from limner.media.images import Fitting, fit_frames
from limner.media.isolation import Result, run_isolated
from limner.media.reader import Source, read_media, read_parts
from limner.media.shots import Part, SegmentLengths


def read_fitted(
    source: Source, frames: int, side_needed: int | None, fittings: Mapping[Kind, Fitting], isolated: bool
) -> tuple[Kind, np.ndarray]:
    """Return a source's kind, and its frames as the model for that kind takes them."""
    if isolated and isinstance(source, str):
        as_json = {kind: _as_json(each) for kind, each in fittings.items()}
        [(kind, pixels)] = run_isolated(_serve_media, source, frames, side_needed, as_json)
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
    for (start, end), pixels in run_isolated(
        _serve_parts, source, astuple(lengths), frames, _as_json(fitting)
    ):
        assert pixels is not None
        yield Part(start, end, pixels)


def _serve_media(
    path: str, frames: int, side_needed: int | None, fittings: dict[Kind, Any]
) -> Iterator[Result]:
    yield read_fitted(
        path, frames, side_needed, {kind: _from_json(each) for kind, each in fittings.items()}, False
    )


def _serve_parts(path: str, lengths: list[float], frames: int, fitting: Any) -> Iterator[Result]:
    for part in read_fitted_parts(path, SegmentLengths(*lengths), frames, _from_json(fitting), False):
        yield (part.start, part.end), part.frames


def _as_json(fitting: Fitting) -> Any:
    return fitting if isinstance(fitting, int) else fitting.model_dump(mode="json")


def _from_json(fitting: Any) -> Fitting:
    return fitting if isinstance(fitting, int) else Preprocessing.model_validate(fitting)
