"""Files of JSON lines that a job appends to, and that survive a kill or a full disk."""

import json
import logging
import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from limner.errors import UsageError
from limner.jobs.inputs import file_key
from limner.jobs.records import Record
from limner.jobs.writers import JsonlWriter
from limner.store.files import write_atomically

log = logging.getLogger(__name__)

_LINE_START = b'{"path": '


class RecordLog:
    """A JSONL file that is appended to. A last line that a kill left incomplete is ignored."""

    def __init__(self, path: Path, write: Callable[[Path, bytes], None] = write_atomically) -> None:
        self.path, self._write = path, write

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
        self._write(self.path, JsonlWriter().document(records).encode())


class Journal:
    """Stores records by their `file_key`, and reads back either all of a file's records or none."""

    def __init__(self, records: RecordLog, counts: Path) -> None:
        self._records = records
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


def _count_segments(results: Iterable[list[Record]]) -> list[Record]:
    return [{"path": each[0]["path"], "count": len(each)} for each in results if "start" in each[0]]


def _parse_record(line: bytes) -> Record | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) and isinstance(record.get("path"), str) else None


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
