"""Compares folders with what a library knows of them, without opening a file that has not changed."""

import logging
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from limner.errors import MediaError, first_line
from limner.jobs.inputs import file_key, is_excluded, is_folder
from limner.library.database import drop_moments, read_settings
from limner.library.search import paths_below
from limner.media.walk import is_media, walk_folders
from limner.store.database import transaction
from limner.store.files import stamp_of

log = logging.getLogger(__name__)

_SIDECAR_SUFFIXES = (".xmp", ".txt", ".caption", ".json")


class Found(NamedTuple):
    """A file as the disk shows it. `stamp` changes with the file, and `sidecars` with those beside it."""

    path: str
    stamp: int
    sidecars: int
    device: int


@dataclass
class Changes:
    """What a scan found.

    Attributes:
        changed: The files that are new, or that may have changed.
        gone: The stored paths of files that were deleted or moved.
        unchanged: The number of other files.
        failed: An error for each file or folder that could not be looked at.
    """

    changed: list[Found] = field(default_factory=list)
    gone: list[bytes] = field(default_factory=list)
    unchanged: int = 0
    failed: list[MediaError] = field(default_factory=list)


def scan(database: sqlite3.Connection, roots: Sequence[str], exclude: Sequence[str]) -> Changes:
    changes = Changes()
    keys = sorted(set(map(file_key, roots)))
    for root in keys:
        if not any(root.startswith(other.rstrip(os.sep) + os.sep) for other in keys if other != root):
            _scan_root(database, root, exclude, changes)
    return changes


def _scan_root(database: sqlite3.Connection, root: str, exclude: Sequence[str], changes: Changes) -> None:
    query = "SELECT path, stamp, sidecars, device FROM files WHERE path = ? OR (path >= ? AND path < ?)"
    known = {row[0]: row for row in database.execute(query, [os.fsencode(root), *paths_below(root)])}
    devices: set[int | str] = set()
    unreadable: list[bytes] = []
    for found in _look(root):
        if isinstance(found, MediaError):
            changes.failed.append(found)
            unreadable.append(os.fsencode(found.path or ""))
            continue
        path, stamp, sidecars, device = found
        devices.add(device)
        if exclude and is_excluded(path, root, exclude):
            continue
        if row := known.pop(os.fsencode(path), None):
            devices.add(row[3])  # A drive may get another number when it is plugged in again.
        if row and row[1] == stamp and row[2] == sidecars:
            changes.unchanged += 1
        else:
            changes.changed.append(Found(*found))

    # A drive of which not one file is to be seen is unplugged, rather than emptied.
    plugged_in = set(map(str, devices))
    hidden = tuple(paths_below(os.fsdecode(each))[0] for each in unreadable)
    gone = [
        path
        for path, row in known.items()
        if row[3] in plugged_in and not path.startswith(hidden) and path not in unreadable
    ]
    changes.gone += gone
    if kept := len(known) - len(gone):
        log.warning("%s: %s files cannot be reached, and stay in the library", root, f"{kept:,}")
    elif not devices and not unreadable:
        changes.failed.append(MediaError("no images or videos in this folder", root))


def _look(root: str) -> Iterator[tuple[str, int, int, int] | MediaError]:
    """Yield what `Found` holds of each media file. An archive has many, so this makes few objects."""
    if not is_folder(root):
        yield from _look_at_file(root)
        return
    for listing in walk_folders(root, in_order=False):
        if isinstance(listing, MediaError):
            yield listing
        else:
            yield from _look_at_entries(listing, listing)


def _look_at_file(path: str) -> Iterator[tuple[str, int, int, int] | MediaError]:
    try:
        with os.scandir(Path(path).parent) as entries:
            stem = Path(path).name.partition(".")[0]
            beside = [entry for entry in entries if entry.name.startswith(stem)]
    except OSError:
        beside = []
    chosen = [entry for entry in beside if entry.path == path]
    yield from (
        _look_at_entries(chosen, beside, is_named=True)
        if chosen
        else [MediaError("no such file or folder", path)]
    )


def _look_at_entries(
    entries: Sequence[os.DirEntry[str]], beside: Sequence[os.DirEntry[str]], is_named: bool = False
) -> Iterator[tuple[str, int, int, int] | MediaError]:
    sidecars: dict[str, int] = {}  # by the name up to its first dot, which a.jpg, a.txt and a.jpg.xmp share
    for entry in beside:
        if entry.name.lower().endswith(_SIDECAR_SUFFIXES):
            with suppress(OSError):
                stem = entry.name.partition(".")[0]
                sidecars[stem] = sidecars.get(stem, 0) ^ stamp_of(_status(entry))
    for entry in entries:
        if is_named or (
            not (sidecars and entry.name.lower().endswith(_SIDECAR_SUFFIXES)) and is_media(entry)
        ):
            try:
                status = _status(entry)
            except OSError as error:
                yield MediaError(f"cannot be read: {first_line(error).lower()}", entry.path)
            else:
                stamp = sidecars.get(entry.name.partition(".")[0], 0) if sidecars else 0
                yield entry.path, stamp_of(status), stamp, status.st_dev


def _status(entry: os.DirEntry[str]) -> os.stat_result:
    """On Windows an entry's own `stat` has no inode and no device, and its size and times may be stale."""
    return os.stat(entry.path)  # noqa: PTH116


def adopt_model(database: sqlite3.Connection, encoder: str, model: str | None) -> list[str]:
    """Record the model. Return the files that another encoder embedded, and that can be reached."""
    wanted = {"encoder": encoder} | ({"model": model} if model else {})
    stored = {name: value for name, value in read_settings(database).items() if name in ("encoder", "model")}
    if stored != wanted:
        with transaction(database):
            if stored.get("encoder", encoder) != encoder:
                log.warning(
                    "The model has another encoder, so every file is embedded again. Corrections stay"
                )
                drop_moments(database, "1")
                database.execute("UPDATE contents SET encoder = ''")
                database.execute("UPDATE files SET stamp = 0")
            database.execute("DELETE FROM settings WHERE name IN ('encoder', 'model')")
            database.executemany("INSERT INTO settings VALUES (?, ?)", wanted.items())
    query = "SELECT path FROM contents CROSS JOIN files ON contents.id = content WHERE encoder = ''"
    return [os.fsdecode(path) for (path,) in database.execute(query) if os.path.isfile(path)]  # noqa: PTH113


def mark_for_another_look(
    database: sqlite3.Connection, roots: list[str], overwrite: bool, read: bool
) -> None:
    """Have the next scan take some files for changed: all with `overwrite`, or else those yet to be read."""
    below = "path = ? OR (path >= ? AND path < ?)"
    chosen = f"SELECT content FROM files WHERE {below}"
    for root in map(file_key, roots) if overwrite or read else ():
        values = [os.fsencode(root), *paths_below(root)]
        with transaction(database):
            if overwrite:
                database.execute(f"UPDATE contents SET encoder = NULL WHERE id IN ({chosen})", values)
            unread = "content IN (SELECT id FROM contents WHERE kind = 'image' AND NOT was_read)"
            database.execute(
                f"UPDATE files SET stamp = 0 WHERE ({below}) AND {'1' if overwrite else unread}", values
            )
