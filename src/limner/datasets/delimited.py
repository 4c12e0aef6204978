"""Read CSV, TSV and plain lists of sentences, as people and spreadsheets save them."""

import ast
import csv
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from limner.datasets.dataset import Row
from limner.datasets.files import caption_too_long, longest_caption, numbered_lines
from limner.datasets.tables import EXPECTED_COLUMNS, KNOWN_COLUMNS, Record, column_key, is_header
from limner.errors import DataError

_HEADER_WITHIN_ROWS = 20
_OPEN_QUOTE = "a quotation mark is left open; close it, or double it"
SENTENCES_HEADING = re.compile(r'"?(?:captions?|text|sentences?)"?', re.IGNORECASE)
# A sentence is a line, or a quoted cell, which is how a spreadsheet saves one with a comma or a line break.
_SENTENCE = re.compile(r'^ *"((?:[^"]|"")*+)" *$|^.+', re.MULTILINE)
# This also matches after the text's own apostrophes, so that removing one guard always gives the text back.
_LIKE_A_FORMULA = re.compile(r"[\s']*[\t=+\-@\uff1d\uff0b\uff0d\uff20]")


def csv_records(text: str, path: Path) -> list[Record]:
    """Return the rows below the header. The header is found by its column names, and shows the delimiter."""
    lines = text.split("\n", _HEADER_WITHIN_ROWS)
    for skipped, line in enumerate(lines[:_HEADER_WITHIN_ROWS]):
        for delimiter in ",\t;|":
            if is_header(map(column_key, line[:10_000].split(delimiter))):
                return list(_records("\n".join(lines[skipped:]), delimiter, skipped, path))
    raise DataError(f"{path}: not a known annotation format; a table needs a header with {EXPECTED_COLUMNS}")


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


def _records(text: str, delimiter: str, skipped: int, path: Path) -> Iterator[Record]:
    rows = _rows(text, delimiter, skipped, path)
    place, names = next(rows)
    header = [column_key(name) for name in names]
    for column in header:
        if column in KNOWN_COLUMNS and header.count(column) > 1:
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


def _rows(text: str, delimiter: str, skipped: int, path: Path) -> Iterator[tuple[str, list[str]]]:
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
        with (
            suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError),
            warnings.catch_warnings(action="ignore"),
        ):
            value = ast.literal_eval(cell)
            if isinstance(value, list) and all(isinstance(each, str) for each in value):
                return value
    return cell
