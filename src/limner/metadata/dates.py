"""Works out the local time at which a picture was taken, from the dates that its metadata offers."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

_DATE = re.compile(
    r"(\d{4})(?:[-:/.]?(\d\d| {2})(?:[-:/.]?(\d\d| {2})"
    r"(?:[T ]?(\d\d):?(\d\d)(?::?(\d\d))?(?:[.,]\d+)? ?(Z|[+-]\d\d(?::?\d\d)?)?)?)?)?(?![\d])"
)
_IN_A_NAME = re.compile(
    r"(?<![\da-f])((?:19|20)\d\d)([-_.]?)(\d\d)\2(\d\d)"
    r"(?:(?:[-_ T]| at )?(\d\d)[-_.]?(\d\d)[-_.]?(\d\d)\d{0,3})?(?![\da-f])"
)
_UNSET_CLOCKS = ("1904-01-01T00:00:00", "1970-01-01T00:00:00")
_WIDEST_OFFSET, _OFFSET_STEP = timedelta(hours=14), timedelta(minutes=15)
_NAME_SLACK = timedelta(minutes=3)  # A phone names a film at its start, and dates it at its end.
_DAY, _SECOND = len("2024-07-31"), len("2024-07-31T18:05:00")


@dataclass
class Dates:
    """The dates of one file or sidecar, as it spells them.

    Attributes:
        stated: What photo managers set when a person corrects a date. Often it only repeats the camera's.
        camera: What the camera's clock showed.
        digitised: When the file was made, which for a scan or an export is later than the picture.
        instants: Times in UTC, from a video's container or from Google Takeout.
        edited: Those instants that a person may have changed.
        offset: The camera's distance from UTC, such as "-05:00".
    """

    stated: list[str] = field(default_factory=list)
    camera: list[str] = field(default_factory=list)
    digitised: list[str] = field(default_factory=list)
    instants: list[str] = field(default_factory=list)
    edited: list[str] = field(default_factory=list)
    offset: str = ""


def local_time(dates: list[Dates], name: str, position: tuple[float, float] | None) -> str | None:
    """Return 2024-07-31T18:05:00, or as much of it as is known. `dates` has the sidecars' first."""

    def localised(texts: Iterable[str]) -> list[str]:
        offset = next((each.offset for each in dates if each.offset), "")
        return [
            _from_utc(text, offset, name, position) if is_utc else text for text, is_utc in _parsed(texts)
        ]

    # A camera in London states an offset of zero, and means it.
    camera = next((text for each in dates for text, _ in _parsed(each.camera)), None)
    recorded = camera or next(iter(localised(text for each in dates[::-1] for text in each.instants)), None)
    digitised = [text for each in dates[::-1] for text, _ in _parsed(each.digitised)]
    # Where a person has corrected EXIF's date alone, the file's XMP or IPTC still holds the old one.
    stale = [text for text, _ in _parsed(dates[-1].digitised)] if camera else []
    for number, each in enumerate(dates, 1):
        for text, is_utc in _parsed(each.stated):
            is_copy = recorded and (_repeats(text, recorded) or (is_utc and _is_near(text, recorded)))
            if not is_copy and not (number == len(dates) and text in stale):
                return localised([f"{text}Z"])[0] if is_utc else text
    for text in localised(text for each in dates for text in each.edited):
        if recorded and not _is_near(text, recorded, 2 * _WIDEST_OFFSET):
            return text
    return recorded or next(iter(digitised), None) or _in_name(name)


def _parsed(texts: Iterable[str]) -> list[tuple[str, bool]]:
    """Return each that is a date in ISO 8601, with whether it is in UTC. An unknown month or day is 00."""
    found = []
    for match in filter(None, (_DATE.match(text.strip("\0 ")) for text in texts)):
        *parts, zone = match.groups("")
        if text := _as_text(parts):
            found.append((text, len(text) == _SECOND and zone in ("Z", "+00:00", "+0000")))
    return found


def _as_text(parts: list[str]) -> str | None:
    year, month, day, *time = (int(each.strip() or 0) for each in parts)
    with suppress(ValueError):
        text = datetime(year, month or 1, day or 1, time[0], time[1], time[2]).isoformat()
        length = 4 if not month else 7 if not day else _SECOND if parts[3] else _DAY
        return text[:length] if year >= 1800 and text not in _UNSET_CLOCKS else None
    return None


def _repeats(text: str, recorded: str) -> bool:
    """A year or a month alone is never a program's copy, but it says nothing new if it fits."""
    return recorded.startswith(text.removesuffix("T00:00:00").removesuffix(":00"))


def _is_near(one: str, other: str, most: timedelta = _WIDEST_OFFSET) -> bool:
    if min(len(one), len(other)) < _DAY:
        return one.startswith(other) or other.startswith(one)
    return abs(datetime.fromisoformat(one) - datetime.fromisoformat(other)) <= most


def _in_name(name: str) -> str | None:
    """Phones and messengers name a file by its date, and some strip every other trace of it."""
    match = _IN_A_NAME.search(name)
    if not match or "00" in (match[3], match[4]) or int(match[1]) > datetime.now().year:
        return None
    parts = [match[1], *match.groups("")[2:]]
    return _as_text(parts) or _as_text([*parts[:3], "", "", ""])


def _from_utc(text: str, offset: str, name: str, position: tuple[float, float] | None) -> str:
    instant = datetime.fromisoformat(text).replace(tzinfo=UTC)
    zone = _stated_zone(offset) or _zone_at(position) or _zone_by_name(instant, name)
    with suppress(OverflowError, OSError, ValueError):
        return instant.astimezone(zone).replace(tzinfo=None).isoformat()  # With no zone, this computer's.
    return text


def _stated_zone(offset: str) -> tzinfo | None:
    with suppress(ValueError):
        return datetime.strptime(offset, "%z").tzinfo
    return None


def _zone_at(position: tuple[float, float] | None) -> tzinfo | None:
    if position:
        from tzfpy import get_tz  # It loads the world's borders.

        with suppress(ZoneInfoNotFoundError, ValueError):
            return ZoneInfo(get_tz(position[1], position[0]))
    return None


def _zone_by_name(instant: datetime, name: str) -> tzinfo | None:
    """A name such as 20231231_213010.mp4 has the local time. A Pixel's, PXL_..., is in UTC."""
    named = _in_name(name)
    if not named or len(named) < _SECOND or name.startswith("PXL_"):
        return None
    gap = datetime.fromisoformat(named).replace(tzinfo=UTC) - instant
    offset = round(gap / _OFFSET_STEP) * _OFFSET_STEP
    return timezone(offset) if abs(offset) <= _WIDEST_OFFSET and abs(gap - offset) <= _NAME_SLACK else None
