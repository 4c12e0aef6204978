"""Keeps a library's subtitles in step with the files beside its videos, and with the tracks inside them."""

import json
import logging
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from PIL import Image

from limner.errors import MediaError
from limner.jobs.contents import text_digest
from limner.jobs.progress import progress_folder
from limner.jobs.sidecar_log import SidecarLog
from limner.library.spoken import PARTIAL, SUBTITLES, Video, add_lines, add_track
from limner.library.tables import AMONG, WHOLE, as_list, column
from limner.media.reader import media_digest, open_media
from limner.progress import track as with_progress
from limner.speech.cues import spoken_lines
from limner.speech.lines import Line
from limner.speech.own_captions import follows_shots, reads_like_captions
from limner.speech.subtitle_names import SubtitleFolder
from limner.speech.subtitles import Track, read_file, read_tracks
from limner.store.database import transaction
from limner.store.files import current_stamp
from limner.text import as_valid_text

log = logging.getLogger(__name__)


def update_subtitles(database: sqlite3.Connection, videos: Sequence[Video], again: bool) -> int:
    """Read the subtitles of videos that are new, or whose files have changed. Count those that have any."""
    query = f"SELECT file, stamp FROM subtitle_stamps WHERE file {AMONG}"
    known = {} if again else dict(database.execute(query, [as_list(each.file for each in videos)]).fetchall())
    stamps = ((video, paths, _stamp(video, paths)) for video, paths in _with_files(videos))
    changed = [(video, paths, stamp) for video, paths, stamp in stamps if known.get(video.file) != stamp]
    count = 0
    for video, paths, stamp in with_progress(changed, "Subtitles", len(changed)) if changed else ():
        try:
            tracks = _spoken_tracks(database, video, paths)
        except MediaError:  # Its drive is unplugged, or indexing has reported it. What was read stays.
            continue
        with transaction(database):
            if not column(database, "SELECT 1 FROM files WHERE id = ? AND content = ?", video[:2]):
                continue  # Another process has seen it go.
            database.execute("DELETE FROM tracks WHERE file = ?", [video.file])
            for each in tracks:
                source = PARTIAL if each.is_partial else SUBTITLES
                add_lines(database, add_track(database, video, source, as_valid_text(each.name)), each.cues)
            database.execute("REPLACE INTO subtitle_stamps VALUES (?, ?)", [video.file, stamp])
        count += bool(tracks)
    return count


def _with_files(videos: Sequence[Video]) -> Iterator[tuple[Video, list[Path]]]:
    by_folder: dict[str, list[Video]] = defaultdict(list)
    for video in videos:
        by_folder[os.path.dirname(video.path)].append(video)  # noqa: PTH120 (An archive has many.)
    for folder, inside in by_folder.items():
        subtitles = SubtitleFolder(Path(folder))
        for video in inside:
            yield video, subtitles.files_of(Path(video.path))


def _stamp(video: Video, paths: list[Path]) -> str:
    return text_digest([video.content, [[each.name, current_stamp(str(each))] for each in paths]])


def _spoken_tracks(database: sqlite3.Connection, video: Video, paths: list[Path]) -> list[Track]:
    """Return the tracks that hold speech, with their cues made into lines. A broken one gets a warning."""
    with open_media(video.path) as (file, _):
        inside = [] if isinstance(file, Image.Image) else read_tracks(file)
    found: list[tuple[Track, Path | None]] = []
    for path in paths:
        try:
            found.append((read_file(path, Path(video.path)), path))
        except MediaError as error:
            log.warning("%s: %s", path, error.cause)
    tracks = []
    for each, place in [*found, *((each, None) for each in inside)]:
        name = place or f"{video.path}, {each.name}"
        if each.damaged:
            log.warning("%s: %d of its subtitles are damaged, and are left out", name, each.damaged)
        if each.cues and _is_limners_own(each.cues, _shots(database, video), place, video):
            log.info("%s: these are Limner's own captions, so they do not count as said", name)
        elif lines := spoken_lines(each.cues):
            tracks.append(each._replace(cues=lines))
    return tracks


def _shots(database: sqlite3.Connection, video: Video) -> list[Line]:
    query = f'SELECT start, "end", caption, keywords FROM moments WHERE content = ? AND start != {WHOLE}'
    rows = database.execute(query, [video.content])
    return [Line(start, end, " ".join([caption, *json.loads(words)])) for start, end, caption, words in rows]


def _is_limners_own(cues: list[Line], shots: list[Line], path: Path | None, video: Video) -> bool:
    """What a job has left behind also tells those of a model that writes in its own way."""
    was_output = path is not None and os.path.isdir(progress_folder(path))  # noqa: PTH112
    if follows_shots(cues, shots) and (was_output or reads_like_captions(cues, shots)):
        return True
    return path is not None and _was_logged(path, video)


def _was_logged(path: Path, video: Video) -> bool:
    sidecars = SidecarLog(path.suffix, [{"model": None}])
    with sidecars.open():
        written = sidecars.written_for(video.path)
    return written is not None and written.wrote == media_digest(path)
