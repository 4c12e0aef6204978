"""Ties a correction to a content or a shot, with the small picture by which it is known after an edit."""

import os
import sqlite3
from collections.abc import Sequence
from contextlib import suppress

from limner.errors import MediaError
from limner.library.hits import SELECT_HITS, check_unchanged
from limner.library.looks import take_look
from limner.library.tables import AMONG, WHOLE, as_list, column


def attach(database: sqlite3.Connection, correction: int, content: int, at: float, since: int) -> None:
    """Contents up to the id `since` were there when the correction was made, and so are other pictures."""
    database.execute(
        """INSERT INTO attachments (correction, content, time, since, path, vector)
        SELECT ?, content, ?, ?, path, vector FROM shown JOIN embeddings USING (moment)
        WHERE content = ? LIMIT 1""",
        [correction, at, since, content],
    )


def merge(database: sqlite3.Connection, correction: int, into: int) -> None:
    shared = "made IN (SELECT made FROM revisions WHERE correction = ?2)"  # from before the two parted
    database.execute(
        f"UPDATE revisions SET correction = ?2 WHERE correction = ?1 AND NOT {shared}", [correction, into]
    )
    database.execute("UPDATE attachments SET correction = ?2 WHERE correction = ?1", [correction, into])


def is_live(database: sqlite3.Connection, correction: int, but: Sequence[int] = ()) -> bool:
    """Whether some file has the correction, leaving out some contents."""
    query = (
        f"SELECT 1 FROM attachments JOIN files USING (content) WHERE correction = ? AND content NOT {AMONG}"
    )
    return bool(column(database, query, [correction, as_list(but)]))


def take_missing_looks(database: sqlite3.Connection, file: int | None = None) -> None:
    """A correction has none if it is new, is from format 1, or was made while its drive was unplugged.

    With a file, only its own and its companions' are taken.
    """
    query = """SELECT attachments.id, time, file FROM attachments INDEXED BY without_a_look
        CROSS JOIN shown ON shown.content = attachments.content WHERE look IS NULL
        AND (?1 IS NULL OR ifnull(leader, file) = (SELECT ifnull(leader, file) FROM shown WHERE file = ?1))"""
    done = set()
    for row in database.execute(query, [file]).fetchall():
        if row["id"] not in done and (look := _look_at(database, row["file"], row["time"])):
            done.add(row["id"])
            values = [*look, row["id"]]
            database.execute('UPDATE attachments SET look = ?, start = ?, "end" = ? WHERE id = ?', values)


def _look_at(database: sqlite3.Connection, file: int, at: float) -> tuple[bytes, float, float] | None:
    """Return the look, start and end of a file or of its shot, unless the file is away or has changed."""
    rows = database.execute(f"{SELECT_HITS} WHERE file = ? ORDER BY start", [file]).fetchall()
    shots = [(each["start"], each["end"]) for each in rows[1:] if each["start"] <= at <= each["end"]]
    with suppress(MediaError, IndexError):
        check_unchanged(database, file)
        picture = take_look(os.fsdecode(rows[0]["path"]), rows[0]["kind"], None if at == WHOLE else shots[-1])
        start, end = shots[-1] if at != WHOLE else (0, max(0, rows[-1]["end"]))
        return picture, start, end
    return None
