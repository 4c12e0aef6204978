"""Read a folder in which photo.txt or photo.caption holds the captions of photo.jpg, one on each line."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from limner.datasets.dataset import Row
from limner.datasets.files import check_lengths, numbered_lines, read_text
from limner.datasets.splits import split_of_folder
from limner.english.words import FUNCTION_WORDS
from limner.errors import MediaError
from limner.media.walk import find_media
from limner.text import name_some

log = logging.getLogger(__name__)

_SUFFIXES = (".txt", ".caption", ".TXT", ".CAPTION")
_HEADING = re.compile(r"#{1,6} .+|\*\*[^*]+\*\*:?|\*\*[^*]+(?::\*\*|\*\*:).*|\w+(?: \w+){0,2}:")
_LIST_ITEM = re.compile(r"(?:[-*\u2022]|\d+[.)]) .+")
_SENTENCE_BREAK = re.compile(r"\w{3}[.!?] +[A-Z]|[\u3002\uff01\uff1f].")

_ONE_TEXT = "set out as one text, with headings, a list or paragraphs, and read as one caption"
_PERHAPS_ONE_TEXT = "perhaps one text over several lines, but read as a caption on each line"


def read_sidecars(folder: Path) -> list[Row]:
    rows = list(_rows(folder))
    for remark in (_ONE_TEXT, _PERHAPS_ONE_TEXT):
        if names := list(dict.fromkeys(row.id for row in rows if row.remark == remark)):
            log.warning(
                "%s: %d with a sidecar that is %s: %s; put each caption on one line, with no blank lines",
                folder,
                len(names),
                remark,
                name_some(names),
            )
    return rows


def _rows(folder: Path) -> Iterator[Row]:
    used = set()
    parents = {folder}
    sidecars: dict[str, Path | None] = {}
    for media in find_media(folder):
        if isinstance(media, MediaError):
            log.warning("%s", media)
            continue
        parents.add(media.parent)
        name = media.relative_to(folder).as_posix()
        candidates = possible_sidecars(media)
        used.update(candidates)
        sidecars[name] = next(filter(os.path.isfile, candidates), None)
    readers = Counter(filter(None, sidecars.values()))
    for name, sidecar in sidecars.items():
        yield Row(name, name, None, split_of_folder(name))
        if sidecar and readers[sidecar] == 1:
            yield from _captions(name, sidecar)
    if shared := [str(sidecar.relative_to(folder)) for sidecar, count in readers.items() if count > 1]:
        log.warning(
            "%s: %s could be for several files with that stem, and left out; name each as in a.jpg.txt",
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
        for path in possible_sidecars(media)
    )


def possible_sidecars(media: Path) -> list[Path]:
    """List a file's possible sidecars, best first: photo.jpg.txt is more specific than photo.txt."""
    return [media.with_name(base + suffix) for base in (media.name, media.stem) for suffix in _SUFFIXES]


def _captions(name: str, sidecar: Path) -> Iterator[Row]:
    return caption_rows(name, read_text(sidecar), sidecar)


def caption_rows(name: str, text: str, sidecar: Path) -> Iterator[Row]:
    """Return the rows for the media file `name`, given the text of its sidecar."""
    lines = numbered_lines(text) or [(1, "")]
    remark = _layout_of(lines)
    if remark == _ONE_TEXT:
        lines = [(lines[0][0], " ".join(line for _, line in lines))]
    split = split_of_folder(name)
    rows = (Row(name, name, caption, split, f"line {number}", remark) for number, caption in lines)
    return check_lengths(rows, sidecar)


def _layout_of(numbered: list[tuple[int, str]]) -> str | None:
    """Tell one text over several lines from a caption on each line, for which None is returned."""
    if len(numbered) == 1:
        return None
    lines = [line for _, line in numbered]
    list_items = sum(bool(_LIST_ITEM.fullmatch(line)) for line in lines)
    if any(map(_HEADING.fullmatch, lines)) or 1 < list_items < len(lines):
        return _ONE_TEXT
    has_blank_lines = numbered[-1][0] - numbered[0][0] >= len(numbered)
    is_wrapped = _is_wrapped(lines)
    if has_blank_lines and (is_wrapped or any(map(_SENTENCE_BREAK.search, lines))):
        return _ONE_TEXT
    return _PERHAPS_ONE_TEXT if has_blank_lines or is_wrapped else None


def _is_wrapped(lines: list[str]) -> bool:
    """Whether a sentence seems to run on from one line to the next."""
    is_prose = lines[0][0].isupper() and lines[-1].endswith(".")
    for line, following in pairwise(lines):
        is_unfinished = line.endswith(",") or line.split()[-1] in FUNCTION_WORDS
        if following[0].islower() and (is_unfinished or (is_prose and line[-1].isalnum())):
            return True
    return False
