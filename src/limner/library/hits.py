"""Looks up a library's files, and makes hits of them."""

import json
import os
import sqlite3
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from limner.errors import MediaError, UsageError
from limner.jobs.contents import has_changed
from limner.library.records import Hit
from limner.library.showing import keywords_of, place_name
from limner.library.spoken import transcript
from limner.library.tables import AMONG, WHOLE, as_list
from limner.media.walk import as_listed

File = str | os.PathLike[str] | int  # a path, or a `Hit.id`

# One row for each moment of each file. `as_hit` reads it.
SELECT_HITS = f"""
SELECT moments.id, file, path, shown.content, shown.kind, start, "end", moments.caption AS model_caption,
    keywords, own_keywords, moments.support, usable, taken, town, region, country, details, text,
    iif(start = {WHOLE}, shown.caption, nullif(revisions.caption, '')) AS caption,
    iif(start = {WHOLE}, caption_from, iif(revisions.caption != '', 'correction', 'model')) AS caption_from,
    iif(start = {WHOLE}, shown.version, moments.version) AS version
FROM shown JOIN moments ON moments.content = shown.content JOIN contents ON contents.id = shown.content
LEFT JOIN revisions ON revisions.id = moments.revision
"""


def as_hit(row: sqlite3.Row, score: float = 0.0, is_good: bool = True) -> Hit:
    path, details, is_whole = os.fsdecode(row["path"]), json.loads(row["details"]), row["start"] == WHOLE
    return Hit(
        path,
        row["kind"],
        score,
        row["caption"] or row["model_caption"],
        None if is_whole else row["start"],
        None if is_whole else row["end"],
        row["caption_from"],
        tuple(keywords_of(row)),
        None if row["caption"] else row["support"],
        row["taken"] or None,
        row["text"],
        is_good,
        row["file"],
        place=place_name(*dict.fromkeys([row["town"], row["region"], row["country"]])) or None,
        title=details.get("title"),
        tags=tuple(details.get("tags", ())),
        companions=tuple(str(Path(path).with_name(name)) for name in details.get("companions", ())),
        model_caption=row["model_caption"],
        usable=row["usable"],
        version=row["version"],
    )


def wholes(database: sqlite3.Connection, files: Sequence[int]) -> list[Hit]:
    """Return a hit for each of some files, in their order."""
    rows = database.execute(
        f"{SELECT_HITS} WHERE file {AMONG} AND moments.id = shown.moment", [as_list(files)]
    )
    by_file = {row["file"]: row for row in rows}
    return [as_hit(by_file[file]) for file in files if file in by_file]


def rows_of(database: sqlite3.Connection, file: File) -> list[sqlite3.Row]:
    """Return the rows of a file's moments, the whole first."""
    if isinstance(file, int):
        where, key = "file = ?", file if 0 <= file < 2**63 else None
    else:
        where = "file = (SELECT id FROM files WHERE path = ?)"
        key = os.fsencode(as_listed(Path(file).expanduser()))  # type: ignore[assignment]
    if not (rows := database.execute(f"{SELECT_HITS} WHERE {where} ORDER BY start", [key]).fetchall()):
        raise MediaError("it is not in the library; add it with limner index", str(file))
    return rows


def row_at(database: sqlite3.Connection, file: File, at: float | None) -> sqlite3.Row:
    """Return the row of the shot at a time, or without one that of the whole file."""
    whole, *shots = rows_of(database, file)
    if at is None:
        return whole
    if not (holding := [shot for shot in shots if shot["start"] <= at <= shot["end"]]):
        raise UsageError(f"{os.fsdecode(whole['path'])}: it has no shot at {at:g} seconds")
    return holding[-1]


def moment_at(hits: list[Hit], time: float | None) -> Hit:
    """Return the shot that is on at a time, or else the whole file."""
    return [hit for hit in hits if hit.start is None or (time is not None and hit.start <= time)][-1]


def with_speech(database: sqlite3.Connection, shots: Sequence[Hit]) -> list[Hit]:
    """Add to some shots of one video what is said in each."""
    lines = transcript(database, shots[0].id) if shots else []

    def said_in(shot: Hit) -> str:
        return " ".join(
            each.text for each in lines if (shot.start or 0) <= (each.start + each.end) / 2 < (shot.end or 0)
        )

    return [replace(shot, said=said_in(shot) or None) for shot in shots]


def check_unchanged(database: sqlite3.Connection, file: int) -> None:
    """Raise MediaError if another file now stands in its place. One that cannot be reached passes."""
    query = "SELECT path, stamp, digest FROM files JOIN contents ON contents.id = content WHERE files.id = ?"
    path, stamp, digest = database.execute(query, [file]).fetchone()
    if has_changed(os.fsdecode(path), stamp, digest):
        raise MediaError("it has changed since it was indexed; run limner index first", os.fsdecode(path))
