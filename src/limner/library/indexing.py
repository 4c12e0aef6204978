"""Brings a library up to date with a scan: it tells each file by its content, and captions new contents."""

import json
import logging
import os
import sqlite3
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from limner.encoder.images import unit_length
from limner.environment import usable_cores
from limner.errors import MediaError, first_line, install_hint
from limner.jobs.contents import is_gone
from limner.jobs.records import Record
from limner.library.forgetting import forget_paths, note_change
from limner.library.known import Known, Reader, reading
from limner.library.scan import Changes, Found
from limner.library.showing import show_contents, show_paths
from limner.library.tables import WHOLE, column, drop_moments, set_setting
from limner.library.vectors import pack
from limner.media.prefetch import map_ahead
from limner.media.reader import media_digest
from limner.progress import track
from limner.store.database import transaction
from limner.store.files import current_stamp
from limner.text import printable

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class IndexSummary:
    """What became of the files that a library was given.

    Attributes:
        indexed: The number of files that were embedded and captioned.
        recognised: The number that were moved, copied or touched, and whose content the library knew.
        unchanged: The number that needed no look.
        removed: The number of paths that are gone.
        failed: The error of each file or folder that could not be read.
        subtitled: The number of videos whose subtitles were read.
        transcribed: The number of videos that were listened to.
    """

    indexed: int
    recognised: int
    unchanged: int
    removed: int
    failed: tuple[MediaError, ...]
    subtitled: int = 0
    transcribed: int = 0

    def __str__(self) -> str:
        counts = {**vars(self), "failed": len(self.failed)}
        shown = {name: n for name, n in counts.items() if n or name not in ("subtitled", "transcribed")}
        return ", ".join(f"{count:,} {name}" for name, count in shown.items())


class _Examined(NamedTuple):
    found: Found
    digest: str
    known: Known


@dataclass
class Indexer:
    """One run over a library. `caption` yields each given path's records, with their vectors."""

    database: sqlite3.Connection
    encoder: str
    reads: bool
    batch_size: int
    caption: Callable[[list[str]], Generator[Iterable[Record], None, None]]
    failed: list[MediaError] = field(default_factory=list)
    _unplaced: int = 0

    def run(self, changes: Changes, chunk_size: int) -> IndexSummary:
        """Files are taken `chunk_size` at a time, so that the first can soon be searched."""
        for error in changes.failed:
            self._fail(error)
        for root, count in changes.missing.items():
            remedy = "if they are gone for good, run limner index --forget on it"
            log.warning(
                "%s: %s files cannot be reached, and stay in the library; %s", root, f"{count:,}", remedy
            )
        with reading() as reader:
            files = self._index(sorted(changes.changed), chunk_size, reader)
            outcomes = list(track(files, "Indexing", len(changes.changed)))
        with transaction(self.database):
            forget_paths(self.database, changes.gone)
        if self._unplaced:
            log.warning(
                "%s files have a position; to name their places: %s",
                f"{self._unplaced:,}",
                install_hint("places"),
            )
        counts = outcomes.count(True), outcomes.count(False), changes.unchanged, len(changes.gone)
        return IndexSummary(*counts, tuple(self.failed))

    def _index(self, files: Sequence[Found], chunk_size: int, reader: Reader) -> Iterator[bool | None]:
        """Yield for each file whether it had to be embedded, or None if it failed."""
        for start in range(0, len(files), chunk_size):
            chunk = files[start : start + chunk_size]
            examine = partial(_examine, reader, {each.path: self._known_digest(each) for each in chunk})
            examined = list(map_ahead(examine, chunk, threads=usable_cores(), ahead=8))
            pending: dict[int, list[Found]] = {}
            outcomes: list[bool | None] = []
            with transaction(self.database):
                for found, each in zip(chunk, examined, strict=True):
                    if isinstance(each, MediaError):
                        # Its caption may be another picture's.
                        forget_paths(self.database, [os.fsencode(found.path)])
                        self._fail(each)
                        outcomes.append(None)
                    elif content := self._link(each):
                        pending.setdefault(content, []).append(found)
                    else:
                        outcomes.append(False)
                note_change(self.database)
            yield from outcomes
            yield from self._embed(pending) if pending else ()

    def _known_digest(self, found: Found) -> str | None:
        """A file is not read through again because a sidecar has changed."""
        query = "SELECT digest FROM files JOIN contents ON contents.id = content WHERE path = ? AND stamp = ?"
        return next(iter(column(self.database, query, [os.fsencode(found.path), found.stamp])), None)

    def _link(self, file: _Examined) -> int | None:
        """Tie a path to its content. Return the content if it has yet to be embedded."""
        run, found, path = self.database.execute, file.found, os.fsencode(file.found.path)
        before = run("SELECT * FROM files WHERE path = ?", [path]).fetchone()
        run(
            "INSERT OR IGNORE INTO contents (digest, replaces) VALUES (?, ?)",
            [file.digest, before and before["content"]],
        )
        content = run("SELECT * FROM contents WHERE digest = ?", [file.digest]).fetchone()
        run("UPDATE contents SET shutter = ? WHERE id = ?", [file.known.shutter, content["id"]])
        is_read = content["was_read"] or content["kind"] == "video" or not self.reads
        is_done = content["encoder"] == self.encoder and is_read

        others = run("SELECT * FROM files WHERE content = ? AND path != ?", [content["id"], path]).fetchall()
        gone = [each for each in others if is_gone(os.fsdecode(each["path"]), each["device"])]
        before = before or next(iter(gone), None)  # A file that was moved keeps its number.
        known = file.known.after(Known.load(before["facts"])) if before else file.known
        # A file gets its stamp only with its caption, so that a run which is killed looks at it again.
        cells = [path, content["id"], found.stamp * is_done, found.sidecars, str(found.device), known.dump()]
        run(
            """INSERT INTO files (path, content, stamp, sidecars, device, facts, id)
            VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (id) DO UPDATE
            SET (path, content, stamp, sidecars, device, facts) = (?1, ?2, ?3, ?4, ?5, ?6)""",
            [*cells, before and before["id"]],
        )
        if before:
            run("DELETE FROM shown WHERE file = ? AND content != ?", [before["id"], content["id"]])
        forget_paths(self.database, [each["path"] for each in gone])
        show_paths(self.database, [path])
        if known.is_unplaced:
            self._unplaced += 1
            set_setting(self.database, "unplaced", "some")
        return None if is_done else content["id"]

    def _embed(self, pending: dict[int, list[Found]]) -> Iterator[bool | None]:
        with closing(self.caption([files[0].path for files in pending.values()])) as results:
            batch: list[tuple[int, list[Record]]] = []
            for count, (content, records) in enumerate(zip(pending, results, strict=True), 1):
                batch.append((content, list(records)))
                # A video is a batch by itself, since it may have taken minutes.
                if count % self.batch_size == 0 or count == len(pending) or len(batch[-1][1]) > 1:
                    with transaction(self.database):
                        outcomes = [
                            each for done, made in batch for each in self._store(done, made, pending[done])
                        ]
                    batch.clear()
                    yield from outcomes

    def _store(self, content: int, records: list[Record], files: list[Found]) -> list[bool | None]:
        run = self.database.execute
        error = records[-1].get("error")
        if not error and current_stamp(files[0].path) != files[0].stamp:
            error = "it changed while it was read; index it again"
        if error:
            run("UPDATE contents SET error = ? WHERE id = ?", [printable(error), content])
            for file in files:
                self._fail(MediaError(error, file.path))
            return [None] * len(files)

        drop_moments(self.database, "content = ?", [content])
        moments = _moments(records)
        for record, vector in moments:
            cells = [record.get("start", WHOLE), record.get("end", WHOLE), record["caption"]]
            cells += [json.dumps(record.get("keywords", [])), *map(record.get, ("support", "usable", "form"))]
            columns = 'content, start, "end", caption, keywords, support, usable, form'
            moment = run(
                f"INSERT INTO moments ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)", [content, *cells]
            ).lastrowid
            run("INSERT INTO embeddings VALUES (?, ?)", [moment, pack(vector)])
        run("UPDATE attachments SET vector = ? WHERE content = ?", [pack(moments[0][1]), content])
        run(
            """UPDATE contents SET kind = ?, text = ifnull(?, text), was_read = max(was_read, ?),
            encoder = ?, model = ?, error = NULL WHERE id = ?""",
            [
                records[0]["kind"],
                records[0].get("text"),
                self.reads,
                self.encoder,
                printable(records[0]["model"]),
                content,
            ],
        )
        for file in files:
            run(
                "UPDATE files SET stamp = ? WHERE path = ? AND content = ?",
                [file.stamp, os.fsencode(file.path), content],
            )
        show_contents(self.database, [content])
        note_change(self.database)
        return [each is files[0] for each in files]

    def _fail(self, error: MediaError) -> None:
        self.failed.append(error)
        log.error("%s", error)


def _moments(records: list[Record]) -> list[tuple[Record, np.ndarray]]:
    """Return each moment's record and vector, the whole first. A video's has the mean of its shots."""
    shots = [(each, np.asarray(each["vector"], np.float32)) for each in records if "start" in each]
    if not shots:
        return [(records[0], np.asarray(records[0]["vector"], np.float32))]
    lengths = [each["end"] - each["start"] + 1e-3 for each, _ in shots]
    mean = unit_length(np.average([vector for _, vector in shots], 0, lengths))
    return [(records[-1] | {"start": WHOLE, "end": WHOLE}, mean), *shots]


def _examine(reader: Reader, digests: dict[str, str | None], found: Found) -> _Examined | MediaError:
    try:
        digest = digests[found.path] or media_digest(Path(found.path))
        return _Examined(found, digest, reader.read(found.path, digest))
    except MediaError as error:
        return error
    except OSError as error:
        return MediaError(f"cannot be read: {first_line(error).lower()}", found.path)
