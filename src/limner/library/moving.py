"""Keeps a library's paths true when its folders are moved, copied with it, or mounted elsewhere."""

import logging
import os
import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from limner.errors import MediaError
from limner.jobs.contents import is_gone
from limner.library.forgetting import forget_paths
from limner.library.tables import (
    AT_OR_BELOW,
    at_or_below,
    column,
    given_paths,
    set_given,
    set_setting,
    setting,
)
from limner.media.reader import media_digest
from limner.store.database import transaction

log = logging.getLogger(__name__)

_SAMPLE = 8  # files
_FILES = "SELECT path, digest FROM files JOIN contents ON contents.id = content"


def follow_library(database: sqlite3.Connection, path: Path) -> None:
    """If the library is in a new place, and its folders have come along, have it name those."""
    old_home, home = _home(database), os.path.realpath(path.parent)
    if old_home in (None, home):
        return
    moves = {}
    for old in given_paths(database):
        with suppress(ValueError):  # On Windows there is no way from one drive to another.
            new = os.path.normpath(Path(home, os.path.relpath(os.path.realpath(old), old_home)))
            if (
                new != os.path.realpath(old)
                and not _paths_in(database, new, 1)
                and _is_copy(database, old, new)
            ):
                moves[old] = new
    if moves:
        with transaction(database):
            for old, new in moves.items():
                _move(database, old, new, _paths_in(database, old))
            remember_home(database, path)


def remember_home(database: sqlite3.Connection, path: Path) -> None:
    if _home(database) != (home := os.path.realpath(path.parent)):
        set_setting(database, "home", os.fsencode(home).hex())


def follow_folders(database: sqlite3.Connection, library: Path, new_paths: Sequence[str]) -> list[str]:
    """Move a folder that cannot be reached, if some new files are its own. Return the old places."""
    home, moved = os.path.realpath(library.parent), list[str]()
    for path in new_paths[:: 1 + len(new_paths) // _SAMPLE]:
        name = os.fsencode(os.sep + Path(path).name)
        namesakes = database.execute(f"{_FILES} WHERE substr(path, ?) = ?", [-len(name), name]).fetchall()
        for stored, digest in ((os.fsdecode(each), digest) for each, digest in namesakes):
            old, new = _differing_parts(stored, path)
            # The library is in a new place, which is nearer to the new files than to the old.
            came_along = _home(database) != home and _shared(home, new) > _shared(home, old)
            if (came_along or is_gone(stored)) and not _paths_in(database, path) and _holds(path, digest):
                # All that lay below `old` may have moved, or only the folder that was given.
                given = [each for each in given_paths(database) if Path(stored).is_relative_to(each)]
                folders = [old, *(each for each in given if Path(each).is_relative_to(old))]
                for folder in folders:
                    if _move_if_there(database, folder, _moved(folder, old, new), came_along):
                        moved.append(folder)
                        break
    return moved


def warn_of_left_behind(database: sqlite3.Connection, old_places: Sequence[str]) -> None:
    """Call it after indexing, which finds the files that were renamed or sorted anew on the way."""
    for old in old_places:
        if rest := sum(map(is_gone, _paths_in(database, old))):
            log.warning("%s: %s more files were there; limner index --forget drops them", old, f"{rest:,}")


def _move_if_there(database: sqlite3.Connection, old: str, new: str, is_copied: bool) -> bool:
    left = [each for each in _paths_in(database, old) if is_copied or is_gone(each)]
    found = [each for each in left if not is_gone(_moved(each, old, new))]
    if 2 * len(found) <= len(left):  # A few copies from a drive that is unplugged are not that drive.
        return False
    with transaction(database):
        _move(database, old, new, found)
    return True


def _home(database: sqlite3.Connection) -> str | None:
    stored = setting(database, "home")
    return None if stored is None else os.fsdecode(bytes.fromhex(stored))


def _paths_in(database: sqlite3.Connection, folder: str, most: int = -1) -> list[str]:
    query = f"SELECT path FROM files WHERE {AT_OR_BELOW} LIMIT ?"
    return list(map(os.fsdecode, column(database, query, [*at_or_below(folder), most])))


def _is_copy(database: sqlite3.Connection, old: str, new: str) -> bool:
    """Whether most of a sample of the folder's files are there, and one at least has the same content."""
    if not os.path.lexists(new):
        return False
    rows = database.execute(f"{_FILES} WHERE {AT_OR_BELOW}", at_or_below(old)).fetchall()
    sample = {
        _moved(os.fsdecode(path), old, new): digest
        for path, digest in rows[:: 1 + len(rows) // (4 * _SAMPLE)]
    }
    there = [path for path in sample if not is_gone(path)]
    return 2 * len(there) > len(sample) and any(_holds(path, sample[path]) for path in there[:_SAMPLE])


def _holds(path: str, digest: str) -> bool:
    with suppress(MediaError, OSError):
        return media_digest(Path(path)) == digest
    return False


def _differing_parts(old: str, new: str) -> tuple[str, str]:
    one, other = Path(old), Path(new)
    while one.name and one.name == other.name:
        one, other = one.parent, other.parent
    return str(one), str(other)


def _shared(one: str, other: str) -> int:
    return len({Path(one), *Path(one).parents} & {Path(other), *Path(other).parents})


def _moved(path: str, old: str, new: str) -> str:
    return str(Path(new, Path(path).relative_to(old)))


def _move(database: sqlite3.Connection, old: str, new: str, paths: Sequence[str]) -> None:
    pairs = [(os.fsencode(_moved(path, old, new)), os.fsencode(path)) for path in paths]
    database.executemany("UPDATE OR IGNORE files SET path = ?, sidecars = -1 WHERE path = ?", pairs)
    forget_paths(
        database,
        [path for _, path in pairs if column(database, "SELECT 1 FROM files WHERE path = ?", [path])],
    )
    database.executemany(
        "UPDATE shown SET path = ?1 WHERE file = (SELECT id FROM files WHERE path = ?1)",
        [each[:1] for each in pairs],
    )
    for number, path in database.execute(
        f"SELECT id, path FROM attachments WHERE {AT_OR_BELOW}", at_or_below(old)
    ).fetchall():
        if not _paths_in(database, os.fsdecode(path), 1):
            database.execute(
                "UPDATE attachments SET path = ? WHERE id = ?",
                [os.fsencode(_moved(os.fsdecode(path), old, new)), number],
            )
    given = given_paths(database)
    moved = [_moved(each, old, new) for each in given if Path(each).is_relative_to(old)]
    staying = [each for each in given if not Path(each).is_relative_to(old) or _paths_in(database, each, 1)]
    set_given(database, [*staying, *(each for each in moved if _paths_in(database, each, 1))])
    log.info("%s is now %s", old, new)
