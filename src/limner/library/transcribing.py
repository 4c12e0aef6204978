"""Has Whisper listen to a library's videos that have no subtitles, and saves what it hears as it goes."""

import logging
import os
import sqlite3
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from PIL import Image

from limner.errors import MediaError, UsageError, install_hint
from limner.jobs.contents import has_changed
from limner.library.spoken import FILES_AND_TRACKS, HEARD, SUBTITLES, Video, add_lines, add_track
from limner.library.tables import column
from limner.media.reader import open_media
from limner.progress import track as with_progress
from limner.speech.sound import sound_tracks
from limner.store.database import transaction
from limner.text import as_valid_text

log = logging.getLogger(__name__)


class Transcriber:
    """Loads a Whisper model, so that a wrong name fails before anything is indexed.

    A transcript by another model, or in another language, is replaced only if one of the two is named.
    """

    def __init__(self, model: str | os.PathLike[str] | None, language: str | None) -> None:
        if not find_spec("faster_whisper"):
            raise UsageError(f"listening needs an extra: {install_hint('listen')}")
        if model == "":
            raise UsageError("--listen-model is empty; give it a value, or leave it out")
        from limner.speech.conversion import DEFAULT_MODEL
        from limner.speech.whisper import Whisper

        name = os.fspath(model or DEFAULT_MODEL)
        name = str(folder.resolve()) if os.path.isdir(folder := Path(name).expanduser()) else name  # noqa: PTH112
        self._whisper = Whisper(name, language)
        self._name = as_valid_text(f"{name} ({language})" if language else name)
        self._replaces = bool(model or language)

    def run(self, database: sqlite3.Connection, videos: Sequence[Video]) -> int:
        """Return the number of videos that were listened to. One whose sound is broken gets a warning."""
        waiting = {each.content: each for each in videos if self._is_waiting(database, each)}.values()
        if not waiting:
            return 0
        minutes = {each: _minutes(database, each) for each in waiting}
        steps = (_steps(self._listen(database, video), count) for video, count in minutes.items())
        for _ in with_progress(chain.from_iterable(steps), "Listening, in minutes", sum(minutes.values())):
            pass
        return sum(not self._is_waiting(database, each) for each in waiting)

    def _is_waiting(self, database: sqlite3.Connection, video: Video) -> bool:
        query = f"SELECT source, name, is_done FROM {FILES_AND_TRACKS} WHERE files.id = ?"
        tracks = database.execute(query, [video.file]).fetchall()
        if any(each["source"] == SUBTITLES for each in tracks):
            return False
        heard = [each for each in tracks if each["source"] == HEARD]
        return not heard or any(not each["is_done"] or self._outdates(each["name"]) for each in heard)

    def _outdates(self, name: str) -> bool:
        return self._replaces and name != self._name

    def _listen(self, database: sqlite3.Connection, video: Video) -> Iterator[float]:
        """Yield how far the video has been listened to, in seconds."""
        query = "SELECT stamp, digest FROM files JOIN contents ON contents.id = content WHERE files.id = ?"
        known = database.execute(query, [video.file]).fetchone()
        try:
            if not known or has_changed(video.path, *known):
                raise MediaError("it has changed since it was indexed; run this again")
            with open_media(video.path) as (file, _):
                tracks = self._open_tracks(database, video, _streams(file, video))
                for track in tracks:
                    assert not isinstance(file, Image.Image)
                    yield from self._listen_to_track(database, video, file, track)
        except MediaError as error:
            log.warning("%s: it was not listened to: %s", video.path, error.cause)

    def _open_tracks(
        self, database: sqlite3.Connection, video: Video, streams: list[int]
    ) -> list[sqlite3.Row]:
        """Return a row for each sound track that is not done. A video without sound gets one that is."""
        heard = f"FROM tracks WHERE content = ? AND source = '{HEARD}'"
        with transaction(database):
            names = column(database, f"SELECT name {heard}", [video.content])
            if not names or any(map(self._outdates, names)):
                database.execute(f"DELETE {heard}", [video.content])
                for stream in streams:
                    add_track(database, video, HEARD, self._name, stream)
                if not streams:
                    _finish(database, add_track(database, video, HEARD, self._name))
            return database.execute(
                f"SELECT * {heard} AND NOT is_done ORDER BY id", [video.content]
            ).fetchall()

    def _listen_to_track(
        self, database: sqlite3.Connection, video: Video, file: BinaryIO, track: sqlite3.Row
    ) -> Iterator[float]:
        from limner.speech.listening import listen

        reached = track["heard_until"]
        try:
            for lines, until in listen(file, track["stream"], self._whisper, reached):
                with transaction(database):
                    query = (
                        "UPDATE tracks SET heard_until = ? WHERE id = ? AND heard_until = ? AND NOT is_done"
                    )
                    if not database.execute(query, [until, track["id"], reached]).rowcount:
                        return  # Another process is ahead on this track.
                    add_lines(database, track["id"], lines)
                yield (reached := until)
        except MediaError as error:
            log.warning("%s, track %d: %s", video.path, track["stream"], error.cause)
        _finish(database, track["id"])


def _streams(file: Image.Image | BinaryIO, video: Video) -> list[int]:
    try:
        return [] if isinstance(file, Image.Image) else sound_tracks(file)
    except MediaError as error:
        log.warning("%s: %s", video.path, error.cause)
        return []


def _finish(database: sqlite3.Connection, track: int) -> None:
    database.execute("UPDATE tracks SET is_done = 1 WHERE id = ?", [track])


def _minutes(database: sqlite3.Connection, video: Video) -> int:
    [seconds] = column(database, 'SELECT max("end") FROM moments WHERE content = ?', [video.content])
    return max(round((seconds or 0) / 60), 1)


def _steps(times: Iterator[float], minutes: int) -> Iterator[int]:
    """Yield once for each of a video's minutes, as the times pass it."""
    passed = 0
    for time in times:
        reached = max(passed, min(int(time / 60), minutes - 1))
        yield from range(passed, reached)
        passed = reached
    yield from range(passed, minutes)
