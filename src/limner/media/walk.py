"""Find the media files in a folder."""

import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from limner.errors import MediaError, first_line
from limner.media.formats import MEDIA_SIGNATURES, MEDIA_SUFFIXES

# Windows and Synology hide thumbnails and deleted files in these folders, which have no leading dot.
_SYSTEM_FOLDERS = ("$RECYCLE.BIN", "System Volume Information", "@eaDir", "#recycle")


def is_media_name(name: str) -> bool:
    return name[name.rfind(".") :].lower() in MEDIA_SUFFIXES


def find_media(folder: Path) -> Iterator[Path | MediaError]:
    """Yield the visible media files under `folder` in name order, and an error for each unreadable folder."""
    for listing in walk_folders(str(folder), in_order=True):
        if isinstance(listing, MediaError):
            yield listing
        else:
            yield from (Path(entry.path) for entry in listing if is_media(entry))


def walk_folders(folder: str, in_order: bool) -> Iterator[list[os.DirEntry[str]] | MediaError]:
    """Yield each folder's visible files in name order.

    With `in_order`, a subfolder's files come where its name sorts, and so divide those of its parent.
    """
    # Parent folders count as seen, so that a link to one does not pull in everything it holds.
    seen = {str(parent) for parent in Path(os.path.realpath(folder)).parents}
    waiting: list[str | list[os.DirEntry[str]]] = [folder]
    while waiting:
        if isinstance(item := waiting.pop(), list):
            yield item
        elif (real := os.path.realpath(item)) not in seen:
            seen.add(real)
            try:
                entries = _visible(item) if in_order else sorted(_visible(item), key=_is_folder)
            except OSError as error:
                yield MediaError(f"the folder cannot be read: {first_line(error).lower()}", str(Path(item)))
                continue
            for is_folder, run in reversed([(key, list(run)) for key, run in groupby(entries, _is_folder)]):
                waiting += [entry.path for entry in reversed(run)] if is_folder else [run]


def list_media(folder: Path) -> list[Path]:
    """List a folder's own media files in name order."""
    return [folder / entry.name for entry in _visible(folder) if not _is_folder(entry) and is_media(entry)]


def is_media(file: os.DirEntry[str]) -> bool:
    return is_media_name(file.name) or _starts_like_media(Path(file.path))


def _visible(folder: str | Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return sorted((entry for entry in entries if not is_hidden(entry.name)), key=attrgetter("name"))


def name_key(name: str) -> str:
    """Normalise a name for comparing, as Windows ignores case and macOS stores accents separately."""
    return unicodedata.normalize("NFC", name).lower()


def as_listed(path: Path) -> str:
    """Return the absolute path as its folders spell it. On Windows and macOS other spellings open it too."""
    whole = Path(os.path.abspath(path))  # noqa: PTH100 (Path.resolve would follow links)
    spelled = Path(whole.anchor.upper() if whole.drive.endswith(":") else whole.anchor)
    for name in whole.parts[1:]:
        # Listing a large folder is slow, so first see whether this disk takes another spelling at all.
        others = {name.swapcase(), *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))} - {name}
        if os.path.lexists(spelled / name) and any(os.path.lexists(spelled / each) for each in others):
            with suppress(OSError):
                listed = [each for each in os.listdir(spelled) if name_key(each) == name_key(name)]  # noqa: PTH208
                name = listed[0] if len(listed) == 1 else name
        spelled /= name
    return str(spelled)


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
