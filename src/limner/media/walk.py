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

# Systems, storage devices and photo managers keep bins, snapshots and previews in these, with no leading dot.
_OTHER_PROGRAMS = {
    *("$recycle.bin", "recycler", "system volume information", "albumartsmall.jpg", "_vti_cnf"),  # Windows
    *("__macosx", "network trash folder", "temporary items", "ipod photo cache"),  # macOS
    *("@eadir", "@tmp", "@sharebin", "#recycle", "#snapshot"),  # Synology
    *("@recycle", "@recently-snapshot", "@__thumb", "@transcode"),  # QNAP
    *("files_trashbin", "files_versions"),  # Nextcloud
    *("~snapshot", "lost+found", "recycled", "thmbnl", "avchdtn"),
}
_THEIR_STARTS = (".", "synophoto_", "synofile_thumb", "albumart_{", "appdata_oc")
# Lightroom's previews, and the small copies that cameras make of a film.
_THEIR_ENDS = (".lrdata", ".lrcat-data", ".lrprev", ".thm", ".lrv", ".lrf")
# In these, only some folders hold what a person took. The others hold what the program made of it.
_PACKAGES = (".photoslibrary", ".photolibrary", ".aplibrary", ".migratedphotolibrary", ".cocatalog")
_ORIGINALS = ("originals", "masters")
# The folders that a program makes, by a name beside them that shows whose they are.
_MADE_BESIDE = {
    "encoded-video": ("thumbs", "encoded-video"),  # Immich
    "serial": ("cache", "sidecar"),  # PhotoPrism
    "Managed Catalog.mcat": ("previews", "proxies"),  # Lightroom's cloud library
    "AlbumData.xml": ("thumbnails", "previews", "data", "data.noindex", "database"),  # iPhoto
    "CurrentVersion.imovieevent": ("render files", "transcoded media", "analysis files"),
    "CurrentVersion.fcpevent": ("render files", "transcoded media", "analysis files"),
}
_MADE_WITHIN = {"captureone": ("cache",), "google photos": ("trash", "bin")}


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
        listed = sorted(entries, key=attrgetter("name"))
    parent = os.path.basename(os.path.normpath(folder)).lower()  # noqa: PTH119
    if parent.endswith(_PACKAGES):
        return [entry for entry in listed if entry.name.lower() in _ORIGINALS]
    names = {entry.name for entry in listed}
    made = {each for sign in _MADE_BESIDE if sign in names for each in _MADE_BESIDE[sign]}
    made.update(_MADE_WITHIN.get(parent, ()))
    return [
        entry for entry in listed if not is_hidden(entry.name) and not (made and entry.name.lower() in made)
    ]


def name_key(name: str) -> str:
    """Normalise a name for comparing, as Windows ignores case and macOS stores accents separately."""
    return unicodedata.normalize("NFC", name).lower()


def as_listed(path: Path) -> str:
    """Return the absolute path as its folders spell it. On Windows and macOS other spellings open it too."""
    return Spellings().as_listed(path)


class Spellings:
    """Does `as_listed` for many paths, and lists each folder at most once."""

    def __init__(self) -> None:
        self._spelled: dict[Path, Path] = {}
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def as_listed(self, path: Path) -> str:
        return str(self._spell(Path(os.path.abspath(path))))  # noqa: PTH100 (Path.resolve would follow links)

    def _spell(self, path: Path) -> Path:
        if not path.name:
            return Path(path.anchor.upper() if path.drive.endswith(":") else path.anchor)
        if path not in self._spelled:
            folder, name = self._spell(path.parent), path.name
            # Listing a large folder is slow, so first see whether this disk takes another spelling at all.
            others = {name.swapcase(), *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))} - {
                name
            }
            if os.path.lexists(folder / name) and any(os.path.lexists(folder / each) for each in others):
                listed = self._listing(folder).get(name_key(name), [])
                name = listed[0] if len(listed) == 1 else name
            self._spelled[path] = folder / name
        return self._spelled[path]

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            with suppress(OSError):
                for name in os.listdir(folder):  # noqa: PTH208
                    listing.setdefault(name_key(name), []).append(name)
        return self._listings[folder]


def is_hidden(name: str) -> bool:
    """Whether a file or a folder is hidden, or holds another program's copies."""
    name = name.lower()
    return name.startswith(_THEIR_STARTS) or name.endswith(_THEIR_ENDS) or name in _OTHER_PROGRAMS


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
