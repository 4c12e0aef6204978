"""Turn the captions of a video's parts into its timed segments."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from statistics import fmean

from limner.captions import Caption

TimedCaption = tuple[float, float, Caption]  # start and end, in seconds


def join_equal_neighbours(parts: Iterable[TimedCaption]) -> Iterator[Caption]:
    """One segment for each run of parts with the same text. Its confidence is their mean over time."""
    for _, run in groupby(parts, key=lambda part: part[2].text):
        starts, ends, captions = zip(*run, strict=True)
        lengths = [end - start for start, end in zip(starts, ends, strict=True)]
        confidence = fmean([caption.confidence for caption in captions], lengths)
        yield replace(captions[0], confidence=confidence, start=round(starts[0], 3), end=round(ends[-1], 3))
