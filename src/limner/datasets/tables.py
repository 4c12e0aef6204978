"""Read tables with a caption or an item in each record: JSON, JSONL, and CSV as spreadsheets save it."""

import ast
import csv
import io
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from limner.datasets.dataset import Row
from limner.datasets.files import (
    as_caption,
    as_id,
    caption_too_long,
    longest_caption,
    numbered_lines,
    parse_json,
)
from limner.errors import DataError

# Column names are listed in order of preference, and spelled as `_column_key` returns them.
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
_KNOWN_COLUMNS = frozenset({*_MEDIA_COLUMNS, *_ID_COLUMNS, *_CAPTION_COLUMNS})
_EXPECTED_COLUMNS = (
    "a column for the file (image, video, path, file_name, id) and one for the caption (caption, text)"
)

_HEADER_WITHIN_ROWS = 20
_OPEN_QUOTE = "a quotation mark is left open; close it, or double it"
SENTENCES_HEADING = re.compile(r'"?(?:captions?|text|sentences?)"?', re.IGNORECASE)
# A sentence is a line, or a quoted cell, which is how a spreadsheet saves one with a comma or a line break.
_SENTENCE = re.compile(r'^ *"((?:[^"]|"")*+)" *$|^.+', re.MULTILINE)
# This also matches after the text's own apostrophes, so that removing one guard always gives the text back.
_LIKE_A_FORMULA = re.compile(r"[\s']*[\t=+\-@\uff1d\uff0b\uff0d\uff20]")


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


def _is_header(columns: Iterable[str]) -> bool:
    layout = _layout(tuple(columns))
    return bool(layout.captions and (layout.media or layout.ids))


def jsonl_records(text: str, path: Path) -> list[Record]:
    lines = numbered_lines(text)
    return [_record(f"line {number}", parse_json(line, path, number), path) for number, line in lines]


def list_records(entries: list[Any], path: Path) -> list[Record]:
    return [_record(f"entry {number}", entry, path) for number, entry in enumerate(entries, 1)]


def object_records(document: dict[str, Any], path: Path) -> list[Record]:
    """Read a single JSON object, which is either a JSONL file of one line or a map of ids to captions."""
    only = _record("line 1", document, path)
    if only.cells.keys() & _KNOWN_COLUMNS:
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
        raise TypeError(f"no file name or id; a record needs {_EXPECTED_COLUMNS}")
    item_id = _first_id(cells, layout.file_ids) or name
    split = cells.get("split")
    values = [cells[column] for column in layout.captions]
    # Limner's own output has no caption for a file that failed or had too little confidence.
    if (cells.get("error") or cells.get("skipped")) and not any(values):
        return [Row(item_id, name, None, split, place)]
    if not values:
        raise TypeError(f"no caption; a record needs {_EXPECTED_COLUMNS}")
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
        raise DataError(f"{path}, {place}: expected an object with {_EXPECTED_COLUMNS}")
    return Record(place, {_column_key(key): value for key, value in entry.items()})


@lru_cache(maxsize=256)
def _column_key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def csv_records(text: str, path: Path) -> list[Record]:
    """Return the rows below the header. The header is found by its column names, and shows the delimiter."""
    lines = text.split("\n", _HEADER_WITHIN_ROWS)
    for skipped, line in enumerate(lines[:_HEADER_WITHIN_ROWS]):
        for delimiter in ",\t;|":
            if _is_header(map(_column_key, line[:10_000].split(delimiter))):
                return list(_records_below_header("\n".join(lines[skipped:]), delimiter, skipped, path))
    raise DataError(f"{path}: not a known annotation format; a table needs a header with {_EXPECTED_COLUMNS}")


def read_sentences(text: str) -> Iterator[Row]:
    """Read captions that belong to no file: a heading such as `caption`, and then one on each line."""
    heading = next(number for number, line in numbered_lines(text) if SENTENCES_HEADING.fullmatch(line))
    for number, found in enumerate(_SENTENCE.finditer("\n".join(text.split("\n")[heading:])), 1):
        if caption := (found[0] if found[1] is None else found[1].replace('""', '"')).strip():
            yield Row(f"sentence {number}", None, remove_formula_guard(caption), None, f"sentence {number}")


def add_formula_guard(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would otherwise run as a formula."""
    return "'" + text if _LIKE_A_FORMULA.match(text) else text


def remove_formula_guard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _LIKE_A_FORMULA.match(cell) else cell


def _records_below_header(text: str, delimiter: str, skipped: int, path: Path) -> Iterator[Record]:
    rows = _csv_rows(text, delimiter, skipped, path)
    place, names = next(rows)
    header = [_column_key(name) for name in names]
    for column in header:
        if column in _KNOWN_COLUMNS and header.count(column) > 1:
            raise DataError(f"{path}, {place}: two columns are named {column}; rename or remove one")
    while header and not header[-1]:  # Spreadsheets pad the header with empty cells, which are not columns.
        header.pop()
    for place, cells in rows:
        if any(cells[len(header) :]):
            raise DataError(
                f"{path}, {place}: {len(cells)} cells under {len(header)} columns; "
                f"put quotation marks round a caption that holds {delimiter!r}"
            )
        if any(cells) and cells != names:  # Tables that were pasted together repeat their header.
            cells += [""] * (len(header) - len(cells))
            record: dict[str, Any] = dict(zip(header, map(remove_formula_guard, cells), strict=False))
            if "captions" in record:
                record["captions"] = _as_list(record["captions"])
            yield Record(place, record)


def _csv_rows(text: str, delimiter: str, skipped: int, path: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield each row's line number, as text for messages, and its cells."""
    # The csv module's limit on a cell is shared by the whole process, so it is raised but never lowered.
    csv.field_size_limit(max(csv.field_size_limit(), min(longest_caption(), 2**31 - 1)))
    is_tidy = '"' not in text or _is_well_quoted(text, delimiter)  # If so, no row needs checking.
    lines = io.StringIO(text).readlines()
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    while (start := reader.line_num) < len(lines):
        place = f"line {skipped + start + 1}"
        try:
            cells = next(reader)
        except csv.Error:  # A cell is longer than the limit.
            if reader.line_num == start + 1:
                raise caption_too_long(f"{path}, {place}") from None
            raise DataError(f"{path}, {place}: {_OPEN_QUOTE}") from None
        source = "" if is_tidy else "".join(lines[start : reader.line_num])
        if '"' in source and not _is_well_quoted(source, delimiter):
            if reader.line_num > start + 1 or source.count('"') % 2:
                raise DataError(f"{path}, {place}: {_OPEN_QUOTE}")
            cells = source.split(delimiter)  # The quotes belong to the caption: "Stop" is on the sign.
        yield place, [cell.strip() for cell in cells]


def _is_well_quoted(rows: str, delimiter: str) -> bool:
    unpadded = re.sub(rf'" +(?={re.escape(delimiter)}|$)', '"', rows, flags=re.MULTILINE)
    try:
        for _ in csv.reader(io.StringIO(unpadded), delimiter=delimiter, skipinitialspace=True, strict=True):
            pass
    except csv.Error:
        return False
    return True


def _as_list(cell: str) -> str | list[str]:
    """Parse a list of captions as pandas saves it, such as ['a dog', 'a puppy']. Other text is kept."""
    # NumPy prints an array with no commas, which Python would read as one long string.
    if cell.startswith(("['", '["')) and not re.search(r"""['"]\s+['"]""", cell):
        not_a_literal = (ValueError, TypeError, SyntaxError, MemoryError, RecursionError)
        with suppress(*not_a_literal), warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(cell)
            if isinstance(value, list) and all(isinstance(each, str) for each in value):
                return value
    return cell
