"""CSV, TSV, JSONL and JSON lists: a record for each caption or item, under the usual column names."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from limner.datasets.dataset import Row
from limner.datasets.files import as_caption, as_id, numbered_lines, parse_json
from limner.errors import DataError

# In order of preference, and as `_column_key` spells them.
_MEDIA_COLUMNS = (
    "filename",
    "path",
    "filepath",
    "image",
    "imagename",
    "imagepath",
    "video",
    "videopath",
    "file",
)
_ID_COLUMNS = ("imageid", "videoid", "id")
_CAPTION_COLUMNS = ("caption", "captions", "text", "comment", "description")
_HEADER_WITHIN_ROWS = 20
_EXPECTED = (
    "a column for the file (image, video, path, file_name, id) and one for the caption (caption, text)"
)


@dataclass(frozen=True)
class Record:
    place: str  # "line 12" or "entry 3"
    cells: dict[str, Any]


def csv_records(text: str, path: Path) -> list[Record]:
    """The rows below the header. The header is found by its names, and gives the delimiter."""
    lines = text.split("\n", _HEADER_WITHIN_ROWS)
    for skipped, line in enumerate(lines[:_HEADER_WITHIN_ROWS]):
        for delimiter in ",\t;|":
            header = [_column_key(cell) for cell in line[:10_000].split(delimiter)]
            if set(header) & set(_CAPTION_COLUMNS) and set(header) & {*_MEDIA_COLUMNS, *_ID_COLUMNS}:
                return list(_rows_below("\n".join(lines[skipped:]), delimiter, skipped, path))
    raise DataError(f"{path}: not a known annotation format; a table needs a header with {_EXPECTED}")


def jsonl_records(text: str, path: Path) -> list[Record]:
    return [
        _record(f"line {number}", parse_json(line, path, number), path)
        for number, line in numbered_lines(text)
    ]


def list_records(entries: list[Any], path: Path) -> list[Record]:
    return [_record(f"entry {number}", entry, path) for number, entry in enumerate(entries, 1)]


def object_records(document: dict[str, Any], path: Path) -> list[Record]:
    """One JSON object is a JSONL file of a single line, or else captions by id."""
    only = _record("line 1", document, path)
    if only.cells.keys() & {*_MEDIA_COLUMNS, *_ID_COLUMNS, *_CAPTION_COLUMNS}:
        return [only]
    return [Record(f"entry {key}", {"id": key, "caption": value}) for key, value in document.items()]


def read_table(records: Iterable[Record], path: Path) -> Iterator[Row]:
    for record in records:
        try:
            yield from _rows(record.cells)
        except TypeError as error:
            raise DataError(f"{path}, {record.place}: {error}") from None


def _rows(cells: dict[str, Any]) -> Iterator[Row]:
    media, number = _first_filled(cells, _MEDIA_COLUMNS), _first_filled(cells, _ID_COLUMNS)
    if media is None and number is None:
        raise TypeError(f"no file name or id; a record needs {_EXPECTED}")
    name = as_id(number if media is None else media)
    # Beside a file name, a bare `id` column may well number the captions rather than the files.
    item_id = _first_filled(cells, _ID_COLUMNS[:2])
    row = Row(name if item_id is None else as_id(item_id), name, None, cells.get("split"))
    column = next((column for column in _CAPTION_COLUMNS if column in cells), None)
    if cells.get("error") and not cells.get(column or ""):  # Limner's own record of a file that failed
        yield row
        return
    if column is None:
        raise TypeError(f"no caption; a record needs {_EXPECTED}")
    captions = cells[column] if isinstance(cells[column], list) else [cells[column]]
    for caption in captions or [""]:
        yield Row(row.id, name, as_caption(caption), row.split)


def _first_filled(cells: dict[str, Any], columns: Iterable[str]) -> Any:
    for column in columns:
        if column in cells and cells[column] not in (None, ""):
            return cells[column]
    return None


def _record(place: str, entry: Any, path: Path) -> Record:
    if not isinstance(entry, dict):
        raise DataError(f"{path}, {place}: expected an object with {_EXPECTED}")
    return Record(place, {_column_key(key): value for key, value in entry.items()})


def _rows_below(text: str, delimiter: str, skipped: int, path: Path) -> Iterator[Record]:
    lines = io.StringIO(text).readlines()
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    header = [_column_key(cell) for cell in next(reader)]
    for column in {*_MEDIA_COLUMNS, *_ID_COLUMNS, *_CAPTION_COLUMNS} & set(header):
        if header.count(column) > 1:
            raise DataError(
                f"{path}, line {skipped + 1}: two columns are named {column}; rename or remove one"
            )
    while True:
        start = reader.line_num
        place = f"line {skipped + start + 1}"
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            raise DataError(f"{path}, {place}: {error}; is a quotation mark left open?") from None
        if reader.line_num > start + 1:
            _check_quotes(lines[start : reader.line_num], delimiter, f"{path}, {place}")
        if any(cells[len(header) :]):
            raise DataError(
                f"{path}, {place}: {len(cells)} cells under {len(header)} columns; "
                f"put quotation marks round a caption that holds {delimiter!r}"
            )
        if any(cells) and [_column_key(cell) for cell in cells] != header:
            cells += [""] * (len(header) - len(cells))
            yield Record(place, dict(zip(header, map(_without_formula_guard, cells), strict=False)))


def _check_quotes(lines: list[str], delimiter: str, place: str) -> None:
    """A row over several lines is either a caption with a line break or an open quote that ate rows."""
    try:
        next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        raise DataError(f"{place}: a quotation mark is left open; close it, or double it") from None


def _without_formula_guard(cell: str) -> str:
    """Writers put an apostrophe before a cell that a spreadsheet would run as a formula."""
    return cell[1:] if re.match(r"'+[=+\-@]", cell) else cell


@lru_cache(maxsize=256)
def _column_key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
