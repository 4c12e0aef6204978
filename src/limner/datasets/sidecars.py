"""Read a folder in which photo.txt or photo.caption holds the captions of photo.jpg, one on each line."""

import logging
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from limner.datasets.dataset import Row
from limner.datasets.files import check_lengths, numbered_lines, read_text
from limner.datasets.splits import split_of_folder
from limner.errors import MediaError
from limner.media.walk import find_media
from limner.text import name_some

log = logging.getLogger(__name__)

_SUFFIXES = (".txt", ".caption", ".TXT", ".CAPTION")


def read_sidecars(folder: Path) -> Iterator[Row]:
    used = set()
    parents = {folder}
    readers: Counter[Path] = Counter()
    for media in find_media(folder):
        if isinstance(media, MediaError):
            log.warning("%s", media)
            continue
        parents.add(media.parent)
        name = media.relative_to(folder).as_posix()
        yield Row(name, name, None, split_of_folder(name))
        candidates = _possible_sidecars(media)
        used.update(candidates)
        if sidecar := next(filter(os.path.isfile, candidates), None):
            readers[sidecar] += 1
            yield from _captions(name, sidecar)
    if shared := [str(sidecar.relative_to(folder)) for sidecar, count in readers.items() if count > 1]:
        log.warning(
            "%s: %s taken for the caption of each file with that stem; a name such as a.jpg.txt is for one",
            folder,
            name_some(shared),
        )
    for parent in sorted(parents):
        for sidecar in sorted(parent.iterdir()):
            is_named_like_one = sidecar.suffix in _SUFFIXES and not sidecar.name.startswith(".")
            # A sidecar that no media file used has lost its media, which is reported later.
            if is_named_like_one and sidecar not in used and sidecar.is_file():
                yield from _captions(sidecar.relative_to(folder).with_suffix("").as_posix(), sidecar)


def has_sidecars(folder: Path) -> bool:
    return any(
        os.path.isfile(path)  # noqa: PTH113 (Path.is_file raises on a name too long)
        for media in find_media(folder)
        if isinstance(media, Path)
        for path in _possible_sidecars(media)
    )


def _possible_sidecars(media: Path) -> list[Path]:
    """List a file's possible sidecars, best first: photo.jpg.txt is more specific than photo.txt."""
    return [media.with_name(base + suffix) for base in (media.name, media.stem) for suffix in _SUFFIXES]


def _captions(name: str, sidecar: Path) -> Iterator[Row]:
    lines = numbered_lines(read_text(sidecar)) or [(1, "")]
    rows = (Row(name, name, caption, split_of_folder(name), f"line {number}") for number, caption in lines)
    return check_lengths(rows, sidecar)
