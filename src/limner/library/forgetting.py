"""Drops files from a library, and erases what the model made of them. Corrections always stay."""

import os
import sqlite3
from collections.abc import Sequence
from pathlib import Path

from limner.library.showing import show_paths
from limner.library.tables import (
    AT_OR_BELOW,
    WHOLE,
    at_or_below,
    column,
    drop_moments,
    given_paths,
    set_given,
    set_setting,
)
from limner.store.database import transaction


def forget_paths(database: sqlite3.Connection, paths: Sequence[bytes]) -> None:
    """The contents stay, so that a file has its caption and its corrections if it turns up again."""
    query = "SELECT content FROM files WHERE path = ?"
    contents = [content for path in paths for content in column(database, query, [path])]
    database.executemany("DELETE FROM files WHERE path = ?", [[path] for path in paths])
    copies = [
        path
        for each in contents
        for path in column(database, "SELECT path FROM files WHERE content = ? LIMIT 1", [each])
    ]
    show_paths(database, [*paths, *copies])
    if contents:
        note_change(database)


def note_change(database: sqlite3.Connection) -> None:
    """Have the run, or else the next one, see whether any correction must follow."""
    set_setting(database, "to follow", os.urandom(8).hex())


def forget_folder(database: sqlite3.Connection, folder: str) -> int:
    paths = column(database, f"SELECT path FROM files WHERE {AT_OR_BELOW}", at_or_below(folder))
    forget_paths(database, paths)
    set_given(database, [each for each in given_paths(database) if not Path(each).is_relative_to(folder)])
    return len(paths)


def prune(database: sqlite3.Connection) -> int:
    """Return the number of contents that no file had any more."""
    run, unused = database.execute, "NOT IN (SELECT content FROM files)"
    with transaction(database):
        [count] = column(database, f"SELECT count(*) FROM moments WHERE start = {WHOLE} AND content {unused}")
        drop_moments(database, f"content {unused}")
        run(f"UPDATE contents SET encoder = NULL, text = NULL, was_read = 0 WHERE id {unused}")
        run(f"DELETE FROM tracks WHERE content {unused}")
        for table in ("file_words", "shot_words", "line_words"):
            run(f"INSERT INTO {table} ({table}) VALUES ('optimize')")
    run("VACUUM")
    return count
