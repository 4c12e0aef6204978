"""A report as a page for the person who finishes the work, and as annotations for GitHub."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from html import escape
from itertools import groupby
from pathlib import Path

from limner.alt.results import AltReport, MissingAlt
from limner.errors import MediaError
from limner.media.reader import open_regular_file
from limner.reports.html import thumbnail, whole_page
from limner.text import as_valid_text, printable, without_place

_TITLE, _LEFT = "Alt text", "Left for you"
_CONTEXT = 140  # characters on each side


def report_page(report: AltReport, is_written: bool) -> str:
    """Return one self-contained page. What is left comes first."""
    preview = cache(thumbnail)
    left, filled = ([each for each in report.images if bool(each.left) is flag] for flag in (True, False))

    def section(heading: str, images: Sequence[MissingAlt]) -> str:
        pages = [list(group) for _, group in groupby(images, key=lambda each: each.document)]
        return f"<h2>{heading}: {len(images):,}</h2>\n" + "".join(
            f'<h3>{escape(page[0].title or page[0].document.name)}</h3>\n<div class="items">\n'
            + "".join(_figure(each, preview(each.picture) if each.picture else None) for each in page)
            + "</div>\n"
            for page in pages
        )

    problems = [f"{_name(each.path or '')}: {each.cause}" for each in report.failed]
    problems += [f"{_name(each)}: not read" for each in report.unread]
    listed = "".join(f"<li>{escape(each)}</li>\n" for each in problems)
    body = section(_LEFT, left) + section("Filled in" if is_written else "To fill in", filled)
    body += f"<h2>Not read or not written: {len(problems):,}</h2>\n<ul>{listed}</ul>\n" if problems else ""
    return as_valid_text(whole_page(_TITLE, body))


def is_report(path: Path) -> bool:
    """Whether a file is an earlier report, and so may be replaced."""
    with suppress(MediaError), open_regular_file(path) as file:
        return f"<h1>{_TITLE}</h1>\n<h2>{_LEFT}".encode() in file.read(8192)
    return False


def _figure(image: MissingAlt, preview: str | None) -> str:
    source = escape(image.source[:100])
    picture = f'<img alt="The picture on line {image.line}" src="{preview}">' if preview else ""
    text = {None: "", "": 'Decoration: alt=""'}.get(image.caption, image.caption or "")
    why = f"<p>{escape(image.left[0].upper() + image.left[1:])}.</p>" if image.left else ""
    context = f"…{image.before[-_CONTEXT:]} [image] {image.after[:_CONTEXT]}…"
    return (
        f'<figure>{picture}<figcaption><strong dir="auto">{escape(text)}</strong>{why}'
        f"<small><code>{escape(_name(image.document))}:{image.line}</code> · {source}</small>"
        f'<small dir="auto"><b>{escape(image.heading)}</b> {escape(context)}</small></figcaption></figure>\n'
    )


def _name(path: str | os.PathLike[str]) -> str:
    """A page that may be shared names no place outside the working folder."""
    file = Path(path)
    return without_place(str(file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file))


def annotations(report: AltReport) -> Iterator[str]:
    """Yield the workflow commands that show each finding on its line of a pull request."""

    def command(file: object, message: str, line: int = 1) -> str:
        name = printable(str(file)).replace("%", "%25").replace(":", "%3A").replace(",", "%2C")
        return f"::error file={name},line={line},title=Alt text::{printable(message).replace('%', '%25')}"

    yield from (command(each.document, each.message, each.line) for each in report.images if each.left)
    yield from (command(each, "not read, and it may hold images; pass --exclude") for each in report.unread)
    yield from (command(each.path, each.cause) for each in report.failed)
