"""Turns a Jupyter notebook into marked HTML, and finds each slot's place in the file's JSON."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from json import decoder, scanner
from typing import Any

from limner.alt import directives, markdown
from limner.alt.marks import Marks
from limner.alt.shortcodes import Shortcodes
from limner.alt.slots import Slot
from limner.errors import MediaError

_OUTPUT = "it is a cell's output; put \"alt\" in the cell's metadata, or whatever your generator reads"
_PAIR_OR_ESCAPE = re.compile(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.")
_KINDS = ("image/png", "image/jpeg", "image/gif", "image/webp")


class _String(str):
    """A string of the file, which knows the span between its quotes."""

    span: tuple[int, int]


class Notebook:
    """The texts of all cells are joined, so that one set of marks serves them."""

    def __init__(self, text: str, dialect: str, shortcodes: Shortcodes) -> None:
        self._cells = _cells_of(text)
        self._spans: dict[int, tuple[int, int]] = {}  # of each cell's source or output in the joined text
        self._offsets: list[tuple[int, int]] = []  # in the joined text and in the file, wherever they part
        pieces: list[str] = []
        length = 0
        for source in self._sources():
            start = length
            for string in _strings(source):
                self._offsets += _offsets(text, string, length)
                pieces.append(string)
                length += len(string)
            self._spans[id(source)] = start, length
            pieces.append("\n\n")
            length += 2
        self.marks = Marks("".join(pieces), dialect, shortcodes)

    def html(self) -> str:
        return "<hr>".join(map(self._cell, self._cells))

    def in_file(self, slot: Slot) -> Slot:
        if slot.is_in_json:
            return slot
        return replace(slot, start=self._place(slot.start), offset=self._place(slot.offset), is_in_json=True)

    def _place(self, offset: int) -> int:
        joined, in_file = self._offsets[bisect_right(self._offsets, offset, key=lambda each: each[0]) - 1]
        return in_file + offset - joined

    def _sources(self) -> Iterator[Any]:
        for cell in self._cells:
            if cell.get("cell_type") == "markdown":
                yield cell.get("source")
            yield from (_at(each, "data", "text/html") for each in _outputs(cell))

    def _cell(self, cell: dict[str, Any]) -> str:
        if cell.get("cell_type") != "markdown":
            return "".join(self._output(cell, each) for each in _outputs(cell))

        def attached(found: re.Match[str]) -> str:
            picture = _as_address(_at(cell, "attachments", found[1].replace("%20", " ")))
            return f' data-attached="{picture}" {found[0]}' if picture else found[0]

        html = markdown.render(self.marks, *self._spans[id(cell.get("source"))])
        return re.sub(r"""src=["']attachment:([^"']*)""", attached, html)

    def _output(self, cell: dict[str, Any], output: dict[str, Any]) -> str:
        data, metadata = output.get("data"), cell.get("metadata")
        if html := _at(data, "text/html"):
            return directives.locked(self.marks.marked(*self._spans[id(html)], is_html=True), _OUTPUT)
        # These are where nbconvert, MyST-NB and Quarto look.
        has_text = (
            any(_at(output, "metadata", kind, "alt") for kind in _KINDS)
            or _at(output, "metadata", "alt")
            or _at(metadata, "alt")
            or _at(metadata, "mystnb", "image", "alt")
            or re.search(r"^#\| *fig-alt:", "".join(_strings(cell.get("source"))), re.MULTILINE)
        )
        if has_text or not (address := _as_address(data)):
            return ""
        start = next(each for kind in _KINDS for each in _strings(_at(data, kind))).span[0]
        mark = self.marks.add(Slot(start, lock=_OUTPUT, is_in_json=True))
        return f"<hr>{directives.as_tag(mark, {'src': address})}<hr>"


def _cells_of(text: str) -> list[dict[str, Any]]:
    def parse_string(whole: str, start: int, strict: bool) -> tuple[_String, int]:
        value, end = decoder.scanstring(whole, start, strict)  # type: ignore[attr-defined]
        string = _String(value)
        string.span = start, end - 1
        return string, end

    reader: Any = json.JSONDecoder()
    reader.parse_string = parse_string
    reader.scan_once = scanner.py_make_scanner(reader)  # type: ignore[attr-defined]
    try:
        cells = _at(reader.decode(text.replace("\ufeff", " ", text.startswith("\ufeff"))), "cells")
    except ValueError as error:
        raise MediaError(f"not a valid notebook ({error})") from None
    if not isinstance(cells, list):
        raise MediaError("not a notebook of version 4; open and save it in Jupyter")
    return [each for each in cells if isinstance(each, dict)]


def _offsets(text: str, string: _String, joined: int) -> Iterator[tuple[int, int]]:
    done = string.span[0]
    yield joined, done
    for escape in _PAIR_OR_ESCAPE.finditer(text, *string.span):
        joined += escape.start() - done + 1
        yield joined, (done := escape.end())


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _strings(value: Any) -> Sequence[_String]:
    """A notebook has a text either whole or as a list of its lines."""
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, _String)]


def _outputs(cell: dict[str, Any]) -> list[dict[str, Any]]:
    outputs = cell.get("outputs")
    return [each for each in outputs if isinstance(each, dict)] if isinstance(outputs, list) else []


def _as_address(bundle: Any) -> str | None:
    for kind in _KINDS:
        if content := re.sub(r"[^\w+/=]", "", "".join(_strings(_at(bundle, kind)))):
            return f"data:{kind};base64,{content}"
    return None
