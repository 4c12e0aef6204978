"""Finds the images that lack alt text in HTML and Markdown, and inserts it without touching anything else.

Parsers say what a document means, but not where each part stands. So everything that looks like an image is
given a numbered mark, and the marks that the parsers then find on real images are the places to fill.
"""

import html
import re
from collections.abc import Mapping
from dataclasses import dataclass
from html.parser import HTMLParser

from markdown_it import MarkdownIt

_MARK = "limner8d1f0c"  # No document holds this by chance.
_TAG = r"<img(?=[\s/>])"
_BRACKETS = r"!\[(?=[ \t]*\])"
_FRONT_MATTER = re.compile(r"\ufeff?(---|\+\+\+)\r?\n.*?\n\1[ \t]*(?:\r?\n|\Z)", re.DOTALL)


@dataclass(frozen=True)
class Gap:
    """An image without alt text.

    Attributes:
        offset: Where in the document the text belongs.
        source: The image's address, or "" if it has none.
        is_tag: Whether it is an HTML tag, and not Markdown's brackets.
    """

    offset: int
    source: str
    is_tag: bool


def find_gaps(text: str, is_markdown: bool) -> list[Gap]:
    """Return the images that need alt text, in order."""
    front_matter = _FRONT_MATTER.match(text)
    start = front_matter.end() if front_matter else 0
    pattern = re.compile(f"{_TAG}|{_BRACKETS}" if is_markdown else _TAG, re.IGNORECASE)

    def with_mark(found: re.Match[str]) -> str:
        mark = f"{_MARK}x{start + found.end()}"
        return f"{found[0]}{mark}" if found[0] == "![" else f"{found[0]} {mark}"

    marked = pattern.sub(with_mark, text[start:].replace("\ufeff", "\n"))
    finder = _GapFinder()
    finder.feed(MarkdownIt().enable("table").render(marked) if is_markdown else marked)
    return sorted(finder.gaps, key=lambda gap: gap.offset)


class _GapFinder(HTMLParser):
    # Browsers show the content of these as text, or not at all.
    CDATA_CONTENT_ELEMENTS = ("script", "style", "textarea", "title", "xmp", "iframe", "noembed", "noframes")  # type: ignore[misc]

    def __init__(self) -> None:
        super().__init__()
        self.gaps: set[Gap] = set()
        self._code_depth = 0

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._code_depth += tag in ("pre", "code")
        if tag != "img" or self._code_depth:
            return
        values = {name: (value or "").strip() for name, value in reversed(attrs)}  # The first of two counts.
        source = values.get("data-src") or values.get("src") or values.get("srcset", "").partition(" ")[0]
        if offset := _offset_in(values.get("alt", "")):
            self.gaps.add(Gap(offset, source, is_tag=False))
        elif attrs and (offset := _offset_in(attrs[0][0])) and not _is_settled(values):
            self.gaps.add(Gap(offset, source, is_tag=True))

    def handle_endtag(self, tag: str) -> None:
        self._code_depth -= bool(self._code_depth) and tag in ("pre", "code")

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        """A browser takes "<![" for a comment, where Python's parser would raise an error."""
        return self.parse_bogus_comment(i)


def _offset_in(mark: str) -> int | None:
    found = re.fullmatch(rf"{_MARK}x(\d+)", mark)
    return int(found[1]) if found else None


def _is_settled(attributes: Mapping[str, str]) -> bool:
    """Whether a tag has a text, gets one from a template, as with `:alt`, or is marked as decoration."""
    return (
        any(re.search(r"(?:^|[:\[.])alt\b|^aria-label", name) for name in attributes)
        or attributes.get("role") in ("presentation", "none")
        or attributes.get("aria-hidden") == "true"
    )


def fill_gaps(text: str, captions: Mapping[Gap, str]) -> str:
    """Return the document with each caption in its gap, escaped so that it stays text."""
    pieces, done = [], 0
    for gap in sorted(captions, key=lambda each: each.offset):
        caption = " ".join(captions[gap].split())
        pieces += [text[done : gap.offset], _as_attribute(caption) if gap.is_tag else _as_markdown(caption)]
        done = gap.offset
    return "".join([*pieces, text[done:]])


def _as_attribute(caption: str) -> str:
    # ASCII suits a page in any encoding. The others would be read by a template engine or a Markdown table.
    escaped = re.sub(r"[^ -~]|[{}|`$\\]", _as_entity, html.escape(caption, quote=False))
    return ' alt="' + escaped.replace('"', "&quot;") + '"'


def _as_markdown(caption: str) -> str:
    """Every dialect of Markdown knows the first escapes. Only entities are safe for the rest."""
    return re.sub(r"[\\*_\[\]]", r"\\\g<0>", re.sub(r"[&<>{}|`~^$]|^@", _as_entity, caption))


def _as_entity(found: re.Match[str]) -> str:
    return f"&#{ord(found[0])};"
