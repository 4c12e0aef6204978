"""Read tables with a caption or an item in each record: JSON, JSONL, and CSV as spreadsheets save it."""

import csv
import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from string import digits
from typing import Any, NamedTuple

from limner.datasets.dataset import Row
from limner.datasets.delimited import Shape, split_rows, unquote_cell
from limner.datasets.exports import flatten
from limner.datasets.files import as_caption, as_id, column_key, numbered_lines, parse_json
from limner.datasets.lists import printed_list
from limner.datasets.remarks import telling_columns, with_telling_columns
from limner.datasets.splits import standard_split
from limner.errors import DataError
from limner.media.walk import is_media_name
from limner.text import name_some

log = logging.getLogger(__name__)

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
_KNOWN_COLUMNS = frozenset({*_MEDIA_COLUMNS, *_ID_COLUMNS, *_CAPTION_COLUMNS})
# These hold the caption where none of the usual columns is present. VATEX calls its English captions enCap.
_OTHER_CAPTION_COLUMNS = ("sentence", "sentences", "encap", "output", "response", "completion", "prompt")
_OTHER_SPLIT_COLUMNS = ("subset", "set", "partition", "splits", "splitname", "phase")
_EXPECTED_COLUMNS = (
    "a column for the file (image, video, path, file_name, id) and one for the caption (caption, text), "
    "or --media-column and --caption-column to name them"
)

_HEADER_WITHIN_ROWS = 20
_DELIMITERS = ",\t;|"
# Limner's CSV output spells a file name's byte that is not UTF-8 in this way, such as \udce9.
_SPELLED_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")
SENTENCES_HEADING = re.compile(r'"?(?:captions?|text|sentences?)"?', re.IGNORECASE)
# A sentence is a line, or a quoted cell, which is how a spreadsheet saves one with a comma or a line break.
_SENTENCE = re.compile(r'^ *"(?:[^"]|"")*+" *$|^.+', re.MULTILINE)
# This also matches after the text's own apostrophes, so that removing one guard always gives the text back.
_LIKE_A_FORMULA = re.compile(r"[\s']*[\t=+\-@\uff1d\uff0b\uff0d\uff20]")


class Record(NamedTuple):
    """A table's row by column name, and its place for messages, such as "line 12" or "entry 3"."""

    place: str
    cells: dict[str, Any]


@dataclass(frozen=True)
class Columns:
    """The user's choice of a table's columns, where their names are not the usual ones."""

    media: str | None = None
    caption: str | None = None

    def __bool__(self) -> bool:
        return bool(self.media or self.caption)

    def rename(self, names: Iterable[str]) -> list[str]:
        """Give the chosen columns the names that are preferred to all others, and set their rivals aside."""
        chosen = {"filename": self.media, "caption": self.caption}
        new_names = {column_key(name): usual for usual, name in chosen.items() if name}
        return [
            new_names.get(name) or (f"other {name}" if name.rstrip(digits) in new_names.values() else name)
            for name in names
        ]

    def apply(self, cells: dict[str, Any]) -> dict[str, Any]:
        for name in filter(None, (self.media, self.caption)):
            if column_key(name) not in cells:
                raise TypeError(f"no column {name!r}; it has {name_some(list(cells), 12)}")
        return dict(zip(self.rename(cells), cells.values(), strict=True))


class _Layout(NamedTuple):
    """Says which of a record's columns hold what. Each list has the likeliest column first.

    Attributes:
        media: The columns that name a file.
        ids: The columns that hold an id.
        file_ids: The id columns other than a bare `id`, which beside a file name may number the captions.
        captions: One caption column and its numbered siblings, such as caption, caption_2 and caption_3.
        telling: The columns that flag a caption as rejected, or give it a time span.
    """

    media: list[str]
    ids: list[str]
    file_ids: list[str]
    captions: list[str]
    telling: list[str]


@lru_cache(maxsize=256)
def _layout(columns: tuple[str, ...]) -> _Layout:
    media, ids = ([name for name in names if name in columns] for names in (_MEDIA_COLUMNS, _ID_COLUMNS))
    names = [*_CAPTION_COLUMNS, *_OTHER_CAPTION_COLUMNS]
    if "answer" in columns:  # Beside an answer, a prompt is a question and not a caption.
        names.remove("prompt")
    families = ([each for each in columns if each.rstrip("0123456789") == name] for name in names)
    captions = next(filter(None, families), [])
    return _Layout(media, ids, [name for name in ids if name != "id"], captions, telling_columns(columns))


def _is_header(columns: Iterable[str]) -> bool:
    layout = _layout(tuple(columns))
    return bool(layout.captions and (layout.media or layout.ids))


def jsonl_records(text: str, path: Path) -> list[Record]:
    lines = numbered_lines(text)
    return [_record(f"line {number}", parse_json(line, path, number), path) for number, line in lines]


def list_records(entries: list[Any], path: Path) -> list[Record]:
    return [_record(f"entry {number}", entry, path) for number, entry in enumerate(entries, 1)]


def object_records(document: dict[str, Any], path: Path, columns: Columns) -> list[Record]:
    """Read a single JSON object, which is either a JSONL file of one line or a map of ids to captions."""
    only = _record("line 1", document, path)
    if _KNOWN_COLUMNS.intersection(columns.rename(only.cells)):
        return [only]
    return [_keyed_record(key, value, path) for key, value in document.items()]


def _keyed_record(key: str, value: Any, path: Path) -> Record:
    """Read a map's entry, whose value is captions, or an object as in kohya's metadata and ActivityNet."""
    place = f"entry {key}"
    if not isinstance(value, dict):
        return Record(place, {"id": key, "caption": value})
    cells = _record(place, value, path).cells | {"id": key}
    if "tags" in cells and not _layout(tuple(cells)).captions:  # kohya has only tags for some pictures.
        cells["caption"] = cells["tags"]
    return Record(place, cells)


def read_table(records: list[Record], path: Path, columns: Columns) -> Iterator[Row]:
    if records:
        _warn_of_unread_split(records[0], path)
    for record in records:
        try:
            yield from _rows(columns.apply(record.cells) if columns else record.cells, record.place)
        except TypeError as error:
            raise DataError(f"{path}, {record.place}: {error}") from None


def _warn_of_unread_split(record: Record, path: Path) -> None:
    if "split" not in record.cells:
        for column in _OTHER_SPLIT_COLUMNS:
            if standard_split(record.cells.get(column)) in ("train", "val", "test"):
                log.warning("%s: the column %r is ignored; to use its splits, name it split", path, column)


def _rows(cells: dict[str, Any], place: str) -> list[Row]:
    layout = _layout(tuple(cells))
    remark = None
    if not layout.captions:
        cells, remark = flatten(cells)
        layout = _layout(tuple(cells))
    name = _first_id(cells, layout.media) or _first_id(cells, layout.ids)
    if not name:
        raise TypeError(f"no file name or id; a record needs {_EXPECTED_COLUMNS}")
    item_id = _first_id(cells, layout.file_ids) or name
    split = None if cells.get("split") is None else str(cells["split"]).strip()
    values = [cells[column] for column in layout.captions]
    # Limner's own output has no caption for a file that failed or had too little confidence.
    if cells.get("skipped") and "confidence" in cells and "caption" not in cells:
        values = []  # Its `text` is what the picture says.
    if (cells.get("error") or cells.get("skipped")) and not any(values):
        return [Row(item_id, name, None, split, place)]
    if not values:
        raise TypeError(f"no caption; a record needs {_EXPECTED_COLUMNS}")
    if len(values) > 1:  # An item need not fill every numbered column.
        values = [value for value in values if value not in (None, "")]
    captions = [caption for value in values for caption in _captions_in(value)] or [""]
    rows = [Row(item_id, name, as_caption(caption), split, place, remark) for caption in captions]
    return with_telling_columns(rows, cells, layout.telling) if layout.telling else rows


def _captions_in(value: Any) -> list[Any]:
    if isinstance(value, str) and (printed := printed_list(value)) is not None:
        return printed
    return value if isinstance(value, list) else [value]


def _first_id(cells: dict[str, Any], columns: list[str]) -> str | None:
    for column in columns:
        if cells[column] not in (None, ""):
            return as_id(cells[column])
    return None


def _record(place: str, entry: Any, path: Path) -> Record:
    if not isinstance(entry, dict):
        raise DataError(f"{path}, {place}: expected an object with {_EXPECTED_COLUMNS}")
    return Record(place, {column_key(key): value for key, value in entry.items()})


def csv_records(text: str, path: Path, chosen: Columns) -> list[Record]:
    """Return the rows below the header. The header is found by its column names, and shows the delimiter."""
    lines = text.split("\n", _HEADER_WITHIN_ROWS)
    for skipped, line in enumerate(lines[:_HEADER_WITHIN_ROWS]):
        for delimiter in _DELIMITERS:
            columns = chosen.rename(map(column_key, line[:10_000].split(delimiter)))
            if _is_header(columns):
                table = "\n".join(lines[skipped:])
                return list(_records_below_header(table, _shape(columns, delimiter), skipped, path))
    first = text.lstrip().partition("\n")[0]
    for delimiter in sorted(_DELIMITERS, key=lambda each: each != "\t"):
        if records := _records_without_header(text, first, delimiter, path):
            return records
    raise DataError(
        f"{path}: not a known annotation format; a table needs a header with {_EXPECTED_COLUMNS}, "
        f"and this file starts with {first[:60]!r}"
    )


def _shape(columns: list[str], delimiter: str) -> Shape:
    layout = _layout(tuple(columns))
    width = max(index for index, column in enumerate(columns, 1) if column)
    return Shape(delimiter, width, columns.index([*layout.media, *layout.ids][0]))


def _records_without_header(text: str, first_line: str, delimiter: str, path: Path) -> list[Record]:
    """Read a table of two columns, if one of them holds a media file's name in every row."""
    cells = next(csv.reader([first_line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
    columns = ["path" if is_media_name(cell.strip()) else "caption" for cell in cells]
    if sorted(columns) != ["caption", "path"]:
        return []
    table = f"{delimiter.join(columns)}\n{text}"
    records = list(_records_below_header(table, _shape(columns, delimiter), -1, path))
    return records if all(is_media_name(record.cells["path"]) for record in records) else []


def read_sentences(text: str) -> Iterator[Row]:
    """Read captions that belong to no file: a heading such as `caption`, and then one on each line."""
    heading = next(number for number, line in numbered_lines(text) if SENTENCES_HEADING.fullmatch(line))
    for number, cell in enumerate(_SENTENCE.findall("\n".join(text.split("\n")[heading:])), 1):
        if caption := unquote_cell(cell.strip()).strip():
            yield Row(f"sentence {number}", None, remove_formula_guard(caption), None, f"sentence {number}")


def add_formula_guard(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would otherwise run as a formula."""
    return "'" + text if _LIKE_A_FORMULA.match(text) else text


def remove_formula_guard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _LIKE_A_FORMULA.match(cell) else cell


def _records_below_header(text: str, shape: Shape, skipped: int, path: Path) -> Iterator[Record]:
    rows = split_rows(text, shape, skipped, path)
    place, names = next(rows)
    header = [column_key(name) for name in names]
    for column in header:
        if column in _KNOWN_COLUMNS and header.count(column) > 1:
            raise DataError(f"{path}, {place}: two columns are named {column}; rename or remove one")
    while header and not header[-1]:  # Spreadsheets pad the header with empty cells, which are not columns.
        header.pop()
    for place, cells in rows:
        if any(cells[len(header) :]):
            raise DataError(
                f"{path}, {place}: {len(cells)} cells under {len(header)} columns; "
                f"put quotation marks round a caption that holds {shape.delimiter!r}"
            )
        # Tables that were pasted together repeat their header, and one copied from Markdown ends in a fence.
        if any(cells) and cells != names and cells != ["```"]:
            cells += [""] * (len(header) - len(cells))
            record: dict[str, Any] = dict(zip(header, map(remove_formula_guard, cells), strict=False))
            if "\\udc" in record.get("path", ""):
                record["path"] = _SPELLED_BYTE.sub(lambda match: chr(int(match[1], 16)), record["path"])
            yield Record(place, record)
