"""Saves a person's words, with their history.

A correction is a list of revisions, which only grows. Attachments tie it to contents: the picture as it was
corrected, and what edits have made of it since. So a backup of any of those has the newest words.
"""

import os
import sqlite3
import time
from datetime import UTC, datetime

from limner.errors import UsageError
from limner.library.attachments import attach, is_live, merge
from limner.library.hits import SELECT_HITS, as_hit
from limner.library.known import Description
from limner.library.newest import is_newer, last_made, newest_words, revisions_at
from limner.library.pairs import group_of
from limner.library.records import Hit, Revision
from limner.library.showing import descriptions_in, show_contents
from limner.library.tables import AMONG, WHOLE, as_list, copy_rows

_TICK = 1e-3  # A revision comes after the one before it, even if the clock was set back.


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


def list_corrected(database: sqlite3.Connection) -> list[Hit]:
    of_shot = f"start != {WHOLE} AND revisions.caption != ''"
    of_whole = f"start = {WHOLE} AND shown.caption_from = 'correction' AND leader IS NULL"
    attached = "(shown.revision IS NOT NULL OR shown.content IN (SELECT content FROM attachments))"
    query = f"{SELECT_HITS} WHERE {attached} AND (({of_shot}) OR ({of_whole})) ORDER BY path, start"
    return list(map(as_hit, database.execute(query)))


def as_local_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).isoformat(timespec="seconds")
