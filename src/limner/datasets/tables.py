"""Read the records of CSV, TSV, JSONL and JSON tables, which hold a caption or an item each."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from limner.datasets.dataset import Row
from limner.datasets.files import as_caption, as_id, numbered_lines, parse_json
from limner.errors import DataError

# Column names are listed in order of preference, and spelled as `column_key` returns them.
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


class Record(NamedTuple):
    """A table's row by column name, and its place for messages, such as "line 12" or "entry 3"."""

    place: str
    cells: dict[str, Any]


class _Layout(NamedTuple):
    """Says which of a record's columns hold what. Each list has the likeliest column first.

    Attributes:
        media: The columns that name a file.
        ids: The columns that hold an id.
        file_ids: The id columns other than a bare `id`, which beside a file name may number the captions.
        captions: One caption column and its numbered siblings, such as caption, caption_2 and caption_3.
    """

    media: list[str]
    ids: list[str]
    file_ids: list[str]
    captions: list[str]


@lru_cache(maxsize=256)
def _layout(columns: tuple[str, ...]) -> _Layout:
    media, ids = ([name for name in names if name in columns] for names in (_MEDIA_COLUMNS, _ID_COLUMNS))
    families = ([each for each in columns if each.rstrip("0123456789") == name] for name in _CAPTION_COLUMNS)
    return _Layout(media, ids, [name for name in ids if name != "id"], next(filter(None, families), []))


def is_header(columns: Iterable[str]) -> bool:
    layout = _layout(tuple(columns))
    return bool(layout.captions and (layout.media or layout.ids))


def jsonl_records(text: str, path: Path) -> list[Record]:
    return [
        _record(f"line {number}", parse_json(line, path, number), path)
        for number, line in numbered_lines(text)
    ]


def list_records(entries: list[Any], path: Path) -> list[Record]:
    return [_record(f"entry {number}", entry, path) for number, entry in enumerate(entries, 1)]


def object_records(document: dict[str, Any], path: Path) -> list[Record]:
    """Read a single JSON object, which is either a JSONL file of one line or a map of ids to captions."""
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


def _rows(cells: dict[str, Any], place: str) -> list[Row]:
    layout = _layout(tuple(cells))
    name = _first_id(cells, layout.media) or _first_id(cells, layout.ids)
    if not name:
        raise TypeError(f"no file name or id; a record needs {EXPECTED_COLUMNS}")
    item_id = _first_id(cells, layout.file_ids) or name
    split = cells.get("split")
    values = [cells[column] for column in layout.captions]
    # Limner's own output has no caption for a file that failed or had too little confidence.
    if (cells.get("error") or cells.get("skipped")) and not any(values):
        return [Row(item_id, name, None, split, place)]
    if not values:
        raise TypeError(f"no caption; a record needs {EXPECTED_COLUMNS}")
    if len(values) > 1:  # An item need not fill every numbered column.
        values = [value for value in values if value not in (None, "")]
    captions = [caption for value in values for caption in (value if isinstance(value, list) else [value])]
    return [Row(item_id, name, as_caption(caption), split, place) for caption in captions or [""]]


def _first_id(cells: dict[str, Any], columns: list[str]) -> str | None:
    for column in columns:
        if cells[column] not in (None, ""):
            return as_id(cells[column])
    return None


def _record(place: str, entry: Any, path: Path) -> Record:
    if not isinstance(entry, dict):
        raise DataError(f"{path}, {place}: expected an object with {EXPECTED_COLUMNS}")
    return Record(place, {column_key(key): value for key, value in entry.items()})


@lru_cache(maxsize=256)
def column_key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
