"""Opens the SQLite files in which libraries and jobs keep what they know."""

import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

_SECONDS_TO_WAIT = 60  # for another process's write
_WITHOUT_LOCKS = "win32-none" if sys.platform == "win32" else "unix-none"


def open_database(path: Path) -> sqlite3.Connection:
    """Open or make a file that several processes may use at once. The caller closes it.

    Threads may share the connection, if they take turns.
    """
    _make_private_file(path)
    return sqlite3.connect(path, timeout=_SECONDS_TO_WAIT, isolation_level=None, check_same_thread=False)


def open_locked_database(path: Path) -> sqlite3.Connection:
    """Open or make a file for many small commits. The caller must keep every other process out of it.

    A commit outlasts a kill, and does not wait for the disk. A power cut may undo those since the last
    `flush`, but never damages the file.
    """
    _make_private_file(path)
    # In exclusive mode the write-ahead log needs no shared memory, which is what network disks lack.
    # Nor does SQLite take locks of its own here, which some of those disks refuse.
    address = f"file:{quote(os.fsencode(path), safe='')}?vfs={_WITHOUT_LOCKS}"
    database = sqlite3.connect(address, isolation_level=None, uri=True)
    try:
        database.executescript(
            """PRAGMA locking_mode = EXCLUSIVE; PRAGMA page_size = 1024; PRAGMA journal_mode = WAL;
            PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 10000"""
        )
        flush(database)  # After a full disk, the log must be emptied before it takes any more room.
    except sqlite3.Error:
        database.close()
        raise
    return database


def flush(database: sqlite3.Connection) -> None:
    """Return once a locked database's commits are on the disk."""
    database.execute("PRAGMA wal_checkpoint(TRUNCATE)")


@contextmanager
def transaction(database: sqlite3.Connection, writes: bool = True) -> Iterator[None]:
    """Make the block's writes all or nothing, or have its reads see one state of the database."""
    database.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
    with database:
        yield


def is_damage(error: Exception) -> bool:
    """Whether the file is no sound database, rather than one that cannot be written just now."""
    return type(error) is sqlite3.DatabaseError


def _make_private_file(path: Path) -> None:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)  # It tells what is in private photos. SQLite gives its journal the same mode.
