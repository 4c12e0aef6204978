"""Lists the corrections that no file has any more."""

import os
import sqlite3
from collections.abc import Callable

import numpy as np

from limner.errors import UsageError
from limner.library.corrections import as_local_time
from limner.library.looks import frames_of
from limner.library.records import Hit, Unattached
from limner.library.tables import WHOLE
from limner.library.vectors import unpack
from limner.media.previews import as_jpeg

# Each correction's last revision and last attachment. A file that waits to be embedded again keeps its own.
_UNATTACHED = f"""
SELECT corrections.id, is_settled, caption, made, mark, path, time, start, "end", vector, look, kind
FROM corrections
JOIN revisions ON revisions.id = (
    SELECT id FROM revisions WHERE correction = corrections.id AND source != 'file' ORDER BY made DESC LIMIT 1
)
JOIN attachments ON attachments.id = (SELECT max(id) FROM attachments WHERE correction = corrections.id)
JOIN contents ON contents.id = content
WHERE caption != '' AND NOT EXISTS (
    SELECT 1 FROM attachments AS own JOIN files USING (content) WHERE own.correction = corrections.id AND (
        own.time = {WHOLE} OR NOT EXISTS (SELECT 1 FROM moments WHERE content = own.content)
        OR EXISTS (SELECT 1 FROM moments WHERE content = own.content AND revision = revisions.id)
    )
)"""


def list_unattached(
    database: sqlite3.Connection, suggest: Callable[[np.ndarray, str], Hit | None] = lambda *_: None
) -> list[Unattached]:
    """`suggest` gives the file of a kind that looks like an embedding."""
    return [
        Unattached(
            row["id"],
            row["caption"],
            row["path"] and os.fsdecode(row["path"]),
            *_span(row),
            as_local_time(row["made"]) if row["mark"] else None,
            suggest(unpack(row["vector"]), row["kind"]) if row["vector"] else None,
        )
        for row in database.execute(f"{_UNATTACHED} AND NOT is_settled ORDER BY path, time").fetchall()
    ]


def settle(database: sqlite3.Connection, correction: int, is_settled: bool = True) -> str:
    """Take a correction off the list, or put it back. Return its words."""
    row = _row(database, correction)
    if row["is_settled"] and is_settled:
        raise UsageError(f"correction {correction} has been reattached or discarded already")
    database.execute("UPDATE corrections SET is_settled = ? WHERE id = ?", [is_settled, correction])
    return row["caption"]


def picture_of(database: sqlite3.Connection, correction: int) -> bytes | None:
    row = _row(database, correction)
    frames = frames_of(row["look"], row["kind"]) if row["look"] else []
    return as_jpeg(frames[len(frames) // 2]) if frames else None


def _row(database: sqlite3.Connection, correction: int) -> sqlite3.Row:
    rows = database.execute(f"{_UNATTACHED} AND corrections.id = ?", [min(max(correction, 0), 2**62)])
    if (row := rows.fetchone()) is None:
        raise UsageError(f"no correction {correction} is unattached; limner correct --unattached lists them")
    return row


def _span(row: sqlite3.Row) -> tuple[float | None, float | None]:
    """One from format 1 knows only the middle of its shot."""
    if row["time"] == WHOLE:
        return None, None
    return (row["time"], row["time"]) if row["start"] is None else (row["start"], row["end"])
