"""Plays a video's sound as Whisper takes it, in one channel at 16 kHz, and holds a minute at a time."""

from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from limner.errors import MediaError
from limner.media.videos import is_clock_jump, open_container, read_packets

RATE = 16_000
_BLOCK_SECONDS = 60
_DRIFT_SECONDS = 0.2  # Sound that is further than this from its timestamps has a gap.
_INTERLEAVE_SECONDS = 3  # Sound is stored no further than this from the pictures that it goes with.


class Sound(NamedTuple):
    """Samples from `start` on, in seconds on the same clock as the video's shots."""

    start: float
    samples: np.ndarray

    @property
    def seconds(self) -> float:
        return len(self.samples) / RATE

    @property
    def end(self) -> float:
        return self.start + self.seconds

    def since(self, time: float) -> "Sound":
        skipped = max(round((time - self.start) * RATE), 0)
        return Sound(self.start + skipped / RATE, self.samples[skipped:])


def sound_tracks(video: BinaryIO) -> list[int]:
    """Return the numbers of the tracks that may hold speech, the one that a player would choose first."""
    with open_container(video) as container:
        known = [each for each in container.streams.audio if each.codec_context is not None]
        if container.streams.audio and not known:
            raise MediaError("its sound is in a format that Limner cannot decode; convert it to AAC")
        return [
            each.index for each in sorted(known, key=lambda one: not one.disposition & Disposition.default)
        ]


def play_sound(video: BinaryIO, track: int, start: float = 0.0) -> Iterator[Sound]:
    """Yield one track in blocks. Damaged stretches are left out, and a track that is all damage is an error.

    What lies before `start` is decoded and dropped, since a seek would lose count of the clock's breaks.
    """
    with open_container(video) as container:
        for block in _blocks(_timed_frames(container, track)):
            if block.end > start:
                yield block.since(start)


def _timed_frames(container: InputContainer, track: int) -> Iterator[tuple[float, av.AudioFrame]]:
    """Yield each frame with its time. Where recordings were joined, the picture's clock sets the sound's."""
    pictures = [each for each in container.streams.video if not each.disposition & Disposition.attached_pic]
    offset = picture_offset = -(container.start_time or 0) / av.time_base
    time = picture_time = 0.0
    has_failed = has_played = False
    for packet in read_packets(container, container.streams[track], *pictures[:1]):
        if packet.stream.index != track:
            if packet.dts is not None and packet.time_base:
                stamp = float(packet.dts * packet.time_base)
                if is_clock_jump(container, stamp + picture_offset - picture_time):
                    picture_offset = picture_time - stamp
                picture_time = stamp + picture_offset
            continue
        try:
            frames: list[Any] = packet.decode()
        except av.FFmpegError:  # Later packets may be whole.
            frames, has_failed = [], True
        for frame in frames:
            if frame.time is not None:
                if is_clock_jump(container, frame.time + offset - time):
                    is_in_step = abs(frame.time + picture_offset - picture_time) < _INTERLEAVE_SECONDS
                    offset = picture_offset if is_in_step else max(time, picture_time) - frame.time
                time = frame.time + offset
            if frame.sample_rate and frame.samples:
                yield time, frame
                time += frame.samples / frame.sample_rate
                has_played = True
    if has_failed and not has_played:
        raise MediaError("its sound is damaged; copy or download it again")


def _blocks(frames: Iterable[tuple[float, av.AudioFrame]]) -> Iterator[Sound]:
    run = None
    for time, frame in frames:
        if run is None or not run.goes_on_with(time, frame):
            yield from run.finish() if run else ()
            run = _Run(time, frame)
        yield from run.add(frame)
    yield from run.finish() if run else ()


class _Run:
    """Resamples frames up to a gap, or to where a broadcast changes its channels or its rate."""

    def __init__(self, time: float, first: av.AudioFrame) -> None:
        self._form = _form(first)
        self._block_start = self._end = time
        self._resampler = av.AudioResampler("fltp", "stereo", RATE, frame_size=RATE)
        self._seconds: list[av.AudioFrame] = []

    def goes_on_with(self, time: float, frame: av.AudioFrame) -> bool:
        return _form(frame) == self._form and abs(time - self._end) <= _DRIFT_SECONDS

    def add(self, frame: av.AudioFrame) -> Iterator[Sound]:
        self._end += frame.samples / frame.sample_rate
        frame.pts = None
        self._seconds += self._resampler.resample(frame)
        if len(self._seconds) >= _BLOCK_SECONDS:
            yield self._take()

    def finish(self) -> Iterator[Sound]:
        self._seconds += self._resampler.resample(None)
        if self._seconds:
            yield self._take()

    def _take(self) -> Sound:
        block = Sound(self._block_start, _mono(self._seconds))
        self._block_start, self._seconds = block.end, []
        return block


def _form(frame: av.AudioFrame) -> tuple[str, str, int]:
    return frame.format.name, frame.layout.name, frame.sample_rate


def _mono(frames: list[av.AudioFrame]) -> np.ndarray:
    left, right = np.nan_to_num(np.hstack([each.to_ndarray() for each in frames])).clip(-1, 1)
    # A microphone on the wrong cable puts opposite signals on the two sides, which a sum would cancel.
    total, difference = (left + right) / 2, (left - right) / 2
    return difference if difference @ difference > 10 * (total @ total) else total
