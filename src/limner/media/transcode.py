"""Encodes any video that Limner reads as a stream that browsers play, from a given time on.

The stream starts at time 0, has a steady frame rate, and always has sound, if only silence. A browser stalls
at a gap in either track, and has to be told the tracks before it sees them.
"""

import math
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import BinaryIO, Literal, cast

import av
import numpy as np
from PIL import Image, ImageOps

from limner.errors import MediaError
from limner.media.images import play_animation
from limner.media.isolation import Result, run_isolated
from limner.media.reader import open_media
from limner.media.videos import Clip, open_clip

Container = Literal["mp4", "webm"]
_LONG_SIDE, _SHORT_SIDE = 1280, 720
_LOWEST_RATE, _HIGHEST_RATE = 10, 30  # frames a second
_SAMPLE_RATE = 48_000
_SOUND_SLACK = 0.1  # Sound that is this many seconds off its time is cut, or waits.
_SOUND_LAG = 2  # A file holds its sound within this many seconds of its pictures. After that it has none.
_STEPS_BACK = (0, 2, 20)  # In a file without an index, a seek may land after the keyframe that is needed.
_BT601 = 6  # the colour matrix that FFmpeg's scaler takes RGB to


@dataclass(frozen=True)
class _Codecs:
    video: str
    audio: str
    options: dict[str, str]
    muxing: dict[str, str]


_CODECS = {
    "mp4": _Codecs(
        "libx264",
        "aac",
        {"preset": "ultrafast", "tune": "zerolatency", "crf": "23"},
        {"movflags": "empty_moov+default_base_moof", "frag_duration": "500000"},
    ),
    "webm": _Codecs(
        "libvpx",
        "libopus",
        {"deadline": "realtime", "cpu-used": "-12", "lag-in-frames": "0", "crf": "10", "b": "4M"},
        # Firefox drops what follows a keyframe that has a cluster to itself, as a large one would by default.
        {"live": "1", "cluster_time_limit": "1000", "cluster_size_limit": str(2**24)},
    ),
}


@dataclass(frozen=True)
class _Picture:
    start: float
    end: float
    draw: Callable[[], Image.Image]


@dataclass(frozen=True)
class _Sound:
    start: float
    samples: np.ndarray  # [2, count] in float32


def transcode(path: str, start: float, container: Container) -> Generator[bytes, None, None]:
    """Yield the stream in pieces, from a helper process that closing the iterator ends.

    A piece comes for each frame that is read, and most are empty, so the caller can always stop soon.
    """
    for _, piece in run_isolated(_serve_pieces, path, start, container):
        yield b"" if piece is None else piece.tobytes()


def _serve_pieces(path: str, start: float, container: Container) -> Iterator[Result]:
    with open_media(path) as (content, kind):
        if kind != "video":
            raise MediaError("it is no video")
        for piece in _encode(*_read(content, start), start, container):
            yield None, np.frombuffer(piece, np.uint8) if piece else None


def _read(content: Image.Image | BinaryIO, start: float) -> tuple[Iterator[_Picture | _Sound], float]:
    """Return the pictures and the sound from `start` or earlier, and the number of pictures a second."""
    if isinstance(content, Image.Image):
        return (_Picture(each.start, each.end, each.picture) for each in play_animation(content)), 25
    with open_clip(content) as clip:
        rate, place = clip.rate, _place_before(clip, start)
    return _decode(content, place), rate


def _place_before(clip: Clip, start: float) -> float | None:
    """Return where to seek to on the file's own clock, or None if it must be read from its beginning."""
    first = (clip.container.start_time or 0) / av.time_base
    with suppress(av.FFmpegError):
        if start and not (clip.is_joinable and clip.clock_restarts(math.inf)):
            for place in (first + start - step for step in _STEPS_BACK if step < start):
                clip.seek(place)
                stamp = next(map(clip.start_of, clip.frames()), None)
                if stamp is not None and first <= stamp <= first + start:
                    return place
    return None


class _Clock:
    """Turns one track's timestamps into the times of `play_video`, which never run backwards."""

    def __init__(self, clip: Clip, has_sought: bool) -> None:
        self._is_jump = clip.is_jump
        self._offset = -(clip.container.start_time or 0) / av.time_base
        self._start, self._end, self._is_set = -math.inf, 0.0, not has_sought

    def place(self, stamp: float | None, length: float) -> float:
        time = self._end if stamp is None else stamp + self._offset
        if self._is_set and self._is_jump(time - self._end):
            self._offset += self._end - time
            time = self._end
        self._start = time if time > self._start else self._end
        self._end, self._is_set = self._start + length, True
        return self._start


def _decode(file: BinaryIO, place: float | None) -> Iterator[_Picture | _Sound]:
    with open_clip(file) as clip:
        tracks = [each for each in clip.container.streams.audio if each.codec_context is not None]
        tracks.sort(key=lambda each: not each.disposition & av.stream.Disposition.default)
        if place is not None:
            clip.seek(place)
        picture_clock, sound_clock = _Clock(clip, place is not None), _Clock(clip, has_sought=True)
        to_stereo = _Resampler()
        with suppress(av.FFmpegError, IndexError):  # A file that is cut short plays as far as it goes.
            for packet in clip.container.demux(clip.stream, *tracks[:1]):
                if packet.stream is clip.stream:
                    yield from _pictures(clip, packet, picture_clock) if packet.size else ()
                else:
                    yield from _sounds(packet, sound_clock, to_stereo)
        yield from _pictures(clip, None, picture_clock)


def _pictures(clip: Clip, packet: av.Packet | None, clock: _Clock) -> Iterator[_Picture]:
    with suppress(av.FFmpegError):  # Later packets may be whole.
        for frame in clip.decoder.decode(packet):
            start = clock.place(clip.start_of(frame), length := clip.length_of(frame))
            yield _Picture(start, start + length, partial(clip.picture, frame, _SHORT_SIDE))


class _Resampler:
    """PyAV's own is fixed to the first frame's format, and a broadcast changes between stereo and 5.1."""

    def __init__(self) -> None:
        self._by_format: dict[tuple[str, str, int], av.AudioResampler] = {}

    def __call__(self, frame: av.AudioFrame) -> list[av.AudioFrame]:
        key = frame.format.name, frame.layout.name, frame.sample_rate
        if key not in self._by_format:
            self._by_format[key] = av.AudioResampler("fltp", "stereo", _SAMPLE_RATE)
        return self._by_format[key].resample(frame)


def _sounds(packet: av.Packet, clock: _Clock, to_stereo: _Resampler) -> Iterator[_Sound]:
    with suppress(av.FFmpegError):  # A damaged track falls silent, and the pictures go on.
        for frame in cast(list[av.AudioFrame], packet.decode()):
            start = clock.place(frame.time, frame.samples / frame.sample_rate)
            if parts := [each.to_ndarray() for each in to_stereo(frame)]:
                yield _Sound(start, np.hstack(parts))


def _encode(
    items: Iterator[_Picture | _Sound], rate: float, start: float, container: Container
) -> Iterator[bytes]:
    encoder, early = None, list[_Sound]()
    for item in items:
        if isinstance(item, _Sound):
            early += [item] if item.start + _SOUND_SLACK > start else []
        elif item.end > start:
            encoder = encoder or _Encoder(container, item.draw().size, rate, start)
            yield from encoder.show(item)
        while encoder and early:
            encoder.play(early.pop(0))
        del early[:-1000]  # Sound may run on for hours after the last picture.
        yield b""
    if encoder is None:
        raise MediaError(f"it has no picture at {start:g} seconds or later")
    yield encoder.finish()


class _Sink:
    """A file that cannot seek, so that the muxer writes a stream."""

    def __init__(self) -> None:
        self.pieces: list[bytes] = []

    def write(self, piece: bytes) -> int:
        self.pieces.append(bytes(piece))
        return len(piece)

    def take(self) -> bytes:
        taken, self.pieces = self.pieces, []
        return b"".join(taken)


class _Encoder:
    """Takes pictures and sound at their times in the film, and fills what lies between."""

    def __init__(self, container: Container, size: tuple[int, int], rate: float, start: float) -> None:
        codecs, self._sink, self._start = _CODECS[container], _Sink(), start
        scale = min(1, _LONG_SIDE / max(size), _SHORT_SIDE / min(size))
        width, height = (max(2, 2 * round(side * scale / 2)) for side in size)
        # 50 frames a second become 25, which keeps the motion even.
        self._size, self._rate = (width, height), round(rate / math.ceil(rate / (_HIGHEST_RATE + 0.5)))
        self._rate = max(self._rate, _LOWEST_RATE)
        self._output = av.open(
            self._sink, "w", format=container, options=codecs.muxing | {"flush_packets": "1"}
        )
        self._video = cast(av.VideoStream, self._output.add_stream(codecs.video, self._rate, codecs.options))
        self._video.width, self._video.height, self._video.pix_fmt = width, height, "yuv420p"
        self._video.codec_context.gop_size = self._rate
        self._video.codec_context.colorspace = _BT601
        self._video.codec_context.thread_count = 1  # libvpx spins while its threads wait for a core.
        self._audio = cast(
            av.AudioStream, self._output.add_stream(codecs.audio, _SAMPLE_RATE, layout="stereo")
        )
        self._frames = self._samples = 0
        self._shown: av.VideoFrame | None = None

    def show(self, picture: _Picture) -> Iterator[bytes]:
        """The previous picture stays until this one is due. Each frame shows what is on at its middle."""
        is_drawn = False
        while (time := self._start + (self._frames + 0.5) / self._rate) < picture.end or not self._shown:
            if not self._shown or (time >= picture.start and not is_drawn):
                image = picture.draw()
                image = (
                    image
                    if image.size == self._size
                    else ImageOps.pad(image, self._size, Image.Resampling.BILINEAR)
                )
                self._shown, is_drawn = (
                    av.VideoFrame.from_ndarray(np.asarray(image)).reformat(format="yuv420p"),
                    True,
                )
            self._shown.pts, self._shown.time_base = self._frames, Fraction(1, self._rate)
            self._output.mux(self._video.encode(self._shown))
            self._frames += 1
            self._silence_until(self._frames / self._rate - _SOUND_LAG)
            yield self._sink.take()

    def play(self, sound: _Sound) -> None:
        time = sound.start - self._start
        if time > self._frames / self._rate + 5 * _SOUND_LAG:  # Its pictures have ended.
            return
        late = self._samples / _SAMPLE_RATE - time
        if late < -_SOUND_SLACK:
            self._silence_until(time)
        self._write(sound.samples[:, round(late * _SAMPLE_RATE) if late > _SOUND_SLACK else 0 :])

    def finish(self) -> bytes:
        self._silence_until(self._frames / self._rate)
        self._output.mux([*self._video.encode(), *self._audio.encode()])
        self._output.close()
        return self._sink.take()

    def _silence_until(self, time: float) -> None:
        self._write(np.zeros((2, max(0, round(time * _SAMPLE_RATE) - self._samples)), np.float32))

    def _write(self, samples: np.ndarray) -> None:
        if samples.size:
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(np.nan_to_num(samples)), "fltp", "stereo")
            frame.sample_rate, frame.pts = _SAMPLE_RATE, self._samples
            frame.time_base = Fraction(1, _SAMPLE_RATE)
            self._samples += frame.samples
            self._output.mux(self._audio.encode(frame))
