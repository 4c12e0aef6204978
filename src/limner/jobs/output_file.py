"""Write `--output FILE` so that a job can resume after a kill or a full disk.

Records are appended to a journal while the job runs. At its end the whole file is written, in the order of
the inputs. The journal, the files' digests, the settings and a lock are in a hidden folder beside it.
"""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from limner.errors import UsageError
from limner.jobs.contents import ContentLog
from limner.jobs.corrections import follow_contents, with_csv_corrections, words_digest
from limner.jobs.inputs import file_key
from limner.jobs.journal import Journal, RecordLog
from limner.jobs.records import Destination, Record
from limner.jobs.replaced import ReplacedWords, whole_text
from limner.jobs.writers import CsvWriter, JsonlWriter, Writer
from limner.store.files import current_stamp, stopping_on_write_failure, write_atomically
from limner.store.user_files import check_rewritable, write_user_file

log = logging.getLogger(__name__)

WORKING_FOLDER = "working folder, from the output's"  # a key of the stored settings
_CONTENTS = "contents.jsonl"


@dataclass(frozen=True)
class _JobState:
    """The content of job.json, from which a later run decides whether it may resume.

    Attributes:
        settings: Everything that decides what the job writes.
        digests: Each SHA-256 that the output can have if nobody else changed it. None means no content.
        finished: Whether the job ran to its end.
        is_rearranged: Whether the journal has since lost or moved records that the output still shows.
    """

    settings: dict[str, Any]
    digests: list[str | None]
    finished: bool = False
    is_rearranged: bool = False


@dataclass
class OutputFile(Destination):
    """Writes all records to one file. Without a `writer` the file is JSONL, and serves as its own journal."""

    name: Path
    writer: Writer | None
    inputs: Sequence[str]
    settings: dict[str, Any]
    earlier: dict[str, Any]  # Values of some settings that an earlier release stored for the same job.
    overwrite: bool
    in_effect: Callable[[dict[str, Any]], dict[str, Any]]  # Gives those stored settings that still count.

    def __post_init__(self) -> None:
        self._path = Path(os.path.realpath(self.name))  # A link is kept, and shares its target's lock.
        self._folder = self._path.with_name(f".{self._path.name}.limner")
        self._journal_path = self._folder / "journal.jsonl" if self.writer else self._path
        records = RecordLog(self._journal_path, write_atomically if self.writer else write_user_file)
        self._journal = Journal(records, self._folder / "segments.jsonl")
        self.replaced: ReplacedWords = ReplacedWords()
        self._replaces_words = False
        self._finished: dict[str, list[Record]] = {}
        self._digest_at_start: str | None = None
        self._has_started = self._is_rearranged = False
        self._stamps: dict[str, int | None] = {}  # of the files as they were before they were captioned

    @contextmanager
    def open(self) -> Iterator[None]:
        """Lock the output against other jobs, and load the results of an earlier run."""
        if not self.overwrite and not self._folder.exists():
            self._refuse_foreign_file()  # Refuse now, so that no folder is left beside the file.
        with stopping_on_write_failure(self.name):
            if self._path.exists():
                check_rewritable(self._path)
            self._folder.mkdir(0o700, parents=True, exist_ok=True)  # The output may be made private later.
            try:
                lock = FileLock(self._folder / "lock").acquire(blocking=False)
            except Timeout:
                raise UsageError(
                    f"{self.name}: another job is writing it; wait for that one, or choose another --output"
                ) from None
        with lock:
            with stopping_on_write_failure(self.name):
                self._digest_at_start = self._digest()
                self._contents = self._open_contents()
                earlier = self._read_earlier_results()
                self._replaces_words = self.overwrite and not earlier and not self._is_all_limners()
                self._finished = follow_contents(earlier, self.inputs, self._contents)
                self._is_rearranged |= self._finished != earlier
            yield

    def needs(self, path: str) -> bool:
        self._stamps[path] = current_stamp(path)
        return file_key(path) not in self._finished

    def add(self, records: list[Record]) -> None:
        with stopping_on_write_failure(self.name):
            self._start_journal()
            path = records[0]["path"]
            self._contents.add(file_key(path), self._stamps.get(path), words_digest(records))
            self._journal.append(records)

    def finish(self) -> None:
        with stopping_on_write_failure(self.name):
            self._start_journal()
            self._write_output()

    def _start_journal(self) -> None:
        """Replace the old journal only once there is a result, so that a broken model destroys nothing."""
        if not self._has_started:
            if self._replaces_words:
                self.replaced.save(self.name, [whole_text(self._path)])
                self.replaced.count = 1
            # Records may have changed places, so the two files are replaced as one. See `_open_contents`.
            upcoming = self._upcoming_contents(
                JsonlWriter().document(chain(*self._finished.values())).encode()
            )
            self._contents.save(upcoming)
            if self._is_rearranged:
                self._save_state([self._digest_at_start])
            self._journal.replace(self._finished)
            upcoming.replace(self._folder / _CONTENTS)
            self._save_state([self._digest_at_start])
            self._has_started = True

    def _open_contents(self) -> ContentLog:
        """If a kill came just after the journal was replaced, its log of contents is now moved into place."""
        for upcoming in list(self._folder.glob("contents-*.jsonl")):
            if self._journal_path.exists() and upcoming == self._upcoming_contents(
                self._journal_path.read_bytes()
            ):
                upcoming.replace(self._folder / _CONTENTS)
            upcoming.unlink(missing_ok=True)
        return ContentLog(self._folder / _CONTENTS, self._path.parent)

    def _upcoming_contents(self, journal: bytes) -> Path:
        return self._folder / f"contents-{hashlib.sha256(journal).hexdigest()[:16]}.jsonl"

    def _read_earlier_results(self) -> dict[str, list[Record]]:
        """Return the results that need not be made again. Files that failed are tried again."""
        state = self._load_state()
        if state is None:
            if not self.overwrite:
                self._refuse_foreign_file()
            return {}
        stored = self.in_effect(state.settings)
        changes = [] if stored == self.settings | self.earlier else _describe_changes(stored, self.settings)
        if self.overwrite and (state.finished or changes):
            return {}
        self._is_rearranged = state.is_rearranged
        was_edited = self.writer and self._digest_at_start not in state.digests
        if was_edited and (self._digest_at_start is None or self.overwrite):
            return {}  # The output was deleted or is to be overwritten, so the job starts again.
        if was_edited and (changes or state.is_rearranged or not isinstance(self.writer, CsvWriter)):
            raise self._changed_by_others()
        try:
            journalled = self._journal.read()
        except UsageError:
            if not self.overwrite:
                raise
            return {}
        if was_edited and isinstance(self.writer, CsvWriter):
            journalled = with_csv_corrections(journalled, self.name, self.writer.columns, state.finished)
        results = {key: records for key, records in journalled.items() if not _is_failure(records[-1])}
        if changes and results:
            if (begun_in := state.settings.get(WORKING_FOLDER)) not in (
                None,
                self.settings.get(WORKING_FOLDER),
            ):
                raise UsageError(
                    f"{self.name}: its paths start from another working folder, "
                    f"{(self._path.parent / begun_in).resolve()}. "
                    "Run the command there, choose another --output, or pass --overwrite"
                )
            raise UsageError(
                f"{self.name}: it was begun with {'; '.join(changes)}. "
                "Repeat those settings, choose another --output, or pass --overwrite"
            )
        return results

    def _is_all_limners(self) -> bool:
        """Whether the output holds nothing that a person may have written."""
        if not self._has_content():
            return True
        state = self._load_state()
        if state is None or (self.writer and self._digest_at_start not in state.digests):
            return False
        try:
            results = self._journal.read()
        except UsageError:
            return False
        entries = self._contents.entries
        return all(
            _is_failure(records[-1]) or words_digest(records) == entries.get(key, {}).get("wrote")
            for key, records in results.items()
        )

    def _write_output(self) -> None:
        results = self._journal.read()
        # Files of earlier runs that this run was not given keep their captions, and come first.
        in_order = {key: results.pop(key) for key in map(file_key, self.inputs) if key in results}
        results |= in_order
        if self.writer is None:
            self._journal.replace(results)
            self._save_state([], finished=True)
            return
        records = (record for records in results.values() for record in records)
        content = self.writer.document(records).encode()
        if self._digest() != self._digest_at_start:
            raise self._changed_by_others()
        digest = hashlib.sha256(content).hexdigest() if content else None
        self._save_state([self._digest_at_start, digest])  # A kill now may leave the old content or the new.
        write_user_file(self._path, content)
        self._save_state([digest], finished=True)

    def _has_content(self) -> bool:
        return self._path.exists() and self._path.stat().st_size > 0

    def _digest(self) -> str | None:
        if not self._has_content():
            return None
        with self._path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def _load_state(self) -> _JobState | None:
        try:
            return _JobState(**json.loads((self._folder / "job.json").read_bytes()))
        except (FileNotFoundError, TypeError, ValueError):
            return None

    def _save_state(self, digests: list[str | None], finished: bool = False) -> None:
        state = _JobState(self.settings, digests, finished, self._is_rearranged and not finished)
        write_atomically(self._folder / "job.json", json.dumps(asdict(state)).encode())

    def _refuse_foreign_file(self) -> None:
        if self._has_content():
            raise UsageError(
                f"{self.name}: it exists and is not the output of a job that can be resumed; "
                "choose another --output, or pass --overwrite"
            )

    def _changed_by_others(self) -> UsageError:
        return UsageError(
            f"{self.name}: it has been changed since Limner wrote it; "
            "choose another --output, or pass --overwrite to start again"
        )


def _describe_changes(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    def shown(settings: dict[str, Any], name: str) -> str:
        return json.dumps(settings[name], ensure_ascii=False) if name in settings else "the default"

    return [
        f"{name} = {shown(before, name)}, not {shown(now, name)}"
        for name in before | now
        if before.get(name) != now.get(name)
    ]


def _is_failure(record: Record) -> bool:
    """A failure to which a person has added anything, such as a caption, is that person's result."""
    return record.keys() == {"path", "error"}
