"""Notice captions that are left out or are not read as their file means them, and tell the user."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from limner.datasets.dataset import Row
from limner.datasets.files import column_key
from limner.datasets.spans import SPAN_COLUMNS, is_still, read_spans
from limner.text import name_some

log = logging.getLogger(__name__)

# Each remark follows a count of captions in a warning.
REJECTED = "flagged is_rejected or is_precanned, and left out"
UNREAD_TIMES = (
    "with times that are not a start and a later end in seconds, and left out "
    "(give columns such as start and end, or none for a whole video)"
)
FIRST_REPLY = "taken from the first of several replies in a conversation (keep one reply to choose another)"

_FLAGS = ("isrejected", "isprecanned")
_TELLING_COLUMNS = SPAN_COLUMNS.union(_FLAGS)


@lru_cache(maxsize=256)
def telling_columns(columns: tuple[str, ...]) -> list[str]:
    """Return the columns that `with_telling_columns` must be shown. Most files have none."""
    return [column for column in columns if column_key(column) in _TELLING_COLUMNS]


def with_telling_columns(rows: list[Row], entry: Mapping[str, Any], columns: list[str]) -> list[Row]:
    """Apply an entry's flags and times to the rows of its captions."""
    flags = [str(entry[name]).strip().lower() for name in columns if column_key(name) in _FLAGS]
    if not {"true", "t", "yes", "y", "1", "1.0"}.isdisjoint(flags):
        return [row._replace(caption=None, remark=REJECTED) for row in rows]
    if (spans := read_spans(entry, columns, len(rows))) is None:
        return [row if is_still(row.media or "") else row._replace(remark=UNREAD_TIMES) for row in rows]
    return [row._replace(span=span) for row, span in zip(rows, spans, strict=True)]


def without_unread_times(rows: list[Row]) -> list[Row]:
    """A caption of some unknown moment would be false of most of its video."""
    return [row._replace(caption=None) if row.remark == UNREAD_TIMES else row for row in rows]


def warn_of_remarks(rows: list[Row], path: Path) -> None:
    places = defaultdict(list)
    for row in rows:
        if row.remark:
            places[row.remark].append(row.place)
    for remark, found in places.items():
        count = "1 caption" if len(found) == 1 else f"{len(found):,} captions"
        log.warning("%s: %s %s: %s", path, count, remark, name_some(list(dict.fromkeys(found)), 3))
