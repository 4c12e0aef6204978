"""Brings a library up to date with a scan: it tells each file by its content, and captions new contents."""

import json
import logging
import os
import sqlite3
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from limner.encoder.images import unit_length
from limner.environment import usable_cores
from limner.errors import MediaError, first_line
from limner.jobs.contents import is_gone
from limner.jobs.records import Record
from limner.library.database import COPY_CORRECTIONS, WHOLE, drop_moments, update_words
from limner.library.scan import Changes, Found
from limner.library.search import stored_vector
from limner.library.vectors import pack
from limner.media.prefetch import map_ahead
from limner.media.reader import media_digest
from limner.metadata.facts import read_facts
from limner.progress import track
from limner.store.database import transaction
from limner.store.files import current_stamp
from limner.text import printable

log = logging.getLogger(__name__)

_SAME_PICTURE = 0.97  # A file whose tags were edited, or that was saved again, keeps this cosine with itself.


@dataclass(frozen=True)
class IndexSummary:
    """What became of the files that a library was given.

    Attributes:
        indexed: The number of files that were embedded and captioned.
        recognised: The number that were moved, copied or touched, and whose content the library knew.
        unchanged: The number that needed no look.
        removed: The number of paths that are gone.
        failed: The error of each file or folder that could not be read.
    """

    indexed: int
    recognised: int
    unchanged: int
    removed: int
    failed: tuple[MediaError, ...]

    def __str__(self) -> str:
        counts = {**vars(self), "failed": len(self.failed)}
        return ", ".join(f"{count:,} {name}" for name, count in counts.items())


class _Examined(NamedTuple):
    found: Found
    digest: str
    taken: str | None
    description: str | None


@dataclass
class Indexer:
    """One run over a library. `caption` yields each given path's records, with their vectors."""

    database: sqlite3.Connection
    encoder: str
    reads: bool
    batch_size: int
    caption: Callable[[list[str]], Generator[Iterable[Record], None, None]]
    failed: list[MediaError] = field(default_factory=list)

    def run(self, changes: Changes, chunk_size: int) -> IndexSummary:
        """Files are taken `chunk_size` at a time, so that the first can soon be searched."""
        for error in changes.failed:
            self._fail(error)
        indexed = recognised = 0
        progress = track(self._index(changes.changed, chunk_size), "Indexing", len(changes.changed))
        for was_embedded in progress:
            indexed += was_embedded is True
            recognised += was_embedded is False
        with transaction(self.database):
            for path in changes.gone:
                self._forget_path(path)
        return IndexSummary(indexed, recognised, changes.unchanged, len(changes.gone), tuple(self.failed))

    def _index(self, files: Sequence[Found], chunk_size: int) -> Iterator[bool | None]:
        """Yield for each file whether it had to be embedded, or None if it failed."""
        for start in range(0, len(files), chunk_size):
            examined = list(
                map_ahead(_examine, files[start : start + chunk_size], threads=usable_cores(), ahead=8)
            )
            pending: dict[int, list[Found]] = {}
            outcomes: list[bool | None] = []
            with transaction(self.database):
                for found, each in zip(files[start:], examined, strict=False):
                    if isinstance(each, MediaError):
                        self._forget_path(os.fsencode(found.path))  # Its caption may be another picture's.
                        self._fail(each)
                        outcomes.append(None)
                    elif content := self._link(each):
                        pending.setdefault(content, []).append(found)
                    else:
                        outcomes.append(False)
            yield from outcomes
            yield from self._embed(pending) if pending else ()

    def _link(self, file: _Examined) -> int | None:
        """Tie a path to its content. Return the content if it has yet to be embedded."""
        run, path = self.database.execute, os.fsencode(file.found.path)
        [before] = run("SELECT content FROM files WHERE path = ?", [path]).fetchone() or [None]
        run("INSERT OR IGNORE INTO contents (digest, replaces) VALUES (?, ?)", [file.digest, before])
        content, encoder, was_read, kind = run(
            "SELECT id, encoder, was_read, kind FROM contents WHERE digest = ?", [file.digest]
        ).fetchone()
        run("UPDATE contents SET taken = ifnull(?, taken) WHERE id = ?", [file.taken, content])
        is_done = encoder == self.encoder and (was_read or kind == "video" or not self.reads)
        for other, device in run("SELECT path, device FROM files WHERE content = ?", [content]).fetchall():
            if other != path and is_gone(os.fsdecode(other), device):
                self._forget_path(other)
        # A file gets its stamp only with its caption, so that a run which is killed looks at it again.
        run(
            """INSERT INTO files VALUES (NULL, ?, ?, ?, ?, ?, ?)
            ON CONFLICT (path) DO UPDATE SET content = excluded.content, stamp = excluded.stamp,
                sidecars = excluded.sidecars, device = excluded.device, description = excluded.description""",
            [
                path,
                content,
                file.found.stamp * is_done,
                file.found.sidecars,
                str(file.found.device),
                file.description,
            ],
        )
        for each in {content, before or content}:
            update_words(self.database, each)
        return None if is_done else content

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

        vectors = [np.asarray(each["vector"], np.float32) for each in records]
        moments = list(zip(records, vectors, strict=True))
        if "start" in records[0]:  # The whole has its shots' mean, and the caption of the nearest to that.
            mean = unit_length(
                np.average(vectors, 0, [each["end"] - each["start"] + 1e-3 for each in records])
            )
            typical = records[int(np.argmax(np.stack(vectors) @ mean))]
            moments.insert(0, (typical | {"start": WHOLE, "end": WHOLE}, mean))
        self._carry_corrections(content, moments[0][1], files[0].path)
        drop_moments(self.database, "content = ?", [content])
        for record, vector in moments:
            cells = [record.get("start", WHOLE), record.get("end", WHOLE), record["caption"]]
            cells += [json.dumps(record.get("keywords", [])), record.get("support"), record.get("form")]
            moment = run(
                "INSERT INTO moments VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", [content, *cells]
            ).lastrowid
            run("INSERT INTO embeddings VALUES (?, ?)", [moment, pack(vector)])
        run(
            """UPDATE contents SET kind = ?, text = ifnull(?, text), was_read = max(was_read, ?),
            encoder = ?, model = ?, error = NULL, replaces = NULL WHERE id = ?""",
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
        update_words(self.database, content)
        return [each is files[0] for each in files]

    def _carry_corrections(self, content: int, vector: np.ndarray, path: str) -> None:
        """An edited file keeps its corrections if it looks the same. The old content keeps them anyway."""
        run = self.database.execute
        [old] = run("SELECT replaces FROM contents WHERE id = ?", [content]).fetchone()
        corrections = run("SELECT caption FROM corrections WHERE content = ?", [old]).fetchall()
        if not corrections:
            return
        moment = run(f"SELECT id FROM moments WHERE content = ? AND start = {WHOLE}", [old]).fetchone()
        if moment and stored_vector(self.database, moment[0]) @ vector >= _SAME_PICTURE:
            run(COPY_CORRECTIONS, [content, old])
        else:
            log.warning(
                "%s: it has changed, so its correction stays with the earlier picture: %s",
                path,
                corrections[0][0],
            )

    def _forget_path(self, path: bytes) -> None:
        """The content stays, so that the file keeps its caption and its corrections if it turns up again."""
        run = self.database.execute
        for (content,) in run("SELECT content FROM files WHERE path = ?", [path]).fetchall():
            run("DELETE FROM files WHERE path = ?", [path])
            update_words(self.database, content)

    def _fail(self, error: MediaError) -> None:
        self.failed.append(error)
        log.error("%s", error)


def _examine(found: Found) -> _Examined | MediaError:
    try:
        digest = media_digest(Path(found.path))
        facts = read_facts(Path(found.path), with_text_sidecars=True)
    except MediaError as error:
        return error
    except OSError as error:
        return MediaError(f"cannot be read: {first_line(error).lower()}", found.path)
    return _Examined(
        found, digest, facts.taken, "\n".join(dict.fromkeys(facts.by_people + facts.corrections)) or None
    )
