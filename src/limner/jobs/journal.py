"""Results on disk as they come, in a form that a kill or a full disk cannot spoil."""

import errno
import json
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from limner.errors import JobError, UsageError, first_line
from limner.jobs.inputs import file_key
from limner.jobs.records import Record
from limner.jobs.tables import as_jsonl
from limner.store.files import write_atomically

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_LINE_START = b'{"path": '


class RecordLog:
    """A JSONL file that grows at its end. Its last line may be torn."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self) -> list[Record]:
        lines = self.path.read_bytes().split(b"\n") if self.path.exists() else []
        records = []
        for number, line in enumerate(lines, 1):
            if record := _parse(line):
                records.append(record)
            elif line.strip() and not (number == len(lines) and _is_torn(line)):
                raise UsageError(
                    f"{self.path}, line {number}: not one of Limner's results; "
                    "repair or delete the line, or pass --overwrite to start again"
                )
        return records

    def append(self, records: Iterable[Record]) -> None:
        with self.path.open("ab") as file:
            file.write(_encode(records))

    def replace(self, records: Iterable[Record]) -> None:
        """Also the way to be rid of a torn line before appending."""
        write_atomically(self.path, _encode(records))


class Journal:
    """Each file's records, under its `file_key`: all of them or none."""

    def __init__(self, records: Path, counts: Path) -> None:
        self._records = RecordLog(records)
        # A video's segments may be cut off at a line's end, which only their number shows.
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
        # The old counts stay, since they may be what shows the old records to be incomplete.
        counts = [*self._counts.read(), *_count_segments(results.values())]
        self._counts.replace({each["path"]: each for each in counts}.values())
        self._records.replace(record for records in results.values() for record in records)


@contextmanager
def stopping_on_write_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = "make room" if error.errno in DISK_FULL else "put that right"
        raise JobError(
            f"{path}: {first_line(error).lower()}; {remedy} and run the same command to go on"
        ) from None


def _count_segments(results: Iterable[list[Record]]) -> list[Record]:
    return [
        {"path": records[0]["path"], "count": len(records)} for records in results if "start" in records[0]
    ]


def _encode(records: Iterable[Record]) -> bytes:
    return "".join(as_jsonl(records)).encode()


def _parse(line: bytes) -> Record | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) and isinstance(record.get("path"), str) else None


def _is_torn(line: bytes) -> bool:
    written = line.rstrip(b"\0")  # a power cut can leave zeros where the data was to go
    return written.startswith(_LINE_START) or _LINE_START.startswith(written)
