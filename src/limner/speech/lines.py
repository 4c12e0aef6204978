"""A line of speech, as subtitles and listening both give it."""

from typing import NamedTuple


class Line(NamedTuple):
    """Words that are spoken from `start` to `end`, in seconds as a player counts them.

    A line that was heard has `times`: the start of each of the pieces that `text.split()` gives.
    """

    start: float
    end: float
    text: str
    times: tuple[float, ...] = ()
