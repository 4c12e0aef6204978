"""Compares folders with what a library knows of them, without opening a file that has not changed."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from limner.errors import MediaError, first_line
from limner.jobs.inputs import file_key, is_excluded, is_folder
from limner.library.tables import (
    at_or_below,
    paths_below,
)
from limner.media.walk import is_media, walk_folders
from limner.metadata.takeout import family
from limner.store.files import current_stamp, stamp_of

_SIDECAR_SUFFIXES = (".xmp", ".txt", ".caption", ".json")
Seen = tuple[str, int, int, int]  # what `Found` holds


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
        new: The paths of those that the library does not have.
        gone: The stored paths of files that were deleted or moved.
        unchanged: The number of other files.
        missing: For each given folder, the number of its files that cannot be reached.
        failed: An error for each file or folder that could not be looked at.
    """

    changed: list[Found] = field(default_factory=list)
    new: list[str] = field(default_factory=list)
    gone: list[bytes] = field(default_factory=list)
    unchanged: int = 0
    missing: dict[str, int] = field(default_factory=dict)
    failed: list[MediaError] = field(default_factory=list)


def scan(database: sqlite3.Connection, roots: Sequence[str], exclude: Sequence[str]) -> Changes:
    changes, keys = Changes(), set(map(file_key, roots))
    sidecars_in = cache(_sidecars_in)  # Files that are named one by one share their folder's listing.
    for root in sorted(keys):
        if keys.isdisjoint(map(str, Path(root).parents)):
            files = _look_at_folder(root) if is_folder(root) else _look_at_file(root, sidecars_in)
            _compare(database, root, files, exclude, changes)
    return changes


def _compare(
    database: sqlite3.Connection,
    root: str,
    files: Iterable[Seen | MediaError],
    exclude: Sequence[str],
    changes: Changes,
) -> None:
    cursor = database.cursor()
    cursor.row_factory = None  # Plain tuples are quicker to make.
    query = "SELECT path, stamp, sidecars, device FROM files WHERE path"
    rows = cursor.execute(f"{query} = ? UNION ALL {query} >= ? AND path < ?", at_or_below(root))
    known = {row[0]: row for row in rows}
    devices: set[int | str] = set()
    unreadable: list[bytes] = []
    for found in files:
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
            changes.new += [] if row else [path]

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
        changes.missing[root] = kept
    elif not devices and not unreadable:
        changes.failed.append(MediaError("no images or videos in this folder", root))


def _look_at_folder(root: str) -> Iterator[Seen | MediaError]:
    """An archive has many files, so this makes few objects."""
    for listing in walk_folders(root, in_order=False):
        if isinstance(listing, MediaError):
            yield listing
            continue
        sidecars = _Sidecars(listing)
        for entry in listing:
            if entry.name not in sidecars.names and is_media(entry):
                yield _look_at(entry.path, sidecars.stamp_for(entry.name) if sidecars.names else 0)


def _look_at_file(path: str, sidecars_in: Callable[[str], "_Sidecars"]) -> list[Seen | MediaError]:
    if not os.path.lexists(path):
        return [MediaError("no such file or folder", path)]
    folder, name = os.path.split(path)
    return [_look_at(path, sidecars_in(folder).stamp_for(name))]


def _look_at(path: str, sidecars: int) -> Seen | MediaError:
    try:
        # On Windows an entry's own `stat` has no inode and no device, and its size and times may be stale.
        status = os.stat(path)  # noqa: PTH116
    except OSError as error:
        return MediaError(f"cannot be read: {first_line(error).lower()}", path)
    return path, stamp_of(status), sidecars, status.st_dev


class _Sidecars:
    """A folder's sidecars, by the name up to its first dot, which a.jpg, a.txt and a.jpg.xmp share."""

    def __init__(self, entries: Iterable[os.DirEntry[str]]) -> None:
        found = [entry for entry in entries if entry.name.lower().endswith(_SIDECAR_SUFFIXES)]
        self.names = {entry.name for entry in found}
        self._by_stem: dict[str, int] = {}
        self._by_family: dict[str, int] = {}  # Takeout cuts and numbers the names of its JSON files.
        for entry in found:
            is_json = entry.name.lower().endswith(".json")
            stamps = self._by_family if is_json else self._by_stem
            key = family(entry.name) if is_json else entry.name.partition(".")[0]
            stamps[key] = stamps.get(key, 0) ^ (current_stamp(entry.path) or 0)

    def stamp_for(self, name: str) -> int:
        stamp = self._by_stem.get(name.partition(".")[0], 0)
        return stamp ^ self._by_family.get(family(name), 0) if self._by_family else stamp


def _sidecars_in(folder: str) -> _Sidecars:
    with suppress(OSError), os.scandir(folder) as entries:
        return _Sidecars(entry for entry in entries if not entry.name.startswith("."))
    return _Sidecars([])
