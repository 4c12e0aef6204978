"""Small operations on a library's tables, which store/migrations.py makes. Paths are absolute, as bytes.

settings: the encoder, the model, the vocabulary, and the folders that were given.
contents: a SHA-256, with its kind, any text that was read, and any error.
files: a path, its content, what the disk said of it, and its metadata as JSON.
moments: a whole content (`start` is -1) or a shot, with the model's caption, keywords, support and form.
embeddings: a moment's vector, as a signed byte for each value and a little-endian float32 factor.
corrections, revisions: a correction, and each line of its history.
attachments: a content or a shot that has a correction, with its small copy.
compared: a content that an attachment has been compared with.
tracks, lines, subtitle_stamps: subtitles or a transcript; one timed line; the subtitle files of a video.
shown, tags, file_words, shot_words, line_words: what is listed and searched. They follow from the others.
"""

import json
import os
import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any

WHOLE = -1  # In place of a time, it stands for the whole file.
AMONG = "IN (SELECT value FROM json_each(?))"  # It takes a list of any length, from `as_list`.
AT_OR_BELOW = "(path = ? OR (path >= ? AND path < ?))"  # It takes `at_or_below`.


def as_list(numbers: Iterable[int]) -> str:
    return json.dumps(list(numbers))


def paths_below(folder: str) -> tuple[bytes, bytes]:
    """Return the bounds between which all the stored paths below a folder sort."""
    prefix = os.fsencode(folder.rstrip(os.sep) + os.sep)
    return prefix, prefix[:-1] + bytes([prefix[-1] + 1])


def at_or_below(path: str) -> list[bytes]:
    return [os.fsencode(path), *paths_below(path)]


def column(database: sqlite3.Connection, query: str, values: Sequence[Any] = ()) -> list[Any]:
    return [row[0] for row in database.execute(query, values)]


def setting(database: sqlite3.Connection, name: str) -> str | None:
    return next(iter(column(database, "SELECT value FROM settings WHERE name = ?", [name])), None)


def set_setting(database: sqlite3.Connection, name: str, value: str | None) -> None:
    if value is None:
        database.execute("DELETE FROM settings WHERE name = ?", [name])
    else:
        database.execute("REPLACE INTO settings VALUES (?, ?)", [name, value])


def next_version(database: sqlite3.Connection) -> int:
    """Return a number that no earlier state of anything in the library had."""
    database.execute("UPDATE settings SET value = value + 1 WHERE name = 'version'")
    return int(setting(database, "version") or 0)


def given_paths(database: sqlite3.Connection) -> list[str]:
    """Return the folders that the library was given, and the files that it was given by way of a link."""
    return json.loads(setting(database, "given") or "[]")


def set_given(database: sqlite3.Connection, paths: Iterable[str]) -> None:
    set_setting(database, "given", json.dumps(sorted(set(paths))))


def drop_moments(database: sqlite3.Connection, condition: str, values: Sequence[Any] = ()) -> None:
    """Delete what a model made of some contents."""
    for table, key in {"shot_words": "rowid", "embeddings": "moment", "moments": "id"}.items():
        database.execute(
            f"DELETE FROM {table} WHERE {key} IN (SELECT id FROM moments WHERE {condition})", values
        )


def copy_rows(
    database: sqlite3.Connection, table: str, where: str, values: Sequence[Any], **changes: Any
) -> int:
    """Add a copy of some rows, with new ids and with `changes`. Return the id of the last."""
    names = [
        name for name in column(database, f"SELECT name FROM pragma_table_info('{table}')") if name != "id"
    ]
    cells = ", ".join("?" if name in changes else f'"{name}"' for name in names)
    heads = ", ".join(f'"{name}"' for name in names)
    new = [changes[name] for name in names if name in changes]
    query = (
        f"INSERT OR IGNORE INTO {table} ({heads}) SELECT {cells} FROM {table} WHERE {where} ORDER BY rowid"
    )
    return database.execute(query, [*new, *values]).lastrowid or 0
