"""Write `--output FILE` so that a job can resume after a kill or a full disk.

Records are appended to a journal while the job runs. At its end the whole file is written, in the order of
the inputs. The journal, the job's settings and a lock are kept in a hidden folder beside the output.
"""

import errno
import hashlib
import json
import logging
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from limner.errors import JobError, UsageError, first_line
from limner.jobs.inputs import file_key
from limner.jobs.records import Destination, Record
from limner.jobs.writers import JsonlWriter, Writer
from limner.store.files import write_atomically

log = logging.getLogger(__name__)

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
WORKING_FOLDER = "working folder, from the output's"  # a key of the stored settings
_LINE_START = b'{"path": '


@dataclass(frozen=True)
class _JobState:
    """The content of job.json, from which a later run decides whether it may resume.

    Attributes:
        settings: Everything that decides what the job writes.
        digests: Each SHA-256 that the output can have if nobody else changed it. None means no content.
        finished: Whether the job ran to its end.
    """

    settings: dict[str, Any]
    digests: list[str | None]
    finished: bool = False


@dataclass
class OutputFile(Destination):
    """Writes all records to one file. Without a `writer` the file is JSONL, and serves as its own journal."""

    name: Path
    writer: Writer | None
    inputs: Sequence[str]
    settings: dict[str, Any]
    earlier: dict[str, Any]  # Values of some settings that an earlier release stored for the same job.
    overwrite: bool

    def __post_init__(self) -> None:
        self._path = Path(os.path.realpath(self.name))  # A link is kept, and shares its target's lock.
        self._folder = self._path.with_name(f".{self._path.name}.limner")
        journal = self._folder / "journal.jsonl" if self.writer else self._path
        self._journal = Journal(journal, self._folder / "segments.jsonl")
        self._finished: dict[str, list[Record]] = {}
        self._digest_at_start: str | None = None
        self._has_started = False

    @contextmanager
    def open(self) -> Iterator[None]:
        """Lock the output against other jobs, and load the results of an earlier run."""
        if not self.overwrite and not self._folder.exists():
            self._refuse_foreign_file()  # Refuse now, so that no folder is left beside the file.
        with stopping_on_write_failure(self.name):
            self._folder.mkdir(parents=True, exist_ok=True)
            try:
                lock = FileLock(self._folder / "lock").acquire(blocking=False)
            except Timeout:
                raise UsageError(
                    f"{self.name}: another job is writing it; wait for that one, or choose another --output"
                ) from None
        with lock:
            with stopping_on_write_failure(self.name):
                self._digest_at_start = self._digest()
                self._finished = self._read_earlier_results()
            yield

    def needs(self, path: str) -> bool:
        return file_key(path) not in self._finished

    def add(self, records: list[Record]) -> None:
        with stopping_on_write_failure(self.name):
            self._start_journal()
            self._journal.append(records)

    def finish(self) -> None:
        with stopping_on_write_failure(self.name):
            self._start_journal()
            self._write_output()

    def _start_journal(self) -> None:
        """Replace the old journal only once there is a result, so that a broken model destroys nothing."""
        if not self._has_started:
            self._journal.replace(self._finished)
            self._save_state([self._digest_at_start])
            self._has_started = True

    def _read_earlier_results(self) -> dict[str, list[Record]]:
        """Return the results that need not be made again. Files that failed are tried again."""
        state = self._load_state()
        if state is None:
            if not self.overwrite:
                self._refuse_foreign_file()
            return {}
        changes = (
            []
            if state.settings == self.settings | self.earlier
            else _describe_changes(state.settings, self.settings)
        )
        if self.overwrite and (state.finished or changes):
            return {}
        if self.writer and self._digest_at_start not in state.digests:
            if self._digest_at_start is not None and not self.overwrite:
                raise self._changed_by_others()
            return {}  # The output was deleted or is to be overwritten, so the job starts again.
        try:
            journalled = self._journal.read()
        except UsageError:
            if not self.overwrite:
                raise
            return {}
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
        write_atomically(self._path, content)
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
        state = _JobState(self.settings, digests, finished)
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
            "choose another --output, or pass --overwrite to lose the changes"
        )


def _describe_changes(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    def shown(settings: dict[str, Any], name: str) -> str:
        return json.dumps(settings[name], ensure_ascii=False) if name in settings else "the default"

    return [
        f"{name} = {shown(before, name)}, not {shown(now, name)}"
        for name in before | now
        if before.get(name) != now.get(name)
    ]


class RecordLog:
    """A JSONL file that is appended to. A last line that a kill left incomplete is ignored."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self) -> list[Record]:
        lines = self.path.read_bytes().split(b"\n") if self.path.exists() else []
        records = []
        for number, line in enumerate(lines, 1):
            if record := _parse_record(line):
                records.append(record)
            elif number == len(lines) and line.strip() and _is_torn(line):
                text = line.rstrip(b"\0").decode(errors="replace")
                log.warning("%s, line %d: it was cut short, and is done again: %s", self.path, number, text)
            elif line.strip():
                raise UsageError(
                    f"{self.path}, line {number}: not one of Limner's results; "
                    "repair or delete the line, or pass --overwrite to start again"
                )
        return records

    def append(self, records: Iterable[Record]) -> None:
        with self.path.open("ab") as file:
            file.write(JsonlWriter().document(records).encode())

    def replace(self, records: Iterable[Record]) -> None:
        """Rewrite the file. Do this before appending, so that no record follows an incomplete line."""
        write_atomically(self.path, JsonlWriter().document(records).encode())


class Journal:
    """Stores records by their `file_key`, and reads back either all of a file's records or none."""

    def __init__(self, records: Path, counts: Path) -> None:
        self._records = RecordLog(records)
        # A kill may cut a video's segments off between two lines. Only their count can reveal that.
        self._counts = RecordLog(counts)

    def read(self) -> dict[str, list[Record]]:
        results: dict[str, list[Record]] = {}
        for record in self._records.read():
            results.setdefault(file_key(record["path"]), []).append(record)
        last = next(reversed(results.values()), None)
        if last and "start" in last[0]:
            counts = {each["path"]: each["count"] for each in self._counts.read()}
            if len(last) < counts.get(last[0]["path"], math.inf):
                results.popitem()
        return results

    def append(self, records: list[Record]) -> None:
        if counts := _count_segments([records]):
            self._counts.append(counts)
        self._records.append(records)

    def replace(self, results: Mapping[str, list[Record]]) -> None:
        # Keep the old counts, because a kill between these two writes leaves the old records in place.
        counts = [*self._counts.read(), *_count_segments(results.values())]
        self._counts.replace({each["path"]: each for each in counts}.values())
        self._records.replace(record for records in results.values() for record in records)


@contextmanager
def stopping_on_write_failure(path: Path) -> Iterator[None]:
    """Turn an OSError into a JobError that tells the user how to resume."""
    try:
        yield
    except OSError as error:
        remedy = "make room" if error.errno in DISK_FULL else "put that right"
        cause = first_line(error).lower()
        raise JobError(f"{path}: {cause}; {remedy} and run the same command to go on") from None


def _count_segments(results: Iterable[list[Record]]) -> list[Record]:
    return [{"path": each[0]["path"], "count": len(each)} for each in results if "start" in each[0]]


def _parse_record(line: bytes) -> Record | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) and isinstance(record.get("path"), str) else None


def _is_failure(record: Record) -> bool:
    """A failure to which a person has added anything, such as a caption, is that person's result."""
    return record.keys() == {"path", "error"}


def _is_torn(line: bytes) -> bool:
    """Tell whether a line could be the start of a record whose writing was interrupted."""
    written = line.rstrip(b"\0")  # A power cut can leave zeros in place of the data.
    if not written.startswith(_LINE_START):
        return _LINE_START.startswith(written)
    text = written.decode(errors="replace")
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        # A torn line is sound up to its end. One with a mistake further up was typed by a person.
        is_in_last_value = error.msg.startswith("Unterminated") or len(text) - error.pos <= len("\\u0000")
        return is_in_last_value and (not text.rstrip().endswith("}") or error.pos == len(text))
    except (RecursionError, ValueError):
        return False
    return written != line
