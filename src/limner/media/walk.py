"""Find the media files in a folder."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from limner.errors import MediaError, first_line
from limner.media.formats import MEDIA_SIGNATURES, MEDIA_SUFFIXES

# Windows and Synology hide thumbnails and deleted files in these folders, which have no leading dot.
_SYSTEM_FOLDERS = ("$RECYCLE.BIN", "System Volume Information", "@eaDir", "#recycle")


def is_media_name(name: str) -> bool:
    return name[name.rfind(".") :].lower() in MEDIA_SUFFIXES


def find_media(folder: Path) -> Iterator[Path | MediaError]:
    """Yield the visible media files under `folder` in name order, and an error for each unreadable folder."""
    # Parent folders count as seen, so that a link to one does not pull in everything it holds.
    seen = {str(parent) for parent in Path(os.path.realpath(folder)).parents}
    waiting = [(folder, True)]
    while waiting:
        path, is_folder = waiting.pop()
        if not is_folder:
            yield path
        elif (real := os.path.realpath(path)) not in seen:
            seen.add(real)
            try:
                waiting += reversed(list_folder(path))
            except OSError as error:
                yield MediaError(f"the folder cannot be read: {first_line(error).lower()}", str(path))


def list_folder(folder: Path) -> list[tuple[Path, bool]]:
    """List a folder's own media files and subfolders in name order, each with whether it is a folder."""
    with os.scandir(folder) as entries:
        shown = sorted((entry.name, _is_folder(entry)) for entry in entries if not is_hidden(entry.name))
    return [
        (folder / name, is_folder)
        for name, is_folder in shown
        if is_folder or is_media_name(name) or _starts_like_media(folder / name)
    ]


def name_key(name: str) -> str:
    """Normalise a name for comparing, as Windows ignores case and macOS stores accents separately."""
    return unicodedata.normalize("NFC", name).lower()


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # The entry is a link to itself, or into a folder that may not be read.
        return False


def _starts_like_media(path: Path) -> bool:
    """Recognise a format by its first bytes, in case the extension is wrong or missing."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            head = file.read(512)
    except OSError:
        return False
    return any(re.match(signature, head, re.DOTALL) for signature in MEDIA_SIGNATURES)
