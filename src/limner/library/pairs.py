"""Finds the files that are one photo: a RAW file with its JPEG, or a Live Photo with its film."""

import os
import sqlite3
from datetime import datetime
from typing import NamedTuple

from limner.library.known import Known
from limner.library.tables import WHOLE
from limner.library.vectors import stored_vector
from limner.media.formats import RAW_SUFFIXES

_FROM_A_CAMERA = (".jpg", ".jpeg", ".heic", ".heif", ".hif")
_LIVE_SUFFIXES, _LONGEST_LIVE = (".mov", ".mp4"), 6.0  # seconds
_SAME_MOMENT = 5  # seconds
# Two cameras may give one name to different pictures. These are cosines, without and against the dates.
_ALIKE, _VERY_ALIKE = 0.7, 0.9


class Member(NamedTuple):
    """A file that has been embedded, with the row of its whole moment."""

    file: int
    path: str
    content: int
    kind: str
    known: Known
    whole: sqlite3.Row

    @property
    def suffix(self) -> str:
        return os.path.splitext(self.path)[1].lower()  # noqa: PTH122


def stem_of(path: bytes) -> bytes:
    return os.path.splitext(path)[0]  # noqa: PTH122


def groups_named(database: sqlite3.Connection, stem: bytes) -> list[list[Member]]:
    """Return the photos whose files have this path but for their extensions. Each has its main file first."""
    rows = database.execute(
        f"""SELECT files.id AS file, path, facts, kind, text, moments.*, EXISTS (
            SELECT 1 FROM files AS other WHERE other.content = files.content AND other.id != files.id
        ) AS has_copies FROM files
        JOIN contents ON contents.id = files.content JOIN moments ON moments.content = files.content
        WHERE (path = ? OR (path >= ? AND path < ?)) AND start = {WHOLE} ORDER BY path""",
        [stem, stem + b".", stem + b"/"],
    )
    members = [
        Member(
            row["file"], os.fsdecode(row["path"]), row["content"], row["kind"], Known.load(row["facts"]), row
        )
        for row in rows
        if stem_of(row["path"]) == stem
    ]
    groups: list[list[Member]] = []
    for member in sorted(members, key=lambda each: (each.kind == "video", each.suffix not in _FROM_A_CAMERA)):
        if group := next((each for each in groups if _belongs(database, member, each[0])), None):
            group.append(member)
        else:
            groups.append([member])
    return groups


def group_of(database: sqlite3.Connection, path: str) -> list[Member]:
    groups = groups_named(database, stem_of(os.fsencode(path)))
    return next(group for group in groups if any(each.path == path for each in group))


def _belongs(database: sqlite3.Connection, member: Member, main: Member) -> bool:
    if member.kind == "video":
        [length] = database.execute(
            'SELECT max("end") FROM moments WHERE content = ?', [member.content]
        ).fetchone()
        is_still = main.suffix in _FROM_A_CAMERA or main.suffix in RAW_SUFFIXES
        may_belong = is_still and member.suffix in _LIVE_SUFFIXES and length <= _LONGEST_LIVE
    else:
        may_belong = member.suffix in RAW_SUFFIXES and main.suffix in _FROM_A_CAMERA
    if not may_belong:
        return False
    times = [datetime.fromisoformat(at) for each in (member, main) if "T" in (at := each.known.taken or "")]
    if len(times) == 2 and abs((times[0] - times[1]).total_seconds()) <= _SAME_MOMENT:
        return True
    cosine = stored_vector(database, member.whole["id"]) @ stored_vector(database, main.whole["id"])
    return bool(cosine >= (_VERY_ALIKE if len(times) == 2 and not member.known.is_live_photo else _ALIKE))
