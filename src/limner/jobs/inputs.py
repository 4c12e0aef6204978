"""The files that a job's paths stand for."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from limner.errors import MediaError
from limner.media.walk import find_media


def find_inputs(paths: Iterable[str]) -> dict[str, MediaError | None]:
    """Each file once, in order, as the user would name it. A folder that gives nothing has an error."""
    found: dict[str, tuple[str, MediaError | None]] = {}
    for each in _expand(paths):
        path, problem = (each.path or "", each) if isinstance(each, MediaError) else (str(each), None)
        found.setdefault(file_key(path), (path, problem))
    return dict(found.values())


def file_key(path: str) -> str:
    """The same for photos/a.jpg and ./photos/a.jpg. Links are not followed: each is a file of its own."""
    return os.path.abspath(path)  # noqa: PTH100


def common_folder(paths: Iterable[str]) -> str:
    folders = [file_key(path if is_folder(path) else str(Path(path).parent)) for path in paths]
    return os.path.commonpath(folders)


def is_folder(path: str) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 (Path.is_dir raises on a name too long)


def _expand(paths: Iterable[str]) -> Iterator[str | Path | MediaError]:
    for path in paths:
        if is_folder(path):
            yield from list(find_media(Path(path))) or [
                MediaError("no images or videos in this folder", path)
            ]
        else:
            yield path
