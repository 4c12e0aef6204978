"""Has a library look again at files that did not change on disk, or whose change no scan has seen yet."""

import logging
import os
import sqlite3
from contextlib import suppress

from limner.errors import MediaError
from limner.jobs.inputs import file_key
from limner.library.hits import check_unchanged
from limner.library.known import Known, reading
from limner.library.showing import show_contents
from limner.library.tables import AT_OR_BELOW, at_or_below, column, drop_moments, set_setting, setting
from limner.metadata.places import can_name_places
from limner.store.database import transaction
from limner.store.files import current_stamp

log = logging.getLogger(__name__)


def adopt_model(database: sqlite3.Connection, encoder: str, model: str | None) -> list[str]:
    """Record the model. Return the files that another encoder embedded, and that can be reached."""
    if (before := setting(database, "encoder")) != encoder or setting(database, "model") != model:
        with transaction(database):
            if before not in (None, encoder):
                log.warning(
                    "The model has another encoder, so every file is embedded again. Corrections stay"
                )
                drop_moments(database, "1")
                database.execute("DELETE FROM shown")
                database.execute("UPDATE contents SET encoder = ''")
                database.execute("UPDATE files SET stamp = 0")
                database.execute("UPDATE attachments SET vector = NULL")
            set_setting(database, "encoder", encoder)
            set_setting(database, "model", model)
    query = "SELECT path FROM contents CROSS JOIN files ON contents.id = content WHERE encoder = ''"
    return list(filter(os.path.isfile, map(os.fsdecode, column(database, query))))


def mark_for_another_look(
    database: sqlite3.Connection, roots: list[str], overwrite: bool, read: bool
) -> None:
    """Have the next scan take some files for changed: all with `overwrite`, or else those yet to be read."""
    if setting(database, "unplaced") and can_name_places():
        with transaction(database):
            database.execute("UPDATE files SET sidecars = -1 WHERE json_extract(facts, '$.is_unplaced')")
            set_setting(database, "unplaced", None)
    if not (overwrite or read):
        return
    chosen = f"SELECT content FROM files WHERE {AT_OR_BELOW}"
    unread = "(SELECT kind = 'image' AND NOT was_read FROM contents WHERE id = content)"
    with transaction(database):
        for values in map(at_or_below, map(file_key, roots)):
            if overwrite:
                database.execute(f"UPDATE contents SET encoder = NULL WHERE id IN ({chosen})", values)
            database.execute(
                f"UPDATE files SET stamp = 0 WHERE {AT_OR_BELOW} AND {1 if overwrite else unread}", values
            )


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
