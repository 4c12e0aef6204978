"""Saves a person's words, with their history.

A correction is a list of revisions, which only grows. Attachments tie it to contents: the picture as it was
corrected, and what edits have made of it since. So a backup of any of those has the newest words.
"""

import os
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from limner.errors import MediaError, UsageError
from limner.library.hits import SELECT_HITS, as_hit, check_unchanged
from limner.library.known import Description, Known, reading
from limner.library.looks import take_look
from limner.library.newest import is_newer, last_made, newest_words, revisions_at
from limner.library.pairs import group_of
from limner.library.records import Hit, Revision
from limner.library.showing import descriptions_in, show_contents
from limner.library.tables import AMONG, WHOLE, as_list, column, copy_rows
from limner.store.database import transaction
from limner.store.files import current_stamp

_TICK = 1e-3  # A revision comes after the one before it, even if the clock was set back.


class Look(NamedTuple):
    picture: bytes
    start: float
    end: float


class Subject:
    """What a person's words are for: a shot, or a whole file with its companions. It takes a row of hits."""

    def __init__(self, database: sqlite3.Connection, row: sqlite3.Row) -> None:
        self._database, self._span = database, (row["start"], row["end"])
        is_whole = row["start"] == WHOLE
        self._time = WHOLE if is_whole else (row["start"] + row["end"]) / 2
        group = group_of(database, os.fsdecode(row["path"])) if is_whole else []
        self._contents = [each.content for each in group] or [row["content"]]
        self._revisions = revisions_at(database, self._contents, *self._span)
        self._descriptions = newest_words(database, self._revisions, descriptions_in(group)).descriptions

    def history(self) -> list[Revision]:
        """Return it newest first, with that of any correction that was reattached here."""
        origins = as_list(each["origin"] for each in self._revisions if each["origin"])
        earlier = self._database.execute(
            f"SELECT * FROM revisions WHERE correction {AMONG}", [origins]
        ).fetchall()
        rows = [*self._revisions, *earlier]
        lines = [(each["made"], each["id"], each["caption"], each["source"], each["mark"]) for each in rows]
        lines += [(made, 0, each.text, "file", "") for made, each in self._unrecorded()]
        return [
            Revision(caption, as_local_time(made) if made and (mark or source == "file") else None, source)
            for made, _, caption, source, mark in sorted(lines, reverse=True)
        ]

    def save(self, caption: str, origin: int | None = None) -> None:
        """`origin` is the unattached correction that the words are from."""
        last = last_made(self._revisions)
        if caption or (last and last["caption"]) or any(each.is_correction for each in self._descriptions):
            self._append(caption, "correction", origin)

    def can_undo(self) -> bool:
        steps = self._steps()
        return bool(steps) and steps[-1] is not None

    def undo(self) -> None:
        if not self.can_undo():
            cause = (
                "the last change was made in the file or its sidecar"
                if self._steps()
                else "there is no change to undo"
            )
            raise UsageError(f"{cause}; give the words that you want")
        *before, undone = self._steps()
        caption = before[-1]["caption"] if before and before[-1] else ""
        if before and before[-1] is None:
            # If XMP has replaced that description since, its words come back too.
            replaced = [each["caption"] for each in self._revisions if each["source"] == "file"][-1]
            caption = "" if self._descriptions else replaced
        self._append(caption, "undo")
        assert undone
        self._database.execute("UPDATE corrections SET is_settled = 0 WHERE id = ?", [undone["origin"]])

    def _steps(self) -> list[sqlite3.Row | None]:
        """Return the changes that still stand, oldest first. None is one that was made in a file."""
        steps: list[sqlite3.Row | None] = []
        for each in self._revisions:
            if each["source"] == "undo":
                del steps[-1:]
            else:
                steps.append(each if each["source"] == "correction" else None)
        last = last_made(self._revisions)
        is_overtaken = last and any(is_newer(each, last, self._revisions) for each in self._descriptions)
        return [*steps, None] if is_overtaken else steps

    def _unrecorded(self) -> list[tuple[float, Description]]:
        """Return the descriptions that the history lacks, each with a time that puts it in its place."""
        last, found = last_made(self._revisions), []
        texts = {each["caption"] for each in self._revisions}
        for each in dict.fromkeys(self._descriptions):
            if last and is_newer(each, last, self._revisions):
                found.append((max(each.made, last["made"] + _TICK), each))
            elif each.text not in texts:
                first = next(
                    (row["made"] for row in self._revisions if row["source"] != "file"), each.made + _TICK
                )
                found.append((min(each.made, first - _TICK), each))
        return found

    def _append(self, caption: str, source: str, origin: int | None = None) -> None:
        run, insert = self._database.execute, "INSERT INTO revisions VALUES (NULL, ?, ?, ?, ?, ?, ?)"
        over, correction = self._unrecorded(), self._own_correction()
        for made, each in over:
            its_source = "correction" if each.is_correction else "file"
            run(insert, [correction, each.text, made, its_source, each.mark, None])
        earlier = [each["made"] for each in self._revisions] + [at for at, _ in over]
        made = max(time.time(), max(earlier, default=0) + _TICK)
        mark = datetime.fromtimestamp(made, UTC).isoformat()
        run(insert, [correction, caption, made, source, mark, origin])
        show_contents(self._database, self._contents)

    def _own_correction(self) -> int:
        """Return a correction that these contents have, and that no other file has."""
        database, last = self._database, last_made(self._revisions)
        if last and not is_live(database, last["correction"], but=self._contents):
            correction = last["correction"]
        else:  # A copy that was edited has become a picture of its own, with the same past.
            correction = database.execute("INSERT INTO corrections DEFAULT VALUES").lastrowid or 0
            copy_rows(
                database, "revisions", "correction = ?", [last and last["correction"]], correction=correction
            )
        here = f"content {AMONG} AND time BETWEEN ? AND ?"
        values = [as_list(self._contents), *self._span]
        attached = database.execute(
            f"SELECT correction, content FROM attachments WHERE {here}", values
        ).fetchall()
        for other in {each["correction"] for each in attached} - {correction}:
            if not is_live(database, other, but=self._contents):
                merge(database, other, correction)
        database.execute(f"UPDATE attachments SET correction = ? WHERE {here}", [correction, *values])
        database.execute("UPDATE corrections SET is_settled = 0 WHERE id = ?", [correction])
        [newest] = database.execute("SELECT max(id) FROM contents").fetchone()
        for content in set(self._contents) - {each["content"] for each in attached}:
            attach(database, correction, content, self._time, newest)
        return correction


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


def look_at(database: sqlite3.Connection, file: int, at: float) -> Look | None:
    """Take the look of a file, or of its shot at a time, unless the file cannot be reached or has changed."""
    rows = database.execute(f"{SELECT_HITS} WHERE file = ? ORDER BY start", [file]).fetchall()
    shots = [(each["start"], each["end"]) for each in rows[1:] if each["start"] <= at <= each["end"]]
    with suppress(MediaError, IndexError):
        check_unchanged(database, file)
        picture = take_look(os.fsdecode(rows[0]["path"]), rows[0]["kind"], None if at == WHOLE else shots[-1])
        return Look(picture, *(shots[-1] if at != WHOLE else (0, max(0, rows[-1]["end"]))))
    return None


def read_again(database: sqlite3.Connection, file: int) -> None:
    """Read what a file and its companions say now. A correction must know what it stands over."""
    query = """SELECT files.id, files.path, stamp, files.content, digest FROM files
        JOIN contents ON contents.id = files.content WHERE files.id IN (
            SELECT other.file FROM shown AS own JOIN shown AS other ON other.file = own.file
            OR other.leader = ifnull(own.leader, own.file) OR other.file = own.leader WHERE own.file = ?
        )"""
    found = []
    with reading() as reader:
        for row in database.execute(query, [file]).fetchall():
            with suppress(MediaError):
                if current_stamp(path := os.fsdecode(row["path"])) is not None:
                    check_unchanged(database, row["id"])
                    found.append((row["id"], row["content"], reader.read(path, row["digest"])))
    with transaction(database):
        for number, content, known in found:
            for stored in column(
                database, "SELECT facts FROM files WHERE id = ? AND content = ?", [number, content]
            ):
                database.execute(
                    "UPDATE files SET facts = ? WHERE id = ?",
                    [known.after(Known.load(stored)).dump(), number],
                )
        show_contents(database, [content for _, content, _ in found])


def list_corrected(database: sqlite3.Connection) -> list[Hit]:
    of_shot = f"start != {WHOLE} AND revisions.caption != ''"
    of_whole = f"start = {WHOLE} AND shown.caption_from = 'correction' AND leader IS NULL"
    attached = "(shown.revision IS NOT NULL OR shown.content IN (SELECT content FROM attachments))"
    query = f"{SELECT_HITS} WHERE {attached} AND (({of_shot}) OR ({of_whole})) ORDER BY path, start"
    return list(map(as_hit, database.execute(query)))


def as_local_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).isoformat(timespec="seconds")
