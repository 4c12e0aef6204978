"""Lists and counts a library's files without a query: by date, place, folder and keyword."""

import calendar
import os
import sqlite3
from collections import Counter

from limner.errors import UsageError
from limner.library.filters import LISTED, UNDATED, Condition, taken_within
from limner.library.hits import wholes
from limner.library.records import Count, Hit
from limner.library.showing import place_name
from limner.library.tables import column, given_paths, paths_below

_ORDERS = {"path": "path", "date": "taken DESC, path", "support": "support, file"}


def list_files(
    database: sqlite3.Connection, where: Condition, order: str, count: int, offset: int
) -> list[Hit]:
    # Picking the page first spares the rows before it the joins.
    query = f"SELECT file FROM shown WHERE {where.sql} ORDER BY {_ORDERS[order]} LIMIT ? OFFSET ?"
    return wholes(database, column(database, query, [*where.values, min(count, 2**62), min(offset, 2**62)]))


def count_files(database: sqlite3.Connection, where: Condition) -> int:
    return database.execute(f"SELECT count(*) FROM shown WHERE {where.sql}", where.values).fetchone()[0]


def count_dates(database: sqlite3.Connection, where: Condition, within: str) -> list[Count]:
    if len(within) not in (0, 4, 7):
        raise UsageError(f"{within!r} is no year or month; write 2024 or 2024-07")
    where = where & taken_within(within, within) if within else where
    length = len(within) + 3 if within else 4
    query = (
        f"SELECT substr(taken, 1, {length}), count(*) FROM shown WHERE {where.sql} GROUP BY 1 ORDER BY 1 DESC"
    )
    rows = database.execute(query, where.values)
    # A file that has only its year is in none of that year's months.
    return [
        Count(date or UNDATED, _date_label(date), count) for date, count in rows if len(date) in (0, length)
    ]


def _date_label(date: str) -> str:
    if len(date) <= 4:
        return date or "No date"
    return f"{date[8:].lstrip('0')} {calendar.month_name[int(date[5:7])]} {date[:4]}".strip()


def count_places(database: sqlite3.Connection, where: Condition, within: str) -> list[Count]:
    """A level that has no name is passed over, so a town that a person gave no country is at the top."""
    query = f"SELECT country, region, town, count(*) FROM shown WHERE {where.sql} GROUP BY 1, 2, 3"
    counts: Counter[tuple[str, str]] = Counter()
    for *levels, count in database.execute(query, where.values):
        above = ""
        for name in filter(None, levels):
            if above == within:
                counts[place_name(name, above), name] += count
            above = place_name(name, above)
    return sorted(
        (Count(*names, count) for names, count in counts.items()), key=lambda each: (-each.count, each.label)
    )


def count_keywords(database: sqlite3.Connection, where: Condition, count: int) -> list[Count]:
    chosen = "" if where == LISTED else f"AND +file IN (SELECT file FROM shown WHERE {where.sql})"
    query = f"""SELECT name, count(*) FROM tags WHERE kind = 'keyword' {chosen}
        GROUP BY key ORDER BY 2 DESC, key LIMIT ?"""
    return [
        Count(name, name, found)
        for name, found in database.execute(query, [*where.values, min(count, 2**62)])
    ]


def count_folders(database: sqlite3.Connection, where: Condition, within: str | None) -> list[Count]:
    if within is None:
        given = given_paths(database)
        tops = [
            top
            for top in given
            if not any(top.startswith(each.rstrip(os.sep) + os.sep) for each in given if each != top)
        ]
        below = (where & Condition("path >= ? AND path < ?", paths_below(top)) for top in tops)
        counts = dict(zip(tops, (count_files(database, each) for each in below), strict=True))
    else:
        prefix, end = paths_below(within)
        where &= Condition("path >= ? AND path < ?", (prefix, end))
        rest = f"substr(path, {len(prefix) + 1})"
        query = (
            f"SELECT substr({rest}, 1, instr({rest}, ?)), count(*) FROM shown WHERE {where.sql} GROUP BY 1"
        )
        rows = database.execute(query, [os.fsencode(os.sep), *where.values])
        counts = {os.fsdecode(prefix + name[:-1]): count for name, count in rows if name}
    return [Count(path, os.path.basename(path) or path, count) for path, count in counts.items() if count]  # noqa: PTH119
