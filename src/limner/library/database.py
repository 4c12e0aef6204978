"""Opens a library's SQLite file."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from limner.environment import data_folder
from limner.errors import DataError, JobError, first_line
from limner.library.moving import follow_library
from limner.library.showing import show_contents
from limner.library.tables import column, set_setting, setting
from limner.store.database import is_damage, open_database, transaction
from limner.store.migrations import LIBRARY_1, LIBRARY_STEPS, latest, migrated_library, run_statements

_APPLICATION_ID = int.from_bytes(b"LMNR")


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
            with migrated_library(database, partial(_prepare, path)) as migrated:
                yield migrated
    except sqlite3.DatabaseError as error:
        if is_damage(error):
            raise DataError(f"{path}: not a library, or a damaged one ({first_line(error)})") from None
        if not isinstance(error, sqlite3.OperationalError):
            raise
        raise JobError(
            f"{path}: {first_line(error)}. Nothing that was saved is lost; put that right, and try again"
        ) from None


def _prepare(path: Path, database: sqlite3.Connection) -> None:
    database.row_factory = sqlite3.Row
    database.execute("PRAGMA foreign_keys = ON")
    if setting(database, "to show"):  # A migration leaves this to today's code.
        with transaction(database):
            if setting(database, "to show"):
                show_contents(database, column(database, "SELECT DISTINCT content FROM files"))
                set_setting(database, "to show", None)
    follow_library(database, path)


def _check_format(database: sqlite3.Connection, path: Path, create: bool) -> None:
    query = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    application, version, tables = database.execute(query).fetchone()
    if not tables and not application and create:
        with transaction(database):
            if not database.execute(query).fetchone()[2]:  # Another process may have come first.
                run_statements(database, LIBRARY_1)
                database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                database.execute("PRAGMA user_version = 1")
    elif not tables:
        raise DataError(f"{path}: the library is empty; fill it with limner index")
    elif application != _APPLICATION_ID:
        raise DataError(f"{path}: another program's database; choose another --library")
    elif version > latest(LIBRARY_STEPS):
        raise DataError(f"{path}: format {version} is newer than this Limner reads; upgrade Limner")
