"""Divide a video at its shot changes, in one pass and holding few frames."""

import math
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

import numpy as np
from PIL import Image

from limner.errors import UsageError
from limner.media.timeline import ROUNDING, TimedFrame, even_moments

# A cut changes a thumbnail by this many of 255 levels, on top of a multiple of the recent motion.
_CUT_LEVELS, _CUT_OVER_MOTION, _MOTION_FRAMES = 14.0, 1.5, 5
_DISSOLVE_LEVELS, _DISSOLVE_SECONDS = 30.0, 1.0
_MOST_FRAMES_A_SECOND = 240
_FEWEST_CANDIDATES = 16  # A part keeps at least this many frames to choose evenly spaced ones from.
_STILL_LEVELS = 6  # Noise and compression change no pixel of a thumbnail by more than this.

Shrink = Callable[[Image.Image], np.ndarray]


@dataclass(frozen=True)
class SegmentLengths:
    """Bounds on the length of the segments that a video is divided into.

    Attributes:
        shortest: The shortest length in seconds, at least 0.01. Shorter shots are joined to a neighbour.
        longest: The longest length in seconds, at least twice `shortest`. Longer shots are divided.
        frame_spacing: If not 0, a segment gets one frame for each stretch of this many seconds, up to the
            number that the model reads. Short shots then cost less.
    """

    shortest: float = 2.0
    longest: float = 30.0
    frame_spacing: float = 0.0

    def __post_init__(self) -> None:
        # The maximum must be twice the minimum, so that a shot just over it can be divided in two.
        if not 0.01 <= self.shortest <= self.longest / 2 < math.inf:
            raise UsageError(
                f"segments cannot be {self.shortest:g} to {self.longest:g} seconds long; --min-segment "
                "must be at least 0.01, and --max-segment finite and at least twice as much"
            )
        if not 0 <= self.frame_spacing < math.inf:
            raise UsageError(f"frame_spacing must be 0 or more seconds, not {self.frame_spacing:g}")


@dataclass(frozen=True)
class Part:
    start: float
    end: float
    frames: np.ndarray  # The shape is [count, ...], and the frames are even in time. Neighbours may be equal.


def split_at_shots(
    frames: Iterable[TimedFrame], lengths: SegmentLengths, count: int, shrink: Shrink
) -> Iterator[Part]:
    """Yield consecutive parts without gaps, each with `count` frames that have passed through `shrink`."""
    shortest, longest = lengths.shortest - ROUNDING, lengths.longest
    kept = _KeptFrames(count, lengths)
    start = end = 0.0
    cut = None  # A cut counts only once enough video follows it, so that the last part is not too short.
    for frame, is_cut in _mark_cuts(frames):
        end = max(end, frame.end)
        if not kept.moments:
            start = frame.start
        if cut is not None and frame.start - cut >= shortest:
            yield from kept.take(start, cut)
            start, cut = cut, None
        while cut is None and frame.start - start >= longest + shortest:
            yield from kept.take(start, start + longest)
            start += longest
        if is_cut and cut is None and frame.start - start >= shortest:
            cut = frame.start
        if kept.wants(frame, start if cut is None else cut):
            kept.add(frame, shrink(frame.picture()))
    if cut is not None and end - cut >= shortest:
        yield from kept.take(start, cut)
        start = cut
    if kept.moments:
        yield from kept.take(start, end)


def _mark_cuts(frames: Iterable[TimedFrame]) -> Iterator[tuple[TimedFrame, bool]]:
    """Yield each frame with whether it starts a shot, after a hard cut or during a dissolve."""
    previous = None
    changes = deque([0.0], maxlen=_MOTION_FRAMES)
    palettes: deque[tuple[float, np.ndarray]] = deque(maxlen=_MOST_FRAMES_A_SECOND)
    for frame in frames:
        pixels = frame.thumbnail.reshape(-1, 3).astype(np.int16)
        # A cut must stand far above the recent changes, so that a pan or a shaky camera is not one.
        change = 0.0 if previous is None else _difference(pixels, previous)
        is_cut = change > _CUT_LEVELS + _CUT_OVER_MOTION * median(changes)
        # A dissolve is gradual, so compare colours over a longer time. Sorting the pixels removes motion.
        palette = np.sort(pixels, axis=0)
        while palettes and palettes[0][0] < frame.start - _DISSOLVE_SECONDS:
            palettes.popleft()
        if is_cut or (palettes and _difference(palette, palettes[0][1]) > _DISSOLVE_LEVELS):
            is_cut = True
            palettes.clear()
        yield frame, is_cut
        previous = pixels
        changes.append(change)
        palettes.append((frame.start, palette))


def _difference(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.abs(first - second).mean())


class _KeptFrames:
    """Holds sample frames of the parts whose ends are not known yet.

    Frames are kept further apart as a part grows. There are enough to choose from wherever it ends, and their
    number grows only with the logarithm of its length. A frame that looks like the last one kept is passed
    over, so a still shot repeats one frame, which the encoder then embeds once.
    """

    def __init__(self, count: int, lengths: SegmentLengths) -> None:
        self.moments: list[float] = []
        self._frames: list[np.ndarray] = []
        self._count = count
        self._shortest, self._longest = lengths.shortest, lengths.longest
        self._spacing = lengths.frame_spacing
        self._thumbnail = np.zeros(0, np.int16)  # that of the last frame kept

    def wants(self, frame: TimedFrame, part_start: float) -> bool:
        if not self.moments or self.moments[-1] < part_start:
            return True
        age = (frame.start - part_start) % self._longest
        # Only a whole video can be shorter than the shortest part.
        length = max(age, self._shortest) if part_start >= self._shortest else age
        gap = max(length / max(2 * self._count, _FEWEST_CANDIDATES), min(self._spacing, length) / 4)
        is_due = frame.start - self.moments[-1] > gap
        return is_due and np.abs(frame.thumbnail - self._thumbnail).max() > _STILL_LEVELS

    def add(self, frame: TimedFrame, pixels: np.ndarray) -> None:
        self.moments.append(frame.start)
        self._frames.append(pixels)
        self._thumbnail = frame.thumbnail.astype(np.int16)

    def take(self, start: float, end: float) -> Iterator[Part]:
        """Yield the stretch as the fewest equal parts that are short enough, and then drop its frames."""
        pieces = max(1, math.ceil((end - start - ROUNDING) / self._longest))
        for first, last in pairwise(np.linspace(start, end, pieces + 1).tolist()):
            moments = self._choose_moments(first, last)
            yield Part(first, last, np.stack([self._frames[self._index_at(each)] for each in moments]))
        passed = self._index_at(end)
        del self.moments[:passed], self._frames[:passed]

    def _choose_moments(self, start: float, end: float) -> list[float]:
        """Return a moment for each of the model's frames. Where fewer will do, each is repeated."""
        needed = math.ceil((end - start - ROUNDING) / self._spacing) if self._spacing else self._count
        moments = even_moments(start, end, min(max(needed, 1), self._count))
        return [moments[int((place + 0.5) * len(moments) / self._count)] for place in range(self._count)]

    def _index_at(self, moment: float) -> int:
        return max(0, bisect_right(self.moments, moment) - 1)
