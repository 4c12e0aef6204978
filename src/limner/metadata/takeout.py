"""Finds and reads the JSON that Google Takeout puts beside a picture.

Its name is the picture's with ".supplemental-metadata" or nothing added, cut to 46 characters, and ".json".
The "(1)" of a second picture of one name moves to the end, and an edited picture has no JSON of its own.
"""

import json
import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from limner.errors import MediaError
from limner.media.reader import open_regular_file
from limner.media.walk import name_key
from limner.metadata.stated import Stated

_ADDED = ".supplemental-metadata"
_SHORTEST_CUT = 40  # in bytes
_EDITED = (
    "edited|effects|smile|mix|bearbeitet|bewerkt|modifié|modificato|editado|editada|ha editado|editat"
    "|edytowane|redigert|redigerad|redigeret|muokattu|upraveno|szerkesztett|düzenlendi|измененный|編集済み|수정됨"
)
_ENDING = re.compile(rf"(\(\d+\))?(?:-(?:{_EDITED}))?(\(\d+\))?$")
_MALFORMED = (ValueError, RecursionError, AttributeError, LookupError, TypeError, OverflowError)


def family(name: str) -> str:
    """Return a key that a picture shares with its JSON, whichever of the names that has."""
    stem = name_key(name.partition(".")[0])
    return _ENDING.sub("", stem).encode(errors="replace")[:_SHORTEST_CUT].decode(errors="ignore")


class Takeout:
    """It lists each folder once, so one of these serves one run."""

    def __init__(self) -> None:
        self._folders: dict[Path, dict[str, str]] = {}

    def read(self, media: Path) -> Stated | None:
        damaged = ""
        for name, is_exact in self._candidates(media):
            with suppress(MediaError, *_MALFORMED), open_regular_file(media.with_name(name)) as file:
                stored = json.load(file)
                # Another program's JSON, or that of another picture whose long name starts alike.
                if is_exact or ("photoTakenTime" in stored and _may_be_title(stored.get("title"), media)):
                    return _as_stated(stored, os.fstat(file.fileno()).st_mtime)
            damaged = name if is_exact and _ADDED[:4] in name else damaged  # Only Takeout names a file so.
        return Stated(damaged=damaged) if damaged else None

    def _candidates(self, media: Path) -> Iterator[tuple[str, bool]]:
        if not (names := self._names_in(media.parent)):
            return
        stem, suffix = name_key(media.stem), name_key(media.suffix)
        ending = _ENDING.search(stem)
        assert ending
        bare, number = stem[: ending.start()], ending[1] or ending[2] or ""
        for base, tail in dict.fromkeys([(stem, ""), (bare, number), (bare + number, "")]):
            full = base + suffix + _ADDED
            for length in range(len(full), 0, -1):
                is_whole, cut = length >= len(base + suffix), full[:length]
                if is_whole or cut == base or len(cut.encode(errors="replace")) >= _SHORTEST_CUT:
                    # Names that are cut to the same text are numbered, though their pictures are not.
                    numbers = () if is_whole or tail else (f"{cut}({each})" for each in count(1))
                    keys = [cut + tail, *takewhile(names.__contains__, numbers)]
                    yield from ((names[key], is_whole) for key in keys if key in names)

    def _names_in(self, folder: Path) -> dict[str, str]:
        if folder not in self._folders:
            names = []
            with suppress(OSError):
                names = [name for name in os.listdir(folder) if name.lower().endswith(".json")]  # noqa: PTH208
            self._folders[folder] = {name_key(name[:-5]): name for name in names}
        return self._folders[folder]


def _may_be_title(title: str | None, media: Path) -> bool:
    """The title is the whole name, with the characters that a file's name cannot hold."""

    def letters(name: str) -> str:
        return "".join(filter(str.isalnum, _ENDING.sub("", unicodedata.normalize("NFC", name).lower())))

    return not title or letters(os.path.splitext(title)[0]).startswith(letters(media.stem))  # noqa: PTH122


def _as_stated(stored: dict[str, Any], modified: float) -> Stated:
    stated = Stated(modified, [str(stored.get("description") or "")])
    with suppress(*_MALFORMED):
        stated.people = [str(each["name"]) for each in stored["people"]]
    for key in ("geoData", "geoDataExif"):
        with suppress(*_MALFORMED):
            stated.add_position(float(stored[key]["latitude"]), float(stored[key]["longitude"]))
    with suppress(*_MALFORMED):
        seconds = int(stored["photoTakenTime"]["timestamp"])
        stated.dates.instants = [(datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)).isoformat()]
        # For want of a date, Google gives that of the upload.
        if abs(seconds - int(stored.get("creationTime", {}).get("timestamp", 0))) > 60:
            stated.dates.edited = stated.dates.instants
    return stated
