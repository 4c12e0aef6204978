"""A document of any kind that Limner reads: its page, and its text with alt texts put in."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from limner.alt import markdown
from limner.alt.expressions import imports_of
from limner.alt.generators import Site, parse_settings
from limner.alt.marks import Marks
from limner.alt.notebooks import Notebook
from limner.alt.page import Image, Page, read_page
from limner.errors import MediaError
from limner.media.reader import open_regular_file

SYNTAXES = {
    suffix: syntax
    for syntax, suffixes in {
        "html": ".html .htm .xhtml .shtml .liquid .njk .jinja .jinja2 .j2 .hbs .mustache .twig .gohtml",
        "markdown": ".md .markdown .mdown .mkd .mkdn .myst",
        "mdx": ".mdx",
        "quarto": ".qmd",
        "pandoc": ".rmd .rmarkdown",
        "rst": ".rst .rest",
        "notebook": ".ipynb",
    }.items()
    for suffix in suffixes.split()
}
_FRONT_MATTER = re.compile(
    r"\ufeff?(---|\+\+\+)[ \t]*\r?\n(?=\s*+(?:[\w\"'-][^\n:=]*[:=]|#|\[\w|\1))(.*?)^(?:\1|\.\.\.)[ \t]*\r?$",
    re.DOTALL | re.MULTILINE,
)
_MAY_HOLD_IMAGES = re.compile(
    r"(?i)!\\?\[|im(?:g|age)|fig|picture|photo|screenshot|thumbnail|<area|\{\{[<%]|\{%|\{\{ ?\w+\("
)


@dataclass(frozen=True, eq=False)
class Document:
    """A file as it was read.

    Attributes:
        path: The file, as the user would name it.
        place: The same, absolute, and with the links among its folders resolved.
        given: The file or the folder that the user named.
        root: No picture or page outside this folder is read.
    """

    path: Path
    place: Path
    given: Path
    root: Path
    site: Site
    content: bytes

    @cached_property
    def text(self) -> str:
        """Whatever is not UTF-8 passes through unchanged."""
        return self.content.decode(errors="surrogateescape")

    @cached_property
    def is_utf_8(self) -> bool:
        return not re.search("[\udc80-\udcff]", self.text)

    @property
    def syntax(self) -> str:
        return SYNTAXES.get(self.path.suffix.lower(), "rst")

    @cached_property
    def front_matter(self) -> dict[str, Any]:
        found = _FRONT_MATTER.match(self.text) if self.syntax != "rst" else None
        return parse_settings(found[2], ".yaml" if found[1] == "---" else ".toml") if found else {}

    @property
    def images(self) -> list[Image]:
        """Raises MediaError if the document cannot be parsed."""
        return self.page.images if _MAY_HOLD_IMAGES.search(self.text) else []

    @cached_property
    def page(self) -> Page:
        try:
            page = self._parse()
        except RecursionError:
            raise MediaError("its blocks are nested too deeply to read") from None
        title, language = (self._stated(*names) for names in (["title"], ["lang", "language", "locale"]))
        return replace(page, title=title or page.title, language=page.language or language)

    def insertions(self, texts: Mapping[Image, str]) -> list[tuple[int, str]]:
        """Return the offsets at which the texts go, in order, and how each is spelled there."""
        return sorted(
            (each.slot.offset, each.slot.insertion(text, self.is_utf_8)) for each, text in texts.items()
        )

    def with_texts(self, texts: Mapping[Image, str]) -> "Document":
        pieces, done = [], 0
        for offset, insertion in self.insertions(texts):
            pieces += [self.text[done:offset], insertion]
            done = offset
        return replace(self, content="".join([*pieces, self.text[done:]]).encode(errors="surrogateescape"))

    def misplaced(self, texts: Mapping[Image, str]) -> list[Image]:
        """Read the document again with the texts in it, and return the images that it does not do to fill."""
        try:
            old, new = self.page, self.with_texts(texts).page
        except MediaError:
            return list(texts)
        if [each.shown for each in old.images] != [
            each.shown for each in new.images
        ] or old.text.split() != new.text.split():
            return list(texts)
        return [
            before
            for before, after in zip(old.images, new.images, strict=True)
            if before in texts and after.alt is None
        ]

    def _parse(self) -> Page:
        syntax, site, text = self.syntax, self.site, self.text
        dialect = syntax if syntax in ("mdx", "quarto", "pandoc") else site.dialect
        if syntax == "notebook":
            notebook = Notebook(text, "commonmark" if dialect == "mdx" else dialect, site.shortcodes)
            page = read_page(notebook.html(), notebook.marks, site.variables)
            images = [replace(each, slot=notebook.in_file(each.slot)) for each in page.images]
            return replace(page, images=sorted(images, key=lambda each: each.slot.start))
        marks = Marks(text, dialect, site.shortcodes)
        start = found.end() if (found := _FRONT_MATTER.match(text)) else int(text.startswith("\ufeff"))
        if syntax == "rst":
            from limner.alt import rst  # Docutils is slow to import.

            html = rst.render(marks, text)
        else:
            html = (
                marks.marked(start, len(text), is_html=True)
                if syntax == "html"
                else markdown.render(marks, start)
            )
        return read_page(html, marks, {**site.variables, "page": self.front_matter, **imports_of(text)})

    def _stated(self, *names: str) -> str:
        values = (self.front_matter.get(name) for name in names)
        return " ".join(next((each for each in values if isinstance(each, str)), "").split())


def read_content(path: Path) -> bytes:
    with open_regular_file(path) as file:
        content = file.read()
    if b"\0" in content:
        raise MediaError("not a text file, or one in UTF-16; save it as UTF-8", str(path))
    return content
