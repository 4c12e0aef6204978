"""Looks up, lists and corrects a library's files."""

import os
import sqlite3
from pathlib import Path
from typing import Any

from limner.errors import MediaError, UsageError
from limner.jobs.contents import has_changed
from limner.library.database import CORRECTION, FILES_AND_CONTENTS, WHOLE, update_words
from limner.library.search import SELECT_HITS, Hit, as_hit
from limner.media.walk import as_listed
from limner.text import as_valid_text

File = str | os.PathLike[str] | int  # a path, or a `Hit.id`

_UNCHECKED = f"start = {WHOLE} AND description IS NULL AND {CORRECTION} IS NULL"


def rows_of(database: sqlite3.Connection, file: File) -> list[Any]:
    """Return the rows of a file's moments, the whole first."""
    column, key = (
        ("files.id", file) if isinstance(file, int) else ("path", os.fsencode(as_listed(Path(file))))
    )
    if not (rows := database.execute(f"{SELECT_HITS} WHERE {column} = ? ORDER BY start", [key]).fetchall()):
        raise MediaError("it is not in the library; add it with limner index", str(file))
    return rows


def check_unchanged(database: sqlite3.Connection, hit: Hit) -> None:
    """Raise MediaError if another file now stands in its place. One that cannot be reached passes."""
    query = f"SELECT stamp, digest FROM {FILES_AND_CONTENTS} WHERE files.id = ?"
    stamp, digest = database.execute(query, [hit.id]).fetchone()
    if has_changed(hit.path, stamp, digest):
        raise MediaError("it has changed since it was indexed; run limner index first", hit.path)


def set_correction(database: sqlite3.Connection, file: File, caption: str, at: float | None) -> None:
    rows = rows_of(database, file)
    whole, *shots = map(as_hit, rows)
    check_unchanged(database, whole)
    start = end = float(WHOLE)
    if at is not None:
        spans = [(each.start or 0, each.end or 0) for each in shots]
        if not (holding := [span for span in spans if span[0] <= at <= span[1]]):
            raise UsageError(f"{whole.path}: it has no shot at {at:g} seconds")
        start, end = holding[-1]
    content = rows[0][-1]
    database.execute(
        "DELETE FROM corrections WHERE content = ? AND time BETWEEN ? AND ?", [content, start, end]
    )
    if text := as_valid_text(caption).strip():
        database.execute("INSERT INTO corrections VALUES (?, ?, ?)", [content, (start + end) / 2, text])
    update_words(database, content)


def list_files(database: sqlite3.Connection, count: int, offset: int) -> list[Hit]:
    # Picking the page first spares the rows before it the joins.
    page = f"SELECT files.id FROM {FILES_AND_CONTENTS} WHERE kind IS NOT NULL ORDER BY path LIMIT ? OFFSET ?"
    query = f"{SELECT_HITS} WHERE start = {WHOLE} AND files.id IN ({page}) ORDER BY path"
    return list(map(as_hit, database.execute(query, [count, offset])))


def count_files(database: sqlite3.Connection) -> int:
    return database.execute(f"SELECT count(*) FROM {FILES_AND_CONTENTS} WHERE kind IS NOT NULL").fetchone()[0]


def list_unchecked(database: sqlite3.Connection, count: int, offset: int) -> list[Hit]:
    query = f"{SELECT_HITS} WHERE {_UNCHECKED} ORDER BY support, moments.id LIMIT ? OFFSET ?"
    return list(map(as_hit, database.execute(query, [count, offset])))


def list_corrected(database: sqlite3.Connection) -> list[Hit]:
    corrected = f"moments.content IN (SELECT content FROM corrections) AND {CORRECTION} IS NOT NULL"
    return list(map(as_hit, database.execute(f"{SELECT_HITS} WHERE {corrected} ORDER BY path, start")))
