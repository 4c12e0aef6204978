"""The tables of what is said in a library's videos. A track is one set of subtitles, or one transcript.

Subtitles belong to a file, since copies of a video may lie beside different ones. A transcript belongs to the
content, so that a video which is moved or copied is not listened to again.
"""

import json
import os
import sqlite3
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from limner.library.records import Said
from limner.library.tables import at_or_below
from limner.library.words import searchable
from limner.speech.lines import Line

SUBTITLES, PARTIAL, HEARD = "subtitles", "forced subtitles", "heard"  # a track's `source`
# It joins each track to the files that it is true of.
FILES_AND_TRACKS = "files JOIN tracks ON tracks.content = files.content AND ifnull(file, files.id) = files.id"


class Video(NamedTuple):
    file: int
    content: int
    path: str


def videos_in(database: sqlite3.Connection, roots: Sequence[str]) -> list[Video]:
    videos = "SELECT file, content, path FROM shown WHERE leader IS NULL AND kind = 'video' AND path"
    query = f"{videos} = ? UNION ALL {videos} >= ? AND path < ?"  # With OR, SQLite would read every row.
    rows = {row["file"]: row for root in roots for row in database.execute(query, at_or_below(root))}
    return [Video(file, row["content"], os.fsdecode(row["path"])) for file, row in rows.items()]


def add_track(
    database: sqlite3.Connection, video: Video, source: str, name: str, stream: int | None = None
) -> int:
    cells = [video.content, None if source == HEARD else video.file, source, name, stream]
    query = "INSERT INTO tracks (content, file, source, name, stream) VALUES (?, ?, ?, ?, ?)"
    return database.execute(query, cells).lastrowid or 0


def add_lines(database: sqlite3.Connection, track: int, lines: Iterable[Line]) -> None:
    """Lines that follow each other get ids that do, by which a search finds a line's neighbours."""
    for start, end, text, times in lines:
        cells = [track, start, end, text, json.dumps(times) if times else None]
        line = database.execute("INSERT INTO lines VALUES (NULL, ?, ?, ?, ?, ?)", cells).lastrowid
        database.execute("INSERT INTO line_words (rowid, text) VALUES (?, ?)", [line, searchable(text)])


def transcript(database: sqlite3.Connection, file: int) -> list[Said]:
    """Return the lines of one track, since others repeat it: full subtitles if there are any."""
    best = f"""SELECT tracks.id FROM {FILES_AND_TRACKS}
        WHERE files.id = ? AND EXISTS (SELECT 1 FROM lines WHERE track = tracks.id)
        ORDER BY source != '{SUBTITLES}', source != '{HEARD}', tracks.id LIMIT 1"""
    query = f'SELECT start, "end", text FROM lines WHERE track = ({best}) ORDER BY start, id'
    return [Said(*row) for row in database.execute(query, [file])]
