"""Remembers which content each captioned path had, so that a changed, swapped or renamed file is noticed."""

import hashlib
import json
import os
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from limner.errors import MediaError, UsageError
from limner.jobs.inputs import file_key, relative_path
from limner.jobs.journal import RecordLog
from limner.jobs.records import Record
from limner.media.reader import media_digest
from limner.store.files import stamp_of


def text_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


class ContentLog:
    """Has, for each path, its `stamp`, the `digest` of its content, and that of what Limner `wrote`."""

    def __init__(self, path: Path, folder: Path) -> None:
        """Paths are stored as ways from `folder`, so that it can be moved with the files."""
        self._log, self._folder = RecordLog(path), str(folder)
        self.entries: dict[str, Record] = {}
        self._looked: dict[str, Record] = {}
        self._is_tidy = False
        with suppress(UsageError):  # Without the log, files are merely taken to be unchanged.
            self.entries = {file_key(os.path.join(folder, each["path"])): each for each in self._log.read()}  # noqa: PTH118

    def look(self, path: str, sizes: Container[int] | None = None) -> Record | None:
        """Return the file's stamp, size and digest, unless it cannot be read or has none of the `sizes`."""
        try:
            status = os.stat(path)  # noqa: PTH116
            found = {"stamp": stamp_of(status), "size": status.st_size}
            for known in (self._looked.get(path), self.entries.get(path)):
                if known and known["stamp"] == found["stamp"]:
                    return found | {"digest": known["digest"]}
            if sizes is None or status.st_size in sizes:
                self._looked[path] = found | {"digest": media_digest(Path(path))}
                return self._looked[path]
        except (MediaError, OSError, ValueError):
            pass
        return None

    def has_changed(self, path: str) -> bool:
        now = self.look(path) if path in self.entries else None
        return now is not None and now["digest"] != self.entries[path]["digest"]

    def add(self, path: str, stamp_before: int | None, wrote: str) -> None:
        """Record a file that was just captioned. If it changed meanwhile, it will count as changed."""
        if now := self.look(path):
            entry = (
                now | {"wrote": wrote} | ({} if now["stamp"] == stamp_before else {"stamp": 0, "digest": ""})
            )
            self.entries[path] = entry
            if self._is_tidy:
                self._log.append([self._as_stored(path)])
            else:
                self.save()

    def save(self, elsewhere: Path | None = None) -> None:
        """Write every entry. A caller that gives another path moves that file into place itself."""
        (RecordLog(elsewhere) if elsewhere else self._log).replace(map(self._as_stored, self.entries))
        self._is_tidy = True

    def _as_stored(self, path: str) -> Record:
        return {"path": "", **self.entries[path]} | {"path": relative_path(path, self._folder)}
