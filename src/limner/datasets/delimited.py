"""Cut the text of a CSV or TSV file into rows of cells, without letting stray quotation marks join rows."""

import csv
import io
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from limner.datasets.files import caption_too_long, longest_caption
from limner.errors import DataError
from limner.media.walk import is_media_name
from limner.text import name_some

log = logging.getLogger(__name__)

_OPEN_QUOTE = "a quotation mark is left open; close it, or double it"


@dataclass(frozen=True)
class Shape:
    """What a table's header shows about its rows.

    Attributes:
        delimiter: The character between cells.
        width: The number of columns.
        name_column: The index of the column that holds the file's name or the id.
    """

    delimiter: str
    width: int
    name_column: int

    def name_in(self, line: str) -> str | None:
        """Return the file name or id in a line, if the line looks like a whole row by itself."""
        cells = [cell.strip().strip('"') for cell in line.split(self.delimiter)]
        if len(cells) <= max(1, self.name_column):
            return None
        name = cells[self.name_column]
        # Counting from the end finds the name after a caption that holds the delimiter.
        for cell in (name, cells[max(0, len(cells) - self.width + self.name_column)]):
            if is_media_name(cell):
                return cell
        # Commas are common in prose, so a word before one is taken for an id only if it has a digit.
        is_id = re.fullmatch(r"[\w./\\:-]+", name) and (self.delimiter == "\t" or re.search(r"\d", name))
        return name if is_id and len(cells) >= self.width else None

    def swallowed_row(self, lines: list[str]) -> str | None:
        """Return the name in a second row, if lines that quotation marks join look like several rows."""
        if len(lines) < 2 or not (first := self.name_in(lines[0])):
            return None
        names = filter(None, map(self.name_in, lines[1:]))
        return next((name for name in names if _kind_of(name) == _kind_of(first)), None)


def _kind_of(name: str) -> tuple[bool, bool]:
    return is_media_name(name), name.isdecimal()


def unquote_cell(text: str) -> str:
    """Take the quotation marks off text that is one quoted cell. Other text stays, as in: "Stop" sign."""
    try:
        [[cell]] = csv.reader([text], strict=True)
    except (csv.Error, ValueError):
        return text
    return cell


def split_rows(text: str, shape: Shape, skipped: int, path: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield each row's line number, as text for messages, and its cells."""
    # The csv module's limit on a cell is shared by the whole process, so it is raised but never lowered.
    csv.field_size_limit(max(csv.field_size_limit(), min(longest_caption(), 2**31 - 1)))
    delimiter = shape.delimiter
    is_tidy = '"' not in text or _is_well_quoted(text, delimiter)  # If so, only long rows need checking.
    lines = io.StringIO(text).readlines()
    position = 0
    unquoted = []

    def remaining_lines() -> Iterator[str]:
        nonlocal position
        while position < len(lines):
            position += 1
            yield lines[position - 1]

    reader = csv.reader(remaining_lines(), delimiter=delimiter, skipinitialspace=True)
    while (start := position) < len(lines):
        place = f"line {skipped + start + 1}"
        try:
            cells = next(reader)
        except csv.Error:  # A cell is longer than the limit.
            if position == start + 1:
                raise caption_too_long(f"{path}, {place}") from None
            cells = []
        needs_check = not is_tidy or position > start + 1 or len(cells) < shape.width
        if needs_check and _quotes_are_text(lines[start:position], cells, shape, f"{path}, {place}"):
            if position > start + 1:
                unquoted.append(place)
            cells = lines[start].split(delimiter)
            position = start + 1
            reader = csv.reader(remaining_lines(), delimiter=delimiter, skipinitialspace=True)
        yield place, [cell.strip() for cell in cells]
    if unquoted:
        log.warning(
            "%s, %s: a quotation mark is read as part of the caption, since the lines below it are rows",
            path,
            name_some(unquoted, 3),
        )


def _quotes_are_text(lines: list[str], cells: list[str], shape: Shape, place: str) -> bool:
    """Whether the quotation marks in a row belong to its caption, as in: "Stop" is on the sign."""
    source = "".join(lines)
    if '"' not in source:
        return False
    is_tsv = shape.delimiter == "\t"  # Many programs write TSV with no quoting at all.
    if swallowed := shape.swallowed_row(lines):
        if is_tsv:
            return True
        raise DataError(
            f"{place}: {_OPEN_QUOTE} (it takes in the row of {swallowed}; "
            "if that is really part of the caption, save the table as JSONL)"
        )
    if cells and _is_well_quoted(source, shape.delimiter):
        return is_tsv and len(lines) == 1 and len(cells) < shape.width == source.count("\t") + 1
    if len(source.strip().split("\n")) > 1 or (source.count('"') % 2 and not is_tsv):
        raise DataError(f"{place}: {_OPEN_QUOTE}")
    return True


def _is_well_quoted(rows: str, delimiter: str) -> bool:
    unpadded = re.sub(rf'" +(?={re.escape(delimiter)}|$)', '"', rows, flags=re.MULTILINE)
    try:
        for _ in csv.reader(io.StringIO(unpadded), delimiter=delimiter, skipinitialspace=True, strict=True):
            pass
    except csv.Error:
        return False
    return True
