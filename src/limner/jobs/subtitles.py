"""One video's timed records as WebVTT or SRT."""

import html
from collections.abc import Iterable, Iterator

from limner.jobs.records import Record
from limner.text import printable

# SRT has no escapes, and players obey <i>, {\an8} and \N. The full-width forms look alike and are text.
_SRT_LOOKALIKES = {ord(mark): ord(mark) + 0xFEE0 for mark in "<>{}\\"}


def as_vtt(records: Iterable[Record]) -> Iterator[str]:
    yield "WEBVTT\n\n"
    for times, text in _cues(records):
        yield f"{times}\n{html.escape(text, quote=False)}\n\n"


def as_srt(records: Iterable[Record]) -> Iterator[str]:
    for number, (times, text) in enumerate(_cues(records), 1):
        yield f"{number}\n{times.replace('.', ',')}\n{text.translate(_SRT_LOOKALIKES)}\n\n"


def clock(seconds: float) -> str:
    """01:02:03.456"""
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def _cues(records: Iterable[Record]) -> Iterator[tuple[str, str]]:
    for record in records:
        # On one line, since a blank one would end the cue.
        if text := printable(" ".join(record.get("caption", "").split())):
            yield f"{clock(record['start'])} --> {clock(record['end'])}", text
