"""Opens a library's SQLite file. docs/reference/library.md describes the tables."""

import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from limner.environment import data_folder
from limner.errors import DataError, JobError, first_line
from limner.store.database import is_damage, open_database, transaction
from limner.store.migrations import LIBRARY_STEPS, latest, migrated_library

WHOLE = -1  # In place of a time, it stands for the whole file.
_APPLICATION_ID = int.from_bytes(b"LMNR")

_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS contents (
    id INTEGER PRIMARY KEY, digest TEXT UNIQUE NOT NULL, replaces INTEGER REFERENCES contents,
    kind TEXT, taken TEXT, text TEXT, was_read INTEGER NOT NULL DEFAULT 0,
    encoder TEXT, model TEXT, error TEXT
);
CREATE INDEX IF NOT EXISTS stale_contents ON contents (id) WHERE encoder = '';
CREATE TABLE IF NOT EXISTS files (
    id INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB UNIQUE NOT NULL,
    content INTEGER NOT NULL REFERENCES contents,
    stamp INTEGER NOT NULL, sidecars INTEGER NOT NULL, device TEXT NOT NULL, description TEXT
);
CREATE INDEX IF NOT EXISTS files_by_content ON files (content);
CREATE TABLE IF NOT EXISTS moments (
    id INTEGER PRIMARY KEY AUTOINCREMENT, content INTEGER NOT NULL REFERENCES contents,
    start REAL NOT NULL, "end" REAL NOT NULL, caption TEXT NOT NULL, keywords TEXT NOT NULL,
    support REAL, form TEXT
);
CREATE INDEX IF NOT EXISTS moments_by_content ON moments (content, start);
CREATE INDEX IF NOT EXISTS wholes_by_support ON moments (support) WHERE start = {WHOLE};
CREATE TABLE IF NOT EXISTS embeddings (moment INTEGER PRIMARY KEY REFERENCES moments, vector BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS corrections (
    content INTEGER NOT NULL REFERENCES contents, time REAL NOT NULL, caption TEXT NOT NULL,
    PRIMARY KEY (content, time)
);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5 (text, tokenize = 'porter unicode61 remove_diacritics 2');
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {latest(LIBRARY_STEPS)};
"""

# In a query of `moments`, a person's correction of the moment. It is kept by time, to outlast a new encoder.
CORRECTION = """(
    SELECT group_concat(caption, ' ') FROM corrections
    WHERE content = moments.content AND time BETWEEN moments.start AND moments."end"
)"""
FILES_AND_CONTENTS = "files JOIN contents ON contents.id = files.content"
COPY_CORRECTIONS = "REPLACE INTO corrections SELECT ?, time, caption FROM corrections WHERE content = ?"


def default_path() -> Path:
    return data_folder() / "library.db"


@contextmanager
def connect(path: Path, create: bool = False) -> Iterator[sqlite3.Connection]:
    """Open a library for the block. SQLite's failures become errors that say what to do."""
    if not (create or path.is_file()):
        raise DataError(f"{path}: no such library; make one with limner index")
    try:
        with closing(open_database(path)) as database:
            _check_format(database, path, create)
            with migrated_library(database) as migrated:
                yield migrated
    except sqlite3.DatabaseError as error:
        if is_damage(error):
            raise DataError(f"{path}: not a library, or a damaged one ({first_line(error)})") from None
        if not isinstance(error, sqlite3.OperationalError):
            raise
        raise JobError(
            f"{path}: {first_line(error)}. Nothing that was saved is lost; put that right, and try again"
        ) from None


def read_settings(database: sqlite3.Connection) -> dict[str, str]:
    return dict(database.execute("SELECT name, value FROM settings"))


def given_paths(database: sqlite3.Connection) -> list[str]:
    """Return the folders that the library was given, and the files that it was given by way of a link."""
    return json.loads(read_settings(database).get("given", "[]"))


def remember_given(database: sqlite3.Connection, roots: Sequence[str]) -> None:
    telling = {root for root in roots if os.path.isdir(root) or os.path.realpath(root) != root}  # noqa: PTH112
    if not telling.issubset(given_paths(database)):
        with transaction(database):
            given = json.dumps(sorted(telling.union(given_paths(database))))
            database.execute("REPLACE INTO settings VALUES ('given', ?)", [given])


def update_words(database: sqlite3.Connection, content: int) -> None:
    """Bring up to date what is searched as text: people's words, and those that were read in the picture."""
    database.execute("DELETE FROM words WHERE rowid IN (SELECT id FROM moments WHERE content = ?)", [content])
    database.execute(
        f"""INSERT INTO words (rowid, text) SELECT id, text FROM (
            SELECT moments.id, ifnull({CORRECTION}, '') || ' ' || iif(start = {WHOLE}, of_whole, '') AS text
            FROM moments, (
                SELECT ifnull(max(text), '') || ' ' || ifnull(group_concat(description, ' '), '') AS of_whole
                FROM contents LEFT JOIN files ON files.content = contents.id WHERE contents.id = :content
            ) WHERE moments.content = :content
        ) WHERE trim(text) != ''""",
        {"content": content},
    )


def drop_moments(database: sqlite3.Connection, condition: str, values: Sequence[Any] = ()) -> None:
    """Delete what a model made of some contents."""
    for table, column in {"words": "rowid", "embeddings": "moment", "moments": "id"}.items():
        database.execute(
            f"DELETE FROM {table} WHERE {column} IN (SELECT id FROM moments WHERE {condition})", values
        )


def _check_format(database: sqlite3.Connection, path: Path, create: bool) -> None:
    query = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    application, version, tables = database.execute(query).fetchone()
    if not tables and not application and create:
        database.executescript(f"BEGIN IMMEDIATE; {_SCHEMA} COMMIT;")
    elif not tables:
        raise DataError(f"{path}: the library is empty; fill it with limner index")
    elif application != _APPLICATION_ID:
        raise DataError(f"{path}: another program's database; choose another --library")
    elif version > latest(LIBRARY_STEPS):
        raise DataError(f"{path}: format {version} is newer than this Limner reads; upgrade Limner")
