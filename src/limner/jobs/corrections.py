"""Reads back what a person has changed in a JSONL or CSV output."""

import json
import logging
import math
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from limner.datasets.files import read_text
from limner.datasets.tables import Columns, csv_records
from limner.errors import DataError, UsageError
from limner.jobs.inputs import file_key
from limner.jobs.records import Record
from limner.jobs.results import WORDS, Result, Results
from limner.jobs.writers import as_cell_text

log = logging.getLogger(__name__)

_LINE_START = b'{"path": '


def with_jsonl_corrections(results: Results, path: Path) -> Results:
    """Return the results that the file now has, with its words. A deleted line is done again."""
    lines = defaultdict(list)
    for record in read_records(path):
        lines[file_key(record["path"])].append(record)
    # A kill may cut the last video's segments off between two lines. Only their count can reveal that.
    last = next(reversed(lines), "")
    count = len(results[last].records) if last in results else math.inf
    if last and "start" in lines[last][0] and len(lines[last]) < count:
        del lines[last]
    return {key: results.get(key, Result([]))._replace(records=records) for key, records in lines.items()}


def read_records(path: Path) -> Iterator[Record]:
    """Yield the records of a JSONL output. A last line that a kill left incomplete is passed over."""
    lines = path.read_bytes().split(b"\n") if path.exists() else []
    for number, line in enumerate(lines, 1):
        if record := _parse_record(line):
            yield record
        elif number == len(lines) and line.strip() and _is_torn(line):
            text = line.rstrip(b"\0").decode(errors="replace")
            log.warning("%s, line %d: it was cut short, and is done again: %s", path, number, text)
        elif line.strip():
            raise UsageError(
                f"{path}, line {number}: not one of Limner's results; "
                "repair or delete the line, or pass --overwrite to start again"
            )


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


def with_csv_corrections(
    results: Results, path: Path, columns: Sequence[str], has_every_row: bool
) -> Results:
    """Return the results with the words that the table now has. A deleted row is done again.

    Raises UsageError for an edit that the next table would lose.
    """

    def refusal(cause: str) -> UsageError:
        return UsageError(f"{cause}; undo that, choose another --output, or pass --overwrite to start again")

    try:
        rows = csv_records(read_text(path), path, Columns())
    except DataError as error:
        raise refusal(str(error)) from None
    keys = {file_key(as_cell_text(each.records[0]["path"]).strip()): key for key, each in results.items()}
    keys = {unicodedata.normalize("NFC", name): key for name, key in keys.items()} | keys
    cells_of = defaultdict(list)
    for place, cells in rows:
        if added := [name for name, cell in cells.items() if cell and name not in columns]:
            raise refusal(f"{path}: it has a new column, {added[0]}")
        name = file_key(as_cell_text(cells.get("path", "")))
        if (key := keys.get(name) or keys.get(unicodedata.normalize("NFC", name))) is None:
            raise refusal(f"{path}, {place}: the job has no such file")
        cells_of[key].append(cells)

    corrected = {} if has_every_row else dict(results)
    for key in [key for key in results if key in cells_of]:
        records = results[key].records
        if len(cells_of[key]) != len(records):
            raise refusal(f"{path}: it has gained or lost a row for {records[0]['path']}")
        try:
            ordered = sorted(cells_of[key], key=lambda cells: _seconds(cells.get("start") or "0"))
            corrected[key] = results[key]._replace(records=list(map(_corrected, records, ordered)))
        except ValueError:
            raise refusal(f"{path}: a time of {records[0]['path']} is no number") from None
    return corrected


def _corrected(record: Record, cells: dict[str, str]) -> Record:
    had = record | {"keywords": ", ".join(record.get("keywords", ()))}
    changes: Record = {
        name: cells[name]
        for name in WORDS
        if name in cells and cells[name] != as_cell_text(had.get(name, "")).strip()
    }
    if "keywords" in changes:
        changes["keywords"] = [each.strip() for each in changes["keywords"].split(",") if each.strip()]
    changes |= {name: _seconds(cells[name]) for name in ("start", "end") if cells.get(name)}
    # The model's measures, and its reasons for writing nothing, are not about a person's words.
    dropped = ("confidence", "support", "error", "skipped") if "caption" in changes else ()
    return {name: value for name, value in record.items() if name not in dropped} | changes


def _seconds(cell: str) -> float:
    return float(cell.replace(",", "."))  # A spreadsheet may have saved a decimal comma.
