"""Notice captions that are left out or are not read as their file means them, and tell the user."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from limner.datasets.dataset import Row
from limner.datasets.files import column_key
from limner.text import name_some

log = logging.getLogger(__name__)

# Each remark follows a count of captions in a warning.
REJECTED = "flagged is_rejected or is_precanned, and left out"
MOMENT = (
    "with a start and an end, which are ignored, so a moment's caption is taken for the whole video "
    "(if the files are not cut yet, give each moment a file of its own)"
)
FIRST_REPLY = "taken from the first of several replies in a conversation (keep one reply to choose another)"

_FLAGS = ("isrejected", "isprecanned")
_STARTS = (
    "start",
    "starttime",
    "startsec",
    "startseconds",
    "startframe",
    "starttimestamp",
    "begin",
    "tstart",
)
_SPANS = ("times", "timestamp", "timestamps", "segment", "segments", "span", "moment", "relevantwindows")
_TELLING_COLUMNS = frozenset({*_FLAGS, *_STARTS, *_SPANS})


@lru_cache(maxsize=256)
def telling_columns(columns: tuple[str, ...]) -> list[str]:
    """Return the columns that `remark_on` must be shown. Most files have none."""
    return [column for column in columns if column_key(column) in _TELLING_COLUMNS]


def remark_on(entry: Mapping[str, Any], columns: list[str]) -> str | None:
    """Return REJECTED or MOMENT if an entry's telling columns show it to be one."""
    remark = None
    for column in columns:
        key, value = column_key(column), entry[column]
        if key in _FLAGS and str(value).strip().lower() in ("true", "t", "yes", "y", "1", "1.0"):
            return REJECTED
        if key in _STARTS and value not in (None, ""):
            remark = MOMENT
        # A timestamp that is not a pair is more likely the date of the caption.
        if key in _SPANS and str(value).startswith(("[", "(", "{")) and len(str(value)) > 2:
            remark = MOMENT
    return remark


def warn_of_remarks(rows: list[Row], path: Path) -> None:
    places = defaultdict(list)
    for row in rows:
        if row.remark:
            places[row.remark].append(row.place)
    for remark, found in places.items():
        count = "1 caption" if len(found) == 1 else f"{len(found):,} captions"
        log.warning("%s: %s %s: %s", path, count, remark, name_some(list(dict.fromkeys(found)), 3))
