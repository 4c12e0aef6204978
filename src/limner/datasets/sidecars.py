"""A folder where `photo.txt` or `photo.caption` stands beside `photo.jpg`: one caption a line."""

import logging
from collections.abc import Iterator
from pathlib import Path

from limner.datasets.dataset import Row
from limner.datasets.files import numbered_lines, read_text
from limner.datasets.splits import split_of_folder
from limner.errors import MediaError
from limner.walk import find_media

log = logging.getLogger(__name__)

_SUFFIXES = (".txt", ".caption", ".TXT", ".CAPTION")


def read_sidecars(folder: Path) -> Iterator[Row]:
    used, parents = set(), {folder}
    for media in find_media(folder):
        if isinstance(media, MediaError):
            log.warning("%s", media)
            continue
        parents.add(media.parent)
        name = media.relative_to(folder).as_posix()
        yield Row(name, name, None, split_of_folder(name))
        candidates = _possible_sidecars(media)
        used.update(candidates)
        if sidecar := next((path for path in candidates if path.is_file()), None):
            yield from _captions(name, sidecar)
    for parent in sorted(parents):
        for sidecar in sorted(parent.iterdir()):
            is_sidecar = (
                sidecar.suffix in _SUFFIXES and not sidecar.name.startswith(".") and sidecar.is_file()
            )
            if is_sidecar and sidecar not in used:  # its media is missing, which is reported later
                yield from _captions(sidecar.relative_to(folder).with_suffix("").as_posix(), sidecar)


def has_sidecars(folder: Path) -> bool:
    return any(
        path.is_file()
        for media in find_media(folder)
        if isinstance(media, Path)
        for path in _possible_sidecars(media)
    )


def _possible_sidecars(media: Path) -> list[Path]:
    """In order of preference: photo.jpg.txt is more specific than photo.txt."""
    return [media.with_name(base + suffix) for base in (media.name, media.stem) for suffix in _SUFFIXES]


def _captions(name: str, sidecar: Path) -> Iterator[Row]:
    for _, caption in numbered_lines(read_text(sidecar)) or [(1, "")]:
        yield Row(name, name, caption, split_of_folder(name))
