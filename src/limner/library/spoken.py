"""The library's side of what is said in videos: subtitles, listening, and the search of both."""

import sqlite3
from typing import NamedTuple

from limner.errors import MediaError, UsageError
from limner.library.records import Said


class Video(NamedTuple):
    file: int
    content: int
    path: str


class Match(NamedTuple):
    """`share` is that of the query's words which were said. With `leads`, several were said together."""

    said: Said
    share: float
    leads: bool


def update_subtitles(database: sqlite3.Connection, videos: list[Video], again: bool) -> None:
    """Bring the subtitles of some videos up to date."""


def check_listening(model: str | None) -> None:
    raise UsageError("this install cannot listen")


def listen(database: sqlite3.Connection, videos: list[Video], model: str | None) -> list[MediaError]:
    return []


def find_spoken(database: sqlite3.Connection, query: str) -> dict[int, Match]:
    return {}


def transcript(database: sqlite3.Connection, file: int) -> list[Said]:
    query = """SELECT start, "end", text FROM lines JOIN tracks ON tracks.id = track
        WHERE content = (SELECT content FROM files WHERE id = ?1) AND ifnull(file, ?1) = ?1 ORDER BY start"""
    return [Said(*row) for row in database.execute(query, [file])]
