"""Turns reStructuredText into marked HTML. Docutils parses it, and no directive is run."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from html import escape
from itertools import pairwise
from threading import Lock
from typing import Any
from unittest.mock import patch

from docutils import frontend, nodes, utils
from docutils.parsers import rst

from limner.alt import directives
from limner.alt.marks import IN_GRID, Marks
from limner.alt.slots import Slot, as_option
from limner.english.alt_text import is_placeholder

_OPENING = re.compile(r"\.\. +(?:\|[^|]+\| +)?[\w-]+ ?::")
_TABLE_BORDER = re.compile(r"=+(?: +=+)+\s*")
_NOT_FOR_HTML = re.compile(r"latex|pdf|man|texinfo|not html")
_LINES_A_PART = 200
_patching = Lock()


class _Found(nodes.Inline, nodes.Element):
    """A directive, with its `name`, its `line` and whatever was parsed in it."""


class _AnyOption(defaultdict[str, Callable[[str | None], str]]):
    def __bool__(self) -> bool:
        return True


class _Other(rst.Directive):
    has_content = True

    def run(self) -> list[nodes.Node]:
        name, first = self.name.lower(), self.content[0].strip() if self.content else ""
        node = _Found(name=name, line=self.lineno - 1, block=self.block_text, options=self.options)
        node["argument"] = self.arguments[0] if self.arguments else first
        is_shown = not directives.holds_code(name) and not (name == "only" and _NOT_FOR_HTML.fullmatch(first))
        if is_shown and name != "replace":
            self.state.nested_parse(self.content, self.content_offset, node)
        return [node]


class _Image(_Other):
    required_arguments = 1
    final_argument_whitespace = True
    option_spec = _AnyOption(lambda: lambda value: value or "")


def render(marks: Marks, text: str, fence: int | None = None) -> str:
    """Return the HTML of a document or, given the offset of its `fence`, of a block in Markdown."""
    lines = re.sub("[\v\f]", " ", text.removeprefix("\ufeff")).splitlines()
    first = 0 if fence is None else bisect_right(marks.line_starts, fence)
    parts = [(first + start, _parse(lines[start:end])) for start, end in pairwise(_cuts(lines))]
    return _Renderer(marks, parts).html()


def _cuts(lines: Sequence[str]) -> Iterator[int]:
    """Docutils copies the rest of its input at each directive, so a long document is parsed in parts."""
    yield (last := 0)
    is_in_table = False
    for number, (line, following) in enumerate(pairwise(lines), 1):
        if _TABLE_BORDER.fullmatch(line):
            is_in_table = bool(following.strip())
        is_boundary = not line.strip() and following.startswith(".. ") and not is_in_table
        if is_boundary and number - last > _LINES_A_PART:
            yield (last := number)
    yield len(lines)


def _parse(lines: Sequence[str]) -> nodes.document:
    def dispatch(name: str, *_: Any) -> tuple[type[_Other], list[Any]]:
        return _Image if name.lower() in directives.IMAGES else _Other, []

    document = utils.new_document("", _settings())
    # Docutils has one registry for the process, and no other hook. Sphinx replaces this function too.
    with _patching, patch.object(rst.directives, "directive", dispatch):
        rst.Parser().parse("\n".join(lines), document)
    return document


@cache
def _settings() -> Any:
    settings = frontend.get_default_settings(rst.Parser)
    settings.report_level = settings.halt_level = 5
    settings.file_insertion_enabled = settings.raw_enabled = False
    settings.line_length_limit = 2**31
    return settings


class _Renderer:
    def __init__(self, marks: Marks, parts: Sequence[tuple[int, nodes.document]]) -> None:
        self._marks, self._parts = marks, parts
        self._first = self._tables = 0  # the line at which this part starts; how many tables are open
        self._targets = {
            name: each.get("refuri", "")
            for _, part in parts
            for each in part.findall(nodes.target)
            for name in each["names"]
        }
        self._unused = {
            name.lower(): (first, each)
            for first, part in parts
            for each in part.findall(nodes.substitution_definition)
            for name in each["names"]
        }

    def html(self) -> str:
        pieces = []
        for first, part in self._parts:
            self._first = first
            pieces.append(self._children(part))
        # Other documents may use the rest.
        return "<hr>".join([*pieces, *map(self._substitute, list(self._unused))])

    def _substitute(self, name: str) -> str:
        """An image is taken where it is first used, since the words around it are there."""
        if name not in self._unused:
            return ""
        outer = self._first, self._tables
        (self._first, definition), self._tables = self._unused.pop(name), 0
        html = self._children(definition)
        self._first, self._tables = outer
        return html

    def _children(self, node: nodes.Element) -> str:
        return "".join(map(self._node, node.children))

    def _node(self, node: nodes.Node) -> str:
        match node:
            case _Found():
                return self._directive(node)
            case nodes.substitution_reference():
                return self._substitute(node["refname"].lower())
            case nodes.reference():
                address = node.get("refuri") or self._targets.get(node.get("refname", ""), "")
                return f'<a href="{escape(address)}">{self._children(node)}</a>'
            case nodes.field_list() if isinstance(node.parent, _Found) and not node.next_node(_Found):
                return ""  # a directive's options
            case nodes.title():
                return f"<h2>{self._children(node)}</h2>"
            case nodes.table():
                self._tables += 1
                html = self._children(node)
                self._tables -= 1
                return html
            case nodes.problematic():  # One of Sphinx's roles, which docutils does not know
                return escape(re.sub(r"^:[\w:-]+:|<[^<>]*>|[`~]", "", node.astext()))
            case nodes.system_message() | nodes.Invisible() | nodes.FixedTextElement():
                return ""
            case nodes.Element():
                return (
                    self._children(node)
                    if isinstance(node, nodes.Inline)
                    else f"<hr>{self._children(node)}<hr>"
                )
        return escape(node.astext())

    def _directive(self, node: _Found) -> str:
        name, line = node["name"], self._first + node["line"]
        if name in directives.IMAGES:
            return self._image(node, line)
        if name == "raw" and "html" in node["argument"].split():
            end = self._start_of(line + len(node["block"].splitlines()))
            html = self._marks.marked(self._start_of(line), end, is_html=True).partition("html")[2]
            return directives.locked(html, IN_GRID) if self._tables else html
        if name == "csv-table":  # Its cells are parsed only when the site is built.
            slot = Slot(self._start_of(line), lock="it is in a CSV table", is_in_source=True)
            cells = re.findall(r'(?:image|figure):: +([^\s",]+)([^",]*)', node["block"])
            bare = [source for source, options in cells if ":alt:" not in options]
            return "".join(directives.as_tag(self._marks.add(slot), {"src": each}) for each in bare)
        html = self._children(node)
        return html if directives.holds_prose(name) else directives.as_unknown(name, html)

    def _image(self, node: _Found, line: int) -> str:
        options = dict(node["options"])
        source = "".join(each.strip() for each in node["argument"].replace("\\ ", " ").splitlines())
        # Without the option, a substitution's name is its text.
        if not re.search(r"^\s*:alt:", node["block"], re.M | re.I) and is_placeholder(
            options.get("alt", ""), source
        ):
            options.pop("alt", None)
        target = options.get("target", "")
        if target.endswith("_"):
            target = self._targets.get(nodes.fully_normalize_name(target.strip("`_")), "#")
        mark = self._marks.add(self._slot(line, node["argument"]))
        return directives.as_figure(mark, source, options, self._children(node), escape(target))

    def _slot(self, number: int, argument: str) -> Slot:
        """The option goes after the address, as far indented as the rest of the directive."""
        start, first = self._start_of(number), self._line(number)
        opening = _OPENING.search(first)
        if self._tables or not opening:
            return Slot(start, lock=IN_GRID, is_in_source=True)
        margin = re.sub(r"[^\t]", " ", first[: opening.start()].lstrip("\ufeff"))
        last = number + len(argument.splitlines()) - bool(first[opening.end() :].strip())
        indents = []
        for each in range(number + 1, len(self._marks.line_starts)):
            if (line := self._line(each)).strip():
                indent = line[: len(line) - len(line.lstrip(" \t"))]
                if len(indent.expandtabs()) <= len(margin.expandtabs()):
                    break
                indents.append(indent)
        indent = min(indents, key=lambda each: len(each.expandtabs()), default=margin + "   ")
        content = self._line(last).rstrip("\r\n")
        line_end = self._line(last)[len(content) :] or self._marks.line_end
        offset = self._start_of(last) + len(content)
        return Slot(start, offset, f"{line_end}{indent}:alt: ", "", as_option, is_in_source=True)

    def _start_of(self, line: int) -> int:
        starts = self._marks.line_starts
        return starts[line] if line < len(starts) else len(self._marks.text)

    def _line(self, number: int) -> str:
        return self._marks.text[self._start_of(number) : self._start_of(number + 1)]
