"""The filters that searching, browsing and counting share, as conditions on the table `shown`."""

import calendar
import datetime
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from limner.config import Kind
from limner.errors import UsageError
from limner.library.tables import paths_below
from limner.library.words import fold
from limner.media.walk import as_listed

Date = datetime.date | str
UNDATED = "none"


@dataclass(frozen=True)
class Condition:
    sql: str
    values: tuple[Any, ...] = ()

    def __and__(self, other: "Condition") -> "Condition":
        return Condition(f"{self.sql} AND {other.sql}", self.values + other.values)

    def __or__(self, other: "Condition") -> "Condition":
        return Condition(f"({self.sql} OR {other.sql})", self.values + other.values)


LISTED = Condition("leader IS NULL")  # A RAW file or a Live Photo's film is named by its picture's hit.


def condition(
    kind: Kind | None = None,
    folder: str | os.PathLike[str] | None = None,
    since: Date | None = None,
    until: Date | None = None,
    place: str | None = None,
    keyword: str | None = None,
    checked: bool | None = None,
) -> Condition:
    if kind not in (None, "image", "video"):
        raise UsageError(f"kind must be image or video, not {kind!r}")
    where = LISTED
    if kind:
        where &= Condition("shown.kind = ?", (kind,))
    if folder is not None:
        where &= Condition("path >= ? AND path < ?", paths_below(as_listed(Path(folder).expanduser())))
    if since is not None or until is not None:
        where &= taken_within(since, until)
    if place is not None:
        where &= tagged("place", place)
    if keyword is not None:
        where &= tagged("keyword", keyword)
    if checked is not None:
        where &= Condition(f"caption_from {'!=' if checked else '='} 'model'")
    return where


def tagged(kind: str, name: str) -> Condition:
    key = fold(name) or name.encode(errors="replace").decode()
    return Condition("shown.file IN (SELECT file FROM tags WHERE kind = ? AND key = ?)", (kind, key))


def taken_within(since: Date | None, until: Date | None) -> Condition:
    """Both ends count. A file that has only a year or a month passes if all of that does."""
    if UNDATED in (since, until):
        return Condition("taken = ''")
    first, last = "0" if since is None else _date_text(since), "9" if until is None else _date_text(until)
    if first > last + "~":
        raise UsageError(f"--since {since} is after --until {until}; swap them")
    for start in ("T00:00:00", "T00:00", "-01", "-01"):
        first = first.removesuffix(start)
    # "2024" takes in all that starts with it.
    where = Condition("taken >= ? AND taken < ?", (first, last + "~"))
    if len(last) > 4:
        year, month = last[:4], last[:7]
        has_month = len(last) == 7 or int(last[8:10]) == calendar.monthrange(int(year), int(last[5:7]))[1]
        has_year = has_month and month.endswith("12")
        where &= Condition("taken NOT IN (?, ?)", ("" if has_year else year, "" if has_month else month))
    return where


def _date_text(date: Date) -> str:
    text = date.isoformat() if isinstance(date, datetime.date) else str(date).strip()
    try:
        whole = datetime.datetime.fromisoformat(text + {4: "-01-01", 7: "-01"}.get(len(text), ""))
    except ValueError:
        raise UsageError(f"{text!r} is no date; write 2024, 2024-07 or 2024-07-31") from None
    return whole.isoformat()[: 10 if text.isdecimal() and len(text) == 8 else min(len(text), 19)]
