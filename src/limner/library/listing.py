"""Formats a search's hits as text, JSONL, CSV, or a contact sheet in HTML."""

from collections.abc import Sequence
from html import escape
from pathlib import Path

from limner.jobs.records import timestamp
from limner.jobs.writers import CsvWriter, JsonlWriter
from limner.library.search import Hit
from limner.media.moments import Moment
from limner.reports.html import thumbnail, whole_page
from limner.text import printable

_COLUMNS = ["path", "kind", "score", "caption", "start", "end", "keywords", "taken", "caption_from"]


def format_hits(groups: Sequence[Sequence[Hit]], form: str, title: str, numbered: bool) -> str:
    """With `numbered`, each record says which of the groups it is in."""
    if form == "text":
        return "\n".join("".join(map(_as_line, group)) for group in groups)
    if form == "html":
        sheets = (f'<div class="items">\n{"".join(map(_as_figure, group))}</div>\n' for group in groups)
        is_poor = any(groups) and not groups[0][0].is_good
        remark = "<p>Nothing matches well; these are only the nearest.</p>\n" * is_poor
        return whole_page(printable(title), remark + "<hr>\n".join(sheets))
    records = [
        hit.to_record() | ({"group": number} if numbered else {})
        for number, group in enumerate(groups, 1)
        for hit in group
    ]
    return (CsvWriter(columns=_COLUMNS + ["group"] * numbered) if form == "csv" else JsonlWriter()).document(
        records
    )


def _as_line(hit: Hit) -> str:
    time = "" if hit.start is None else timestamp(hit.start)
    return "\t".join(map(printable, [hit.path, time, f"{hit.score:.3f}", hit.caption])) + "\n"


def _as_figure(hit: Hit) -> str:
    path = Path(hit.path)
    source: Path | Moment = path
    link, place = path.as_uri(), printable(hit.path)
    if hit.start is not None and hit.end is not None:
        source, link, place = (
            Moment(path, (hit.start, hit.end)),
            f"{link}#t={hit.start}",
            f"{place} at {timestamp(hit.start)}",
        )
    picture = f'<img alt="{escape(printable(path.name))}" src="{thumbnail(source)}">'
    return (
        f'<figure><a href="{escape(link)}">{picture}</a>'
        f'<figcaption><strong dir="auto">{escape(hit.caption)}</strong>'
        f"<small>{hit.score:.3f} · {escape(place)}</small></figcaption></figure>\n"
    )
