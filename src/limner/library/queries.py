"""Takes the place and the date out of a query such as "beach in Lisbon 2019"."""

import datetime
import re
import sqlite3
from collections.abc import Iterator

from limner.english.concepts import concepts_by_name
from limner.english.words import FUNCTION_WORDS
from limner.library.browsing import count_files
from limner.library.filters import LISTED, Condition, tagged, taken_within
from limner.library.records import Query
from limner.library.tables import column
from limner.library.words import fold, phrase, terms

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH = "|".join([*_MONTHS, "sept", *(name[:3] for name in _MONTHS)])
_YEAR = r"(?:18[3-9]\d|19\d\d|20\d\d)"
_DATE = re.compile(
    rf"(?:\b(?P<link>in|from|between|during|on|of|since|after|before|until)\s+(?:the\s+)?)?(?<![\w#$€£.:/-])"
    rf"(?:(?:(?P<day>[0-3]?\d)(?:st|nd|rd|th)?\.?\s+)?(?P<month>{_MONTH})\.?\s+(?:(?P<day_after>[0-3]?\d)(?:st|nd|rd|th)?,?\s+|of\s+)?)?"
    rf"(?P<year>{_YEAR})(?:(?P<decade>(?<=0)'?s)|\s*(?:-|\u2013|to|and)\s*(?P<last>{_YEAR})|(?P<rest>(?:-\d\d){{1,2}}))?(?![\w:/-]|\.\d)",
    re.IGNORECASE,
)
_LINKS = ("in", "at", "near", "around", "from", "to", "on")
_LONGEST_NAME, _MOST_WORDS = 6, 40  # words


def understand(database: sqlite3.Connection, typed: str) -> Query:
    query = _split(database, typed)
    if typed[:4].isdigit() and not count_files(database, implied(query, typed)):
        return Query(typed)  # It may be a "1967 Mustang".
    return query


def implied(query: Query, typed: str) -> Condition:
    """Return what a query's place and date ask for. A file whose own words hold them passes too."""

    def holding(term: str) -> Condition:
        in_shots = "SELECT content FROM moments WHERE id IN (SELECT rowid FROM shot_words(?))"
        return Condition(
            f"(file IN (SELECT rowid FROM file_words(?)) OR shown.content IN ({in_shots}))", (term, term)
        )

    where = LISTED
    if query.place:
        where &= tagged("place", query.place) | holding(phrase(query.place))
    if query.since or query.until:
        years = [term for term in terms(typed) if term not in terms(query.text) and term[1].isdigit()]
        where &= taken_within(query.since, query.until) | holding(" ".join(years) or '""')
    return where


def _split(database: sqlite3.Connection, query: str) -> Query:
    text, since, until = _without_date(query)
    words = text.split()
    if len(words) <= _MOST_WORDS:
        for first, last in _spans(len(words)):
            if (start := _start_of_place(words, first, last, bool(since or until))) is not None:
                key = fold(" ".join(words[first:last]))
                if names := column(
                    database, "SELECT name FROM tags WHERE kind = 'place' AND key = ? LIMIT 1", [key]
                ):
                    return Query(" ".join(words[:start] + words[last:]).strip(" ,"), names[0], since, until)
    return Query(text if since or until else query, None, since, until)


def _without_date(query: str) -> tuple[str, str | None, str | None]:
    matches = [each for each in _DATE.finditer(query) if int(each["year"]) <= datetime.date.today().year]
    if len(matches) != 1:
        return query, None, None
    [match], year = matches, int(matches[0]["year"])
    first = last = match["year"] + (match["rest"] or "")
    if match["month"]:
        month = next(at for at, name in enumerate(_MONTHS, 1) if name.startswith(match["month"].lower()))
        day = match["day"] or match["day_after"]
        first = last = f"{year}-{month:02}" + (f"-{int(day):02}" if day else "")
    elif match["decade"] or match["last"]:
        first, last = sorted([first, match["last"] or str(year + 9)])
    try:
        start = datetime.date.fromisoformat((first + "-01-01")[:10])
    except ValueError:
        return query, None, None
    text = " ".join(f"{query[: match.start()]} {query[match.end() :]}".split()).strip(" ,")
    match (match["link"] or "").lower():
        case "before":
            return text, None, str(start - datetime.timedelta(days=1))
        case "until":
            return text, None, last
        case "after":
            return text, _next_after(last), None
        case "since":
            return text, first, None
    return text, first, last


def _next_after(date: str) -> str:
    """Return the next year, month or day."""
    days = {4: 366, 7: 31, 10: 1}[len(date)]
    return str(datetime.date.fromisoformat((date + "-01-01")[:10]) + datetime.timedelta(days))[: len(date)]


def _spans(count: int) -> Iterator[tuple[int, int]]:
    """The longest come first, so that New York is not taken for York."""
    for length in range(min(count, _LONGEST_NAME), 0, -1):
        yield from ((first, first + length) for first in range(count - length, -1, -1))


def _start_of_place(words: list[str], first: int, last: int, has_date: bool) -> int | None:
    """Return where the words about a place start, if these may name one. "A nice bath" names none."""
    name, before = " ".join(words[first:last]), [word.lower() for word in words[:first]]
    has_capital = not name.islower()
    if name.lower() in FUNCTION_WORDS or (not has_capital and name.strip(",") in concepts_by_name()):
        return None
    if has_capital and before[-1:] == ["the"] and before[-2:-1] and before[-2] in _LINKS:
        return first - 2
    if (
        before
        and before[-1] in _LINKS
        and (has_capital or last == len(words) or words[last] in FUNCTION_WORDS)
    ):
        return first - 1
    return first if (has_capital and first > 0) or (has_date and last == len(words)) else None
