"""CSV, TSV, JSONL and JSON lists: a record for each caption or item, under the usual column names."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from limner.datasets.dataset import Row
from limner.datasets.files import as_caption, as_id, numbered_lines, parse_json
from limner.errors import DataError

# In order of preference, and as `column_key` spells them.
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
KNOWN_COLUMNS = frozenset({*_MEDIA_COLUMNS, *_ID_COLUMNS, *_CAPTION_COLUMNS})
EXPECTED_COLUMNS = (
    "a column for the file (image, video, path, file_name, id) and one for the caption (caption, text)"
)


@dataclass(frozen=True)
class Record:
    place: str  # "line 12" or "entry 3"
    cells: dict[str, Any]


def is_header(columns: Iterable[str]) -> bool:
    names = tuple(columns)
    return bool(caption_columns(names)) and not {*_MEDIA_COLUMNS, *_ID_COLUMNS}.isdisjoint(names)


@lru_cache(maxsize=256)
def caption_columns(columns: tuple[str, ...]) -> list[str]:
    """The likeliest column for captions, with its numbered siblings: caption, caption_2, caption_3."""
    for name in _CAPTION_COLUMNS:
        if found := [column for column in columns if column.rstrip("0123456789") == name]:
            return found
    return []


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
    if only.cells.keys() & KNOWN_COLUMNS:
        return [only]
    return [Record(f"entry {key}", {"id": key, "caption": value}) for key, value in document.items()]


def read_table(records: Iterable[Record], path: Path) -> Iterator[Row]:
    for record in records:
        try:
            yield from _rows(record.cells, record.place)
        except TypeError as error:
            raise DataError(f"{path}, {record.place}: {error}") from None


def _rows(cells: dict[str, Any], place: str) -> Iterator[Row]:
    media, number = _first_filled(cells, _MEDIA_COLUMNS), _first_filled(cells, _ID_COLUMNS)
    if media is None and number is None:
        raise TypeError(f"no file name or id; a record needs {EXPECTED_COLUMNS}")
    name = as_id(number if media is None else media)
    # Beside a file name, a bare `id` column may well number the captions rather than the files.
    item_id = _first_filled(cells, _ID_COLUMNS[:2])
    row = Row(name if item_id is None else as_id(item_id), name, None, cells.get("split"), place)
    values = [cells[column] for column in caption_columns(tuple(cells))]
    # Limner's own record of a file that failed, or whose caption was left unwritten.
    if (cells.get("error") or cells.get("skipped")) and not any(values):
        yield row
        return
    if not values:
        raise TypeError(f"no caption; a record needs {EXPECTED_COLUMNS}")
    if len(values) > 1:  # not every item fills every numbered column
        values = [value for value in values if value not in (None, "")]
    captions = [caption for value in values for caption in (value if isinstance(value, list) else [value])]
    for caption in captions or [""]:
        yield Row(row.id, name, as_caption(caption), row.split, place)


def _first_filled(cells: dict[str, Any], columns: Iterable[str]) -> Any:
    for column in columns:
        if column in cells and cells[column] not in (None, ""):
            return cells[column]
    return None


def _record(place: str, entry: Any, path: Path) -> Record:
    if not isinstance(entry, dict):
        raise DataError(f"{path}, {place}: expected an object with {EXPECTED_COLUMNS}")
    return Record(place, {column_key(key): value for key, value in entry.items()})


@lru_cache(maxsize=256)
def column_key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
