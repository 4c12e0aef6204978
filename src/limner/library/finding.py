"""Looks for a correction's picture or shot in another file. Where there is any doubt, it finds nothing."""

import sqlite3
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from limner.library.likeness import Likeness, compare
from limner.library.looks import FRAMES, Film, frames_of, take_look
from limner.library.tables import WHOLE
from limner.library.vectors import stored_vector, unpack

_WORTH_COMPARING, _AS_GOOD = 0.8, 0.01  # fits of tiny frames
_MOST_SHOTS = 6  # A frame is looked for in no more than these, and what more of them fit is in doubt.
_LEAST_COVERED = 0.6  # This share of the new shot must be the old one.
_TWIN_SHOTS = 0.93  # a cosine
# For a correction that has no look, since its file was gone before one could be taken. These are cosines.
_SAVED_AGAIN, _UNTOUCHED = 0.97, 0.995


class Candidate(NamedTuple):
    """A content that an attachment may have become.

    Attributes:
        attachment: Its row, with its content's `kind` and `shutter`.
        is_related: Whether the file took the place of the attachment's, or has its name.
        is_older: Whether it was a picture of its own already when the correction was made.
    """

    attachment: sqlite3.Row
    content: int
    is_related: bool
    is_older: bool


class Find(NamedTuple):
    candidate: Candidate
    moment: sqlite3.Row
    likeness: Likeness


def find_in(database: sqlite3.Connection, path: str, candidates: Sequence[Candidate]) -> list[Find]:
    """Return where the candidates, which are all for one content, are found in its file."""
    content = candidates[0].content
    query = "SELECT kind, shutter, replaces FROM contents WHERE id = ?"
    kind, shutter, replaces = database.execute(query, [content]).fetchone()
    moments = database.execute("SELECT * FROM moments WHERE content = ? ORDER BY start", [content]).fetchall()
    finds = [
        find
        for each in candidates
        if not each.attachment["look"]
        for find in _by_vector(database, each, moments)
    ]
    if looked := [each for each in candidates if each.attachment["look"]]:
        if kind == "video":
            finds += _in_film(database, Film(path), looked, moments)
        else:
            its_look = take_look(path, kind, None)
            finds += [Find(each, moments[0], _likeness(each.attachment["look"], its_look)) for each in looked]
    return [
        each
        for each in finds
        if each.likeness >= _needed(each.candidate, shutter, each.candidate.attachment["content"] == replaces)
    ]


def _likeness(look: bytes, other: bytes) -> Likeness:
    likeness = compare(*frames_of(look, "image"), *frames_of(other, "image"))
    return Likeness.EXACT if likeness == Likeness.IDENTICAL and look == other else likeness


def _needed(candidate: Candidate, shutter: str, is_successor: bool) -> Likeness:
    """The camera's time tells a retouched picture from the next of a burst, unless it was corrected."""
    times = {candidate.attachment["shutter"], shutter}
    if len(times - {""}) == 2 or candidate.is_older:
        return Likeness.IDENTICAL if candidate.is_related else Likeness.EXACT
    if candidate.is_related and shutter and len(times) == 1:
        return Likeness.SIMILAR
    return Likeness.LIKELY if is_successor else Likeness.SAME


def _by_vector(
    database: sqlite3.Connection, candidate: Candidate, moments: list[sqlite3.Row]
) -> Iterator[Find]:
    attachment = candidate.attachment
    if not attachment["vector"]:
        return
    cosine = unpack(attachment["vector"]) @ stored_vector(database, moments[0]["id"])
    if cosine >= (_SAVED_AGAIN if candidate.is_related else _UNTOUCHED) and (
        attachment["time"] == WHOLE or _has_same_shots(database, attachment, moments)
    ):
        yield from (
            Find(candidate, each, Likeness.SAME)
            for each in moments
            if each["start"] <= attachment["time"] <= each["end"]
        )


def _has_same_shots(
    database: sqlite3.Connection, attachment: sqlite3.Row, moments: list[sqlite3.Row]
) -> bool:
    query = 'SELECT "end" FROM moments WHERE content = ? ORDER BY start'
    ends = [end for (end,) in database.execute(query, [attachment["content"]])]
    return len(ends) == len(moments) and np.allclose(ends, [each["end"] for each in moments], 0, 0.1)


class _Sighting(NamedTuple):
    """In a shot, a look's frame fits the film's frame `number` best, and as well from `first` to `last`."""

    frame: int
    shot: int
    number: int
    first: float
    last: float


def _in_film(
    database: sqlite3.Connection, film: Film, candidates: Sequence[Candidate], moments: list[sqlite3.Row]
) -> Iterator[Find]:
    whole, *shots = moments
    shot_of = np.searchsorted([each["start"] - 2e-3 for each in shots], film.times, "right").clip(min=1) - 1
    looks = [frames_of(each.attachment["look"], "video") for each in candidates]
    sightings = [list(_sightings(film, shot_of, look)) for look in looks]
    pictures = film.frames({each.number for found in sightings for each in found})
    for candidate, look, found in zip(candidates, looks, sightings, strict=True):
        attachment = candidate.attachment
        likeness = {each: compare(look[each.frame], pictures[each.number]) for each in found}
        seen = [
            each
            for each in found
            if likeness[each] >= (Likeness.LIKELY if candidate.is_related else Likeness.SAME)
        ]
        step = (attachment["end"] - attachment["start"]) / FRAMES
        if attachment["time"] == WHOLE:
            if len({each.frame for each in seen}) >= FRAMES / 2 and _covers(seen, step, 0, shots[-1]["end"]):
                yield Find(candidate, whole, max(likeness[each] for each in seen))
            continue
        by_shot = {at: [each for each in seen if each.shot == at] for at in {each.shot for each in seen}}
        fitting = [
            shots[at]
            for at, its in by_shot.items()
            if _covers(its, step, shots[at]["start"], shots[at]["end"])
        ]
        if _has_same_shots(database, attachment, moments) and (
            len(fitting) > 1 or _has_twin(database, attachment, look)
        ):
            # Nothing was cut, so shots that look alike can be told apart by their times.
            fitting = [each for each in fitting if each["start"] <= attachment["time"] <= each["end"]]
        elif _has_twin(database, attachment, look):
            fitting = []
        if len(fitting) == 1:
            yield Find(candidate, fitting[0], max(likeness[each] for each in seen))


def _sightings(film: Film, shot_of: np.ndarray, look: list[Image.Image]) -> Iterator[_Sighting]:
    for place, frame in enumerate(look):
        fits = film.fits(frame)
        near = np.flatnonzero(fits >= max(_WORTH_COMPARING, fits.max() - 5 * _AS_GOOD))
        for shot in list(dict.fromkeys(shot_of[near[np.argsort(-fits[near])]].tolist()))[:_MOST_SHOTS]:
            numbers = near[shot_of[near] == shot]
            times = film.times[numbers[fits[numbers] >= fits[numbers].max() - _AS_GOOD]]
            yield _Sighting(place, shot, int(numbers[fits[numbers].argmax()]), times.min(), times.max())


def _covers(seen: Sequence[_Sighting], step: float, start: float, end: float) -> bool:
    """What a trim leaves of a shot may be joined to the next one, which it must not then describe."""
    first, last = min(each.first for each in seen) - step / 2, max(each.last for each in seen) + step / 2
    return len(seen) > 1 and min(last, end) - max(first, start) >= _LEAST_COVERED * (end - start)


def _has_twin(database: sqlite3.Connection, attachment: sqlite3.Row, look: list[Image.Image]) -> bool:
    """Whether nothing moves in the shot, and its film had another like it, which a trim may have left."""
    if not compare(look[0], look[-1]):
        return False
    query = f"SELECT * FROM moments WHERE content = ? AND start != {WHOLE}"
    shots = database.execute(query, [attachment["content"]]).fetchall()
    own = [each for each in shots if each["start"] <= attachment["time"] <= each["end"]]
    if not own:  # They were pruned.
        return True
    vector = stored_vector(database, own[0]["id"])
    return any(
        stored_vector(database, each["id"]) @ vector >= _TWIN_SHOTS for each in shots if each is not own[0]
    )
