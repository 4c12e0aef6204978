"""A job's progress, in an SQLite file. `store/migrations.py` makes its tables."""

import errno
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from limner.errors import DataError, UsageError
from limner.jobs.contents import Content
from limner.jobs.inputs import file_key
from limner.jobs.results import Result, Results
from limner.store.database import flush, is_damage, open_locked_database, transaction
from limner.store.files import stopping_on_write_failure
from limner.store.migrations import JOB_STEPS, latest, migrate_job


class JobState(NamedTuple):
    """What a later run needs to decide whether it may resume.

    Attributes:
        settings: Everything that decides what the job writes.
        digests: Each SHA-256 with which the output holds nothing that the results lack. None is no content.
        finished: Whether the job ran to its end.
        is_rearranged: Whether results have been moved or dropped that the output may still show as they were.
    """

    settings: dict[str, Any]
    digests: list[str | None]
    finished: bool = False
    is_rearranged: bool = False


class Progress:
    """Holds a job's `state`, which is None for a new job, and its `results`."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        row = database.execute("SELECT state FROM job").fetchone()
        self.state = JobState(**json.loads(row[0])) if row else None
        self.results: Results = {}
        query = "SELECT records, wrote, stamp, size, digest FROM results ORDER BY rowid"
        for text, wrote, stamp, size, digest in database.execute(query):
            records, content = json.loads(text), None if digest is None else Content(stamp, size, digest)
            self.results[file_key(records[0]["path"])] = Result(records, content, wrote)

    def add(self, key: str, result: Result) -> None:
        """Store one result, without waiting for the disk."""
        self._insert([result])
        self.results[key] = result

    def save(self, state: JobState, results: Results) -> None:
        """Replace the state and all the results as one, and return once they are on the disk."""
        with transaction(self._database):
            self._database.execute("REPLACE INTO job VALUES (1, ?)", [json.dumps(state._asdict())])
            if results != self.results:
                self._database.execute("DELETE FROM results")
                self._insert(results.values())
        flush(self._database)
        self.state, self.results = state, dict(results)

    def _insert(self, results: Iterable[Result]) -> None:
        rows = ((json.dumps(each.records), *(each.content or [None] * 3), each.wrote) for each in results)
        self._database.executemany("INSERT INTO results VALUES (?, ?, ?, ?, ?)", rows)


def progress_folder(output: Path) -> Path:
    return output.with_name(f".{output.name}.limner")


@contextmanager
def open_progress(output: Path, name: Path, overwrite: bool) -> Iterator[Progress]:
    """Lock an output, which the user calls `name`, against other jobs, and load its progress."""
    folder = progress_folder(output)
    with stopping_on_failure(name):
        folder.mkdir(0o700, parents=True, exist_ok=True)  # The output may be made private later.
        try:
            lock = FileLock(folder / "lock").acquire(blocking=False)
        except Timeout:
            raise UsageError(
                f"{name}: another job is writing it; wait for that one, or choose another --output"
            ) from None
    with lock, ExitStack() as stack:

        def load() -> Progress:
            with stopping_on_failure(name):
                database = stack.enter_context(closing(open_locked_database(folder / "progress.db")))
                if (version := database.execute("PRAGMA user_version").fetchone()[0]) > latest(JOB_STEPS):
                    raise UsageError(
                        f"{name}: its job's format {version} is newer than this Limner reads; upgrade Limner"
                    )
                migrate_job(database, folder, output)
                return Progress(database)

        try:
            progress = load()
        except DataError:
            if not overwrite:
                raise
            stack.close()
            with stopping_on_failure(name):
                for damaged in set(folder.iterdir()) - {folder / "lock"}:
                    damaged.unlink()
            progress = load()
        yield progress


@contextmanager
def stopping_on_failure(name: Path) -> Iterator[None]:
    """Like `stopping_on_write_failure`, for SQLite's failures too."""
    with stopping_on_write_failure(name):
        try:
            yield
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_FULL:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from None
            raise OSError(errno.EIO, str(error)) from None
        except sqlite3.DatabaseError as error:
            if not is_damage(error):
                raise
            raise DataError(
                f"{name}: its job's progress is damaged; choose another --output, or pass --overwrite"
            ) from None
