"""Decides which of a person's words are the newest: a correction, or a description in a file.

A correction is a list of revisions. Before each one, the descriptions that it stands over are recorded too,
with the source "file". So those stay older, whatever a later edit or a restore does to the files' times.
"""

import sqlite3
from collections.abc import Sequence
from typing import Literal, NamedTuple

from limner.library.known import Description
from limner.library.tables import AMONG, WHOLE, as_list
from limner.metadata import xmp


class Words(NamedTuple):
    """`revision` is the last one that a person made in the library, even if it does not stand."""

    caption: str | None
    source: Literal["correction", "file", "model"]
    revision: int | None
    descriptions: list[Description]


def revisions_at(
    database: sqlite3.Connection, contents: Sequence[int], start: float = WHOLE, end: float = WHOLE
) -> list[sqlite3.Row]:
    """Return the history of some contents, or of a shot, oldest first."""
    attached = f"SELECT correction FROM attachments WHERE content {AMONG} AND time BETWEEN ? AND ?"
    query = f"SELECT * FROM revisions WHERE correction IN ({attached}) ORDER BY made, id"
    return database.execute(query, [as_list(contents), start, end]).fetchall()


def last_made(revisions: Sequence[sqlite3.Row]) -> sqlite3.Row | None:
    return next((each for each in reversed(revisions) if each["source"] != "file"), None)


def newest_words(
    database: sqlite3.Connection, revisions: Sequence[sqlite3.Row], descriptions: Sequence[Description]
) -> Words:
    last = last_made(revisions)
    own = [each for each in descriptions if not is_echo(database, each, revisions)]
    newer = [each for each in own if last is None or is_newer(each, last, revisions)]
    revision = last["id"] if last else None
    if last and last["caption"] and not newer:
        return Words(last["caption"], "correction", revision, own)
    made = max((each.made for each in newer or own), default=0)
    texts = dict.fromkeys(each.text for each in newer or own if each.made == made)
    return Words("\n".join(texts) or None, "file" if texts else "model", revision, own)


def is_echo(database: sqlite3.Connection, description: Description, revisions: Sequence[sqlite3.Row]) -> bool:
    """Whether it is only this library's correction, written down. A sidecar may outlive its picture."""
    if description.is_correction:
        query = "SELECT 1 FROM revisions WHERE mark = ? AND (mark != '' OR caption = ?) AND source != 'file'"
        if database.execute(query, [description.mark, description.text]).fetchone():
            return True
    # Photo managers copy it to other fields. A correction that only accepted a description is not its source.
    first = next((each for each in revisions if xmp.as_xml_text(each["caption"]) == description.text), None)
    is_ours = first is not None and first["source"] != "file"
    return is_ours and not _is_over(description, last_made(revisions))


def was_seen(description: Description, revisions: Sequence[sqlite3.Row]) -> bool:
    """Format 1 joined a file's descriptions into one text."""
    seen = [f"\n{each['caption']}\n" for each in revisions if each["source"] == "file"]
    return any(f"\n{description.text}\n" in text for text in seen)


def is_newer(description: Description, last: sqlite3.Row, revisions: Sequence[sqlite3.Row]) -> bool:
    if _is_over(description, last):
        return not any(
            (each["caption"], each["mark"]) == (description.text, description.mark) for each in revisions
        )
    # Identical files share a correction, but each keeps a description that was not the one corrected.
    is_later = description.made > last["made"] or description.is_of_copy
    return is_later and not was_seen(description, revisions)


def _is_over(description: Description, revision: sqlite3.Row | None) -> bool:
    """Whether a person wrote it where that revision's words had been written down."""
    return (
        revision is not None and xmp.digest(xmp.as_xml_text(revision["caption"])) in description.mark.split()
    )
