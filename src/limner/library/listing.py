"""Formats a search's hits as text, JSONL, CSV, or a contact sheet in HTML."""

from collections.abc import Sequence
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

from limner.jobs.inputs import file_key
from limner.jobs.records import timestamp
from limner.jobs.writers import CsvWriter, JsonlWriter
from limner.library.records import Hit
from limner.media.moments import Moment
from limner.reports.html import thumbnail, whole_page
from limner.reports.names import link_from, short_names
from limner.text import as_alt_text, printable

_COLUMNS = ["path", "kind", "score", "caption", "start", "end", "keywords", "taken", "caption_from"]
_LATER_COLUMNS = ["place", "title", "tags", "said", "companions"]  # Last, for programs that count columns.


def format_hits(
    groups: Sequence[Sequence[Hit]],
    form: str,
    title: str,
    numbered: bool,
    output: Path | None = None,
    dated: bool = False,
) -> str:
    """With `numbered`, each record says which of the groups it is in. A sheet's links start from `output`.

    With `dated`, a line of text goes on with the date and the place.
    """
    if form == "text":
        return "\n".join("".join(_as_line(hit, dated) for hit in group) for group in groups)
    if form == "html":
        names = short_names(Path(hit.path) for group in groups for hit in group)
        figure = partial(_as_figure, names=names, folder=output and Path(file_key(str(output))).parent)
        sheets = (f'<div class="items">\n{"".join(map(figure, group))}</div>\n' for group in groups)
        is_poor = any(groups) and not groups[0][0].is_good
        remark = "<p>Nothing matches well; these are only the nearest.</p>\n" * is_poor
        return whole_page(printable(title), remark + "<hr>\n".join(sheets))
    records: list[dict[str, Any]] = [
        hit.to_record() | ({"group": number} if numbered else {})
        for number, group in enumerate(groups, 1)
        for hit in group
    ]
    if form == "jsonl":
        return JsonlWriter().document(records)
    joined = [
        each | {name: ", ".join(each.get(name, ())) for name in ("tags", "companions")} for each in records
    ]
    return CsvWriter(columns=_COLUMNS + ["group"] * numbered + _LATER_COLUMNS).document(joined)


def _as_line(hit: Hit, dated: bool) -> str:
    cells = [hit.path, "" if hit.start is None else timestamp(hit.start), f"{hit.score:.3f}", hit.caption]
    cells += [hit.taken or "", hit.place or ""] if dated else []
    return "\t".join(map(printable, cells + _remarks(hit))) + "\n"


def _remarks(hit: Hit) -> list[str]:
    said = [f'"{as_alt_text(hit.said)}"'] if hit.said else []
    return said + [f"with {Path(each).name}" for each in hit.companions]


def _as_figure(hit: Hit, names: dict[Path, str], folder: Path | None) -> str:
    """People pass a sheet on, so it must not tell where the file lies."""
    path = Path(hit.path)
    source: Path | Moment = path
    link, place = link_from(folder, path), printable(names[path])
    if hit.start is not None and hit.end is not None:
        source, link, place = (
            Moment(path, (hit.start, hit.end)),
            link and f"{link}#t={hit.start}",
            f"{place} at {timestamp(hit.start)}",
        )
    place = " · ".join([place, *map(printable, _remarks(hit))])
    picture = f'<img alt="{escape(printable(path.name))}" src="{thumbnail(source)}">'
    if link:
        picture = f'<a href="{escape(link)}">{picture}</a>'
    return (
        f"<figure>{picture}"
        f'<figcaption><strong dir="auto">{escape(hit.caption)}</strong>'
        f"<small>{hit.score:.3f} · {escape(place)}</small></figcaption></figure>\n"
    )
