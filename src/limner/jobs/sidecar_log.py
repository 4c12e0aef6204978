"""What the cache remembers of the sidecars that Limner wrote. A job goes on without it, if it must."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from limner.environment import cache_folder
from limner.jobs.contents import Content, text_digest
from limner.jobs.inputs import file_key
from limner.store.database import is_damage, open_database
from limner.store.migrations import migrate_sidecar_log


class Written(NamedTuple):
    """The content that a sidecar was written about, and a digest of the words that Limner `wrote`."""

    content: Content
    wrote: str


class SidecarLog:
    """Knows what was written for each file, and which sidecars an unfinished job has `overwritten`."""

    def __init__(self, suffix: str, job: list[Any]) -> None:
        """`job` is JSON data that tells the job from all others. It starts with the settings."""
        self._suffix, self._job, self._name = suffix, job, text_digest(job)
        self._path = cache_folder() / "sidecars" / "log.db"
        self._database: sqlite3.Connection | None = None
        self._by_content: set[tuple[str, str]] | None = None
        self.overwritten: set[str] = set()

    @contextmanager
    def open(self) -> Iterator[None]:
        with ExitStack() as stack:
            with self._doing_without():
                self._database = stack.enter_context(closing(open_database(self._path)))
                self._database.execute("PRAGMA synchronous = OFF")  # A cache is not worth the wait.
                migrate_sidecar_log(self._database, cache_folder(), self._job)
            rows = self._run("SELECT path FROM overwritten WHERE job = ?", self._name)
            self.overwritten = {os.fsdecode(path) for (path,) in rows}
            yield

    def written_for(self, path: str, sidecar: Path | None = None) -> Written | None:
        """Given the `sidecar`, it also finds what was written before the folder was moved."""
        query = "SELECT wrote, stamp, size, digest FROM written WHERE place = ? AND name = ?"
        rows = (row for key in self._keys(path, sidecar) for row in self._run(query, *key))
        return next((Written(Content(*content), wrote) for wrote, *content in rows), None)

    def wrote(self, path: str, digest: str, words: str) -> bool:
        """Whether `words` is the digest of what Limner wrote for this path, or for its content elsewhere."""
        if self._by_content is None:
            self._by_content = set(self._run("SELECT digest, wrote FROM written"))
        written = self.written_for(path)
        return (digest, words) in self._by_content or bool(written and written.wrote == words)

    def add(self, path: str, sidecar: Path, content: Content, wrote: str) -> None:
        for key in self._keys(path, sidecar):
            self._run("REPLACE INTO written VALUES (?, ?, ?, ?, ?, ?)", *key, *content, wrote)

    def add_overwritten(self, path: str) -> None:
        self._run("REPLACE INTO overwritten VALUES (?, ?)", self._name, os.fsencode(file_key(path)))

    def forget_overwritten(self) -> None:
        self._run("DELETE FROM overwritten WHERE job = ?", self._name)

    def _keys(self, path: str, sidecar: Path | None) -> list[tuple[str, bytes]]:
        """A sidecar is known by its folder, and by the instant of its writing, which a move keeps."""
        folder, name = os.path.split(file_key(path))
        places = [folder, sidecar.stat().st_mtime_ns] if sidecar else [folder]
        return [(text_digest([each, self._suffix]), os.fsencode(name)) for each in places]

    def _run(self, statement: str, *values: object) -> list[Any]:
        with self._doing_without():
            if self._database:
                return self._database.execute(statement, values).fetchall()
        return []

    @contextmanager
    def _doing_without(self) -> Iterator[None]:
        """The cache may be read-only, full or damaged. After damage, the next job starts a new log."""
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            if self._database:
                self._database.close()
            self._database = None
            if is_damage(error):
                with suppress(OSError):
                    self._path.unlink()
