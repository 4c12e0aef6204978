"""Expand the files and folders that a job is given into a list of files."""

import os
from collections.abc import Iterable
from pathlib import Path

from limner.errors import MediaError
from limner.media.walk import find_media


def find_inputs(paths: Iterable[str]) -> dict[str, MediaError | None]:
    """List each file once, in order, under the name that the user would give it.

    A file maps to None. A folder that is unreadable or holds no media maps to its error.
    """
    found: dict[str, tuple[str, MediaError | None]] = {}
    for given in paths:
        entries = list(find_media(Path(given))) if is_folder(given) else [given]
        for entry in entries or [MediaError("no images or videos in this folder", given)]:
            path, error = (entry.path or "", entry) if isinstance(entry, MediaError) else (str(entry), None)
            found.setdefault(file_key(path), (path, error))
    return dict(found.values())


def file_key(path: str) -> str:
    """Return a key that is the same for photos/a.jpg and ./photos/a.jpg.

    Links are not followed, because each link gets a caption of its own.
    """
    return os.path.abspath(path)  # noqa: PTH100


def common_folder(paths: Iterable[str]) -> str:
    """Return the deepest folder that holds all of the given files and folders."""
    folders = [file_key(path if is_folder(path) else str(Path(path).parent)) for path in paths]
    return os.path.commonpath(folders)


def is_folder(path: str) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 (Path.is_dir raises on a name too long)
