"""CSV and its relatives, as people and spreadsheets save them."""

import ast
import csv
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from limner.datasets.files import caption_too_long, longest_caption
from limner.datasets.formulas import remove_formula_guard
from limner.datasets.tables import EXPECTED_COLUMNS, KNOWN_COLUMNS, Record, column_key, is_header
from limner.errors import DataError

_HEADER_WITHIN_ROWS = 20
_OPEN_QUOTE = "a quotation mark is left open; close it, or double it"


def csv_records(text: str, path: Path) -> list[Record]:
    """The rows below the header. The header is found by its names, and gives the delimiter."""
    lines = text.split("\n", _HEADER_WITHIN_ROWS)
    for skipped, line in enumerate(lines[:_HEADER_WITHIN_ROWS]):
        for delimiter in ",\t;|":
            if is_header(map(column_key, line[:10_000].split(delimiter))):
                return list(_records("\n".join(lines[skipped:]), delimiter, skipped, path))
    raise DataError(f"{path}: not a known annotation format; a table needs a header with {EXPECTED_COLUMNS}")


def _records(text: str, delimiter: str, skipped: int, path: Path) -> Iterator[Record]:
    rows = _rows(text, delimiter, skipped, path)
    place, names = next(rows)
    header = [column_key(name) for name in names]
    for column in header:
        if column in KNOWN_COLUMNS and header.count(column) > 1:
            raise DataError(f"{path}, {place}: two columns are named {column}; rename or remove one")
    while header and not header[-1]:  # spreadsheets pad rows; text under no name is a cell too many
        header.pop()
    for place, cells in rows:
        if any(cells[len(header) :]):
            raise DataError(
                f"{path}, {place}: {len(cells)} cells under {len(header)} columns; "
                f"put quotation marks round a caption that holds {delimiter!r}"
            )
        if any(cells) and cells != names:  # tables that were pasted together repeat their header
            cells += [""] * (len(header) - len(cells))
            record: dict[str, Any] = dict(zip(header, map(remove_formula_guard, cells), strict=False))
            if "captions" in record:
                record["captions"] = _as_list(record["captions"])
            yield Record(place, record)


def _rows(text: str, delimiter: str, skipped: int, path: Path) -> Iterator[tuple[str, list[str]]]:
    """Each row's place and its cells."""
    # The module's limit is process-wide. It is only ever raised, and only to ours.
    csv.field_size_limit(max(csv.field_size_limit(), min(longest_caption(), 2**31 - 1)))
    is_tidy = '"' not in text or _is_well_quoted(text, delimiter)  # then no row needs a look of its own
    lines = io.StringIO(text).readlines()
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    while (start := reader.line_num) < len(lines):
        place = f"line {skipped + start + 1}"
        try:
            cells = next(reader)
        except csv.Error:  # a cell past the module's limit
            if reader.line_num == start + 1:
                raise caption_too_long(f"{path}, {place}") from None
            raise DataError(f"{path}, {place}: {_OPEN_QUOTE}") from None
        source = "" if is_tidy else "".join(lines[start : reader.line_num])
        if '"' in source and not _is_well_quoted(source, delimiter):
            if reader.line_num > start + 1 or source.count('"') % 2:
                raise DataError(f"{path}, {place}: {_OPEN_QUOTE}")
            cells = source.split(delimiter)  # the marks are the caption's own: "Stop" is on the sign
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
    """pandas saves a list of captions as ['a dog', 'a puppy']."""
    # NumPy prints an array with no commas, which Python would read as one long string.
    if cell.startswith(("['", '["')) and not re.search(r"""['"]\s+['"]""", cell):
        with (
            suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError),
            warnings.catch_warnings(action="ignore"),
        ):
            value = ast.literal_eval(cell)
            if isinstance(value, list) and all(isinstance(each, str) for each in value):
                return value
    return cell
