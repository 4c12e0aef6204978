"""Read the start and the end of a caption that describes one moment of a video."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from limner.datasets.dataset import Row
from limner.datasets.files import column_key
from limner.media.formats import STILL_SUFFIXES
from limner.media.moments import Span, fragment

# Column names, as `column_key` spells them. These hold one time each, in seconds or as on a clock.
_STARTS = ("start", "starttime", "startsec", "startseconds", "starttimestamp", "begin", "tstart")
_ENDS = ("end", "endtime", "endsec", "endseconds", "endtimestamp", "stop", "stoptimestamp", "tend")
# These hold a pair, or a list with a pair for each caption.
_PAIRS = ("timestamp", "timestamps", "segment", "segments", "span", "moment", "relevantwindows")
_DIDEMO_CHUNK = 5  # DiDeMo's `times` has each labeller's first and last chunk of this many seconds.
_CLOCK = re.compile(r"(?:(?:(\d+):)?(\d+):)?((?:\d*[.,])?\d+(?:[eE][+-]?\d+)?) ?s?")

SPAN_COLUMNS = frozenset({*_STARTS, *_ENDS, *_PAIRS, "times", "startframe"})


def read_spans(entry: Mapping[str, Any], columns: list[str], count: int) -> list[Span | None] | None:
    """Return the span of each of an entry's `count` captions, or None if it has times that cannot be read."""
    cells = {column_key(name): entry[name] for name in columns if entry[name] not in (None, "", [])}
    start, end, pairs = (
        next((cells[name] for name in names if name in cells), None) for names in (_STARTS, _ENDS, _PAIRS)
    )
    try:
        if start is not None or end is not None:
            return [_span([start, end])] * count
        if "times" in cells:
            [((first, last), _)] = Counter(map(tuple, _parsed(cells["times"]))).most_common(1)
            return [_span([_DIDEMO_CHUNK * first, _DIDEMO_CHUNK * (last + 1)])] * count
        # A timestamp that is not a pair is more likely the date of the caption.
        if str(pairs).startswith(("[", "(", "{")):
            pairs = _parsed(pairs)
            if not isinstance(pairs[0], list):
                return [_span(pairs)] * count
            return list(map(_span, pairs)) if len(pairs) == count else None
    except (LookupError, OverflowError, RecursionError, TypeError, ValueError):
        return None
    return None if "startframe" in cells else [None] * count


def _parsed(value: Any) -> Any:
    """A CSV file holds a list as Python prints it."""
    return json.loads(value.replace("(", "[").replace(")", "]")) if isinstance(value, str) else value


def _span(pair: list[Any]) -> Span:
    start, end = map(_seconds, pair)
    if not (start < end and math.isfinite(end)):
        raise ValueError
    return start, end


def _seconds(value: Any) -> float:
    if not (found := _CLOCK.fullmatch(str(value).strip())):
        raise ValueError
    hours, minutes, seconds = (float(part.replace(",", ".")) for part in found.groups("0"))
    return 3600 * hours + 60 * minutes + seconds


def separate_moments(rows: list[Row]) -> list[Row]:
    """Where a video has several moments, make each an item, with an id such as soup#t=5,12."""
    if not any(row.span for row in rows):
        return rows
    rows = [row._replace(span=None) if is_still(row.media or "") else row for row in rows]
    spans, splits = defaultdict(set), {row.id: row.split for row in rows if row.split}
    for row in rows:
        if row.caption is not None:
            spans[row.id].add(row.span)
    return [
        row._replace(id=row.id + fragment(row.span), split=row.split or splits.get(row.id))
        if len(spans[row.id]) > 1
        else row
        for row in rows
        if row.caption is not None or len(spans[row.id]) < 2  # Other rows only declare the whole video.
    ]


def is_still(name: str) -> bool:
    return name[name.rfind(".") :].lower() in STILL_SUFFIXES
