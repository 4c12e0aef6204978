"""Expand the files and folders that a job is given into a list of files."""

import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath

from limner.errors import MediaError, UsageError
from limner.media.walk import find_media, name_key

log = logging.getLogger(__name__)


def find_inputs(paths: Iterable[str], exclude: Sequence[str] | str = ()) -> dict[str, MediaError | None]:
    """List each file once, in order, under the name that the user would give it.

    A file maps to None. A folder that is unreadable or holds no media maps to its error.
    """
    found: dict[str, tuple[str, MediaError | None]] = {}
    excluded = 0
    exclude = check_patterns(exclude)
    for given in paths:
        entries = list(find_media(Path(given))) if is_folder(given) else [given]
        for entry in entries or [MediaError("no images or videos in this folder", given)]:
            path, error = (entry.path or "", entry) if isinstance(entry, MediaError) else (str(entry), None)
            if is_excluded(path, given, exclude):
                excluded += 1
            else:
                found.setdefault(file_key(path), (path, error))
    if exclude:
        log.log(logging.INFO if excluded else logging.WARNING, "%s left out by --exclude", f"{excluded:,}")
    return dict(found.values())


def check_patterns(exclude: Sequence[str] | str) -> Sequence[str]:
    patterns = [exclude] if isinstance(exclude, str) else exclude
    if not all(PurePath(pattern).parts for pattern in patterns):
        raise UsageError("--exclude needs a pattern, such as '*-mask.png'")
    return patterns


def is_excluded(path: str, given: str, patterns: Sequence[str]) -> bool:
    """Whether a pattern fits the end of the file's path, or of one of its folders below the given one."""
    if not patterns:
        return False
    file = PurePath(name_key(file_key(path)))
    depth = len(file.parts) - len(PurePath(file_key(given)).parts)
    places = [file, *file.parents[: max(0, depth - 1)]]
    return any(place.match(name_key(pattern)) for place in places for pattern in patterns)


def file_key(path: str) -> str:
    """Return a key that is the same for photos/a.jpg and ./photos/a.jpg.

    Links are not followed, because each link gets a caption of its own.
    """
    return os.path.abspath(path)  # noqa: PTH100


def common_folder(paths: Iterable[str]) -> str:
    """Return the deepest folder that holds all of the given files and folders."""
    folders = [file_key(path if is_folder(path) else str(Path(path).parent)) for path in paths]
    try:
        return os.path.commonpath(folders)
    except ValueError:  # On Windows, no folder holds two drives.
        return folders[0]


def relative_path(path: str, start: str) -> str:
    """Return the way from the folder `start` to `path`, or its absolute path if it is on another drive."""
    try:
        return os.path.relpath(path, start)
    except ValueError:
        return file_key(path)


def is_folder(path: str) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 (Path.is_dir raises on a name too long)
