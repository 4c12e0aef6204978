"""Find the media files in a folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from limner.errors import MediaError, first_line

RAW_SUFFIXES = frozenset(
    {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".iiq", ".nef", ".nrw"}
    | {".orf", ".pef", ".raf", ".rw2", ".sr2", ".srf", ".srw", ".x3f"}
)
_IMAGES = "apng avif bmp gif heic heif hif jfif jp2 jpe jpeg jpg mpo pbm pgm png ppm qoi tif tiff webp"
_VIDEOS = "3g2 3gp asf avi dv flv m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv rm rmvb ts vob webm wmv y4m"
# Unsupported pictures are found too, so that they get an error rather than silence.
_SUFFIXES = {f".{suffix}" for suffix in f"{_IMAGES} {_VIDEOS} svg pdf".split()} | RAW_SUFFIXES
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*", b"\x1a\x45\xdf\xa3")


def is_media_name(name: str) -> bool:
    return Path(name).suffix.lower() in _SUFFIXES


def find_media(folder: Path) -> Iterator[Path | MediaError]:
    """Media files under `folder` in name order, without hidden ones. An unreadable folder is an error."""
    return _walk(folder, set())


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path | MediaError]:
    if (real := folder.resolve()) in visited:  # a link back to a folder already seen
        return
    visited.add(real)
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        yield MediaError(f"the folder cannot be read: {first_line(error).lower()}", str(folder))
        return
    for path in entries:
        if path.name.startswith("."):
            continue
        if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a permission error)
            yield from _walk(path, visited)
        elif is_media_name(path.name) or _starts_like_media(path):
            yield path


def _starts_like_media(path: Path) -> bool:
    """Catches the commonest formats under a wrong or missing extension."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            head = file.read(12)
    except OSError:
        return False
    is_movie = head[4:8] == b"ftyp" and head[8:11] not in (b"M4A", b"M4B")
    is_bitmap = head[:2] == b"BM" and head[6:10] == bytes(4)
    return head.startswith(_SIGNATURES) or head[8:] in (b"WEBP", b"AVI ") or is_movie or is_bitmap
