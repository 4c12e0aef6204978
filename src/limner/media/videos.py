"""Sample and play videos through PyAV. Timing comes from the frames that decode, because headers can lie."""

import math
from array import array
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import pairwise
from typing import Any, BinaryIO

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition, Stream
from av.video.reformatter import VideoReformatter
from PIL import Image

from limner.errors import MediaError
from limner.media import colour
from limner.media.formats import NOT_MEDIA
from limner.media.guards import decoder_errors
from limner.media.images import FRAME_LIMIT, to_upright_rgb
from limner.media.moments import Span
from limner.media.timeline import THUMBNAIL_SIDE, TimedFrame, even_moments, frames_on_show, narrowed

# Allow only self-contained formats and no protocol, so that no file can make FFmpeg open another.
# The audio formats are listed so that they get the right error.
_CONTAINER_OPTIONS = {
    "format_whitelist": "mov,matroska,avi,mpeg,mpegts,flv,asf,ogg,mxf,dv,rm,nut,ivf,wtv,yuv4mpegpipe,"
    "h264,hevc,obu,m4v,mpegvideo,mp3,wav,flac,aac,aiff",
    "protocol_whitelist": "none",
}
# Tags need not be valid UTF-8. PyAV 19 always escapes their stray bytes; 18 raises unless it is told to.
_TAG_OPTIONS: dict[str, Any] = {"metadata_errors": "surrogateescape"} if av.__version__ < "19" else {}
_SEEK_ABOVE_FRAMES = 300  # A shorter clip is quicker to read through than to seek in.
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own decoders drop WebM's alpha.
# A larger jump between timestamps means that the clock restarted, as in recordings that were joined.
_STEP_BACK_SECONDS, _STEP_ON_SECONDS = 1, 3600
# MPEG streams can be joined byte for byte, so a far smaller gap in one is a jump. FFmpeg takes the same.
_JOINABLE_FORMATS = ("mpeg", "mpegts")
_JOINABLE_STEP_ON_SECONDS = 10
_CLOCK_PROBES = 16
_COSTLY_SIDE, _SMOOTH_RATE = 720, 20  # in pixels, and frames a second
_SAMPLE_SIDE = 6 * THUMBNAIL_SIDE
# These are codes for colour matrices (ITU-T H.273). FFmpeg's scaler refuses any that is not in the tuple.
_SCALER_MATRICES = (0, 1, 2, 4, 5, 6, 7, 9)
_UNSPECIFIED, _YCGCO, _BT2020 = 2, 8, 9
_YCGCO_TO_RGB = (1, -1, 1, 0, 1, 1, 0, -128, 1, -1, -1, 256)
_NO_FRAME = "no frame of the video decodes; copy or download it again"


def sample_video(file: BinaryIO, count: int, span: Span | None = None) -> list[Image.Image]:
    """Return `count` upright frames, evenly spaced in time over the whole video or over `span`."""
    with open_clip(file) as clip:
        frames = _sample_by_seeking(clip, count, span) if clip.is_long else None
    return frames or _sample_by_reading(file, count, span)


def play_video(file: BinaryIO, side_needed: int | None = None) -> Iterator[TimedFrame]:
    """Yield the frames that decode, with times that never run backwards. A large film skips some.

    A frame's picture is shrunk while it is converted, as far as leaves each side `side_needed`.
    """
    scaler = VideoReformatter()
    start = end = 0.0
    with open_clip(file) as clip:
        if clip.has_frames_to_spare:
            clip.decoder.skip_frame = "NONREF"  # No other frame is built on these, and about half are such.
        offset = -(clip.container.start_time or 0) / av.time_base
        last_stamp = None
        for frame in clip.frames():
            stamp = clip.start_of(frame)
            if stamp is None or stamp == last_stamp:
                start = end
            else:
                if clip.is_jump(stamp + offset - start):
                    offset = end - stamp
                start = max(start, stamp + offset)
            end = start + clip.length_of(frame)
            last_stamp = stamp
            yield TimedFrame(start, end, _thumbnail(frame, scaler), partial(clip.picture, frame, side_needed))
    if not end:
        raise MediaError(_NO_FRAME)


def read_tags(file: BinaryIO) -> dict[str, bytes]:
    """Return the container's metadata, such as its title and any XMP packet. Not all of it is UTF-8."""
    with open_clip(file, export_all="1", export_xmp="1") as clip:
        return {name: text.encode(errors="surrogateescape") for name, text in clip.container.metadata.items()}


@contextmanager
def open_container(file: BinaryIO, **options: str) -> Iterator[InputContainer]:
    """Open a video for any of its tracks. A failure of FFmpeg's inside the block becomes a MediaError."""
    file.seek(0)
    try:
        container = av.open(_NamelessFile(file), "r", options=_CONTAINER_OPTIONS | options, **_TAG_OPTIONS)
    except (av.FFmpegError, OSError):
        file.seek(4)
        if file.read(4) == b"ftyp":
            raise MediaError("the file is damaged or cut short; copy or download it again") from None
        raise MediaError(NOT_MEDIA) from None
    with decoder_errors(av.FFmpegError), container:
        yield container


def read_packets(container: InputContainer, *streams: Stream) -> Iterator[av.Packet]:
    # A file cut short ends in an FFmpegError, and one that gains a stream may end in an IndexError.
    with suppress(av.FFmpegError, IndexError):
        yield from container.demux(*streams)


def is_clock_jump(container: InputContainer, step: float) -> bool:
    """Whether a step in seconds from one frame to the next is a break in the clock, not time passing."""
    longest = _JOINABLE_STEP_ON_SECONDS if container.format.name in _JOINABLE_FORMATS else _STEP_ON_SECONDS
    return not -_STEP_BACK_SECONDS < step < longest


class Clip:
    """The main video stream of an open file."""

    def __init__(self, container: InputContainer) -> None:
        self.container = container
        self.stream = _main_stream(container)
        self.decoder = _decoder(self.stream)
        self.rate = float(self.stream.average_rate or self.stream.guessed_rate or 25)
        self.is_joinable = container.format.name in _JOINABLE_FORMATS

    @property
    def is_long(self) -> bool:
        return (self.container.duration or 0) / av.time_base * self.rate > _SEEK_ABOVE_FRAMES

    @property
    def has_frames_to_spare(self) -> bool:
        """Whether frames are costly to decode, and each is on show too briefly to be missed.

        Only MP4 and MOV count their frames, so only there does the mean rate prove that the rate is steady.
        """
        stream = self.stream
        is_costly = self.decoder.name == "h264" and min(_size(stream)) >= _COSTLY_SIDE
        is_steady = math.isclose(self.rate, stream.base_rate or 0, rel_tol=1e-3)
        return is_costly and "mp4" in self.container.format.name and is_steady and self.rate >= _SMOOTH_RATE

    def is_jump(self, step: float) -> bool:
        return is_clock_jump(self.container, step)

    def clock_restarts(self, last_start: float) -> bool:
        """Whether the clock goes back anywhere, judged from a few places in the file without decoding."""
        stamps = []
        for probe in range(_CLOCK_PROBES):
            position = (self.container.size or 0) * probe // _CLOCK_PROBES
            self.container.seek(position, unsupported_byte_offset=True)
            ticks = (each.dts for each in read_packets(self.container, self.stream) if each.dts is not None)
            if (tick := next(ticks, None)) is not None:
                stamps.append(tick * self._tick)
        return any(later < earlier - _STEP_BACK_SECONDS for earlier, later in pairwise([*stamps, last_start]))

    def frames(self) -> Iterator[av.VideoFrame]:
        """Yield the frames that decode from the current position on, in display order."""
        for packet in read_packets(self.container, self.stream):
            if packet.size:
                yield from self._decode(packet)
        yield from self._decode(None)

    def _decode(self, packet: av.Packet | None) -> list[av.VideoFrame]:
        try:
            return self.decoder.decode(packet)
        except av.FFmpegError:  # Skip a damaged packet, because later ones may be whole.
            return []

    def seek(self, seconds: float) -> None:
        """Go to the last keyframe at or before `seconds`."""
        ticks = min(int(seconds / self._tick), 2**62)  # A damaged header may give any duration.
        self.container.seek(ticks, stream=self.stream)
        self.decoder.flush_buffers()

    @property
    def _tick(self) -> float:
        return float(self.stream.time_base or 1 / self.rate)

    def start_of(self, frame: av.VideoFrame) -> float | None:
        return None if frame.pts is None else frame.pts * self._tick

    def length_of(self, frame: av.VideoFrame) -> float:
        return frame.duration * self._tick if frame.duration else 1 / self.rate

    def picture(self, frame: av.VideoFrame, side_needed: int | None = None) -> Image.Image:
        """Convert a frame to the image that a player would show."""
        with decoder_errors(av.FFmpegError):
            image = _to_image(frame, side_needed)
        image = to_upright_rgb(colour.to_srgb(image, frame.color_primaries, frame.color_trc))
        aspect = float(self.stream.sample_aspect_ratio or 1)
        if aspect != 1 and 0.1 < aspect < 10:
            image = image.resize((max(1, round(image.width * aspect)), image.height))
        return _apply_display_matrix(image, frame)


def _thumbnail(frame: av.VideoFrame, scaler: VideoReformatter) -> np.ndarray:
    """Averaging every pixel of a large frame costs about as much as decoding it, so a sample will do."""
    is_large = min(frame.width, frame.height) > 2 * _SAMPLE_SIDE
    side, method = (_SAMPLE_SIDE, "POINT") if is_large else (THUMBNAIL_SIDE, "AREA")
    with _scalable(frame):
        pixels = scaler.reformat(frame, side, side, "rgb24", interpolation=method, threads=1).to_ndarray()
    return np.asarray(Image.fromarray(pixels).reduce(side // THUMBNAIL_SIDE))


def _to_image(frame: av.VideoFrame, side_needed: int | None) -> Image.Image:
    """Convert a frame to RGB or RGBA, still in the video's own primaries and transfer function."""
    is_ycgco = frame.colorspace == _YCGCO and not frame.format.is_rgb
    has_alpha = frame.format.has_palette or any(part.is_alpha for part in frame.format.components)
    size: dict[str, Any] = {}
    if side_needed and (factor := min(frame.width, frame.height) // side_needed) > 1:
        size = {"width": frame.width // factor, "height": frame.height // factor, "interpolation": "AREA"}
    with _scalable(frame):
        if is_ycgco:
            planes = frame.to_ndarray(format="yuv444p", dst_color_range="JPEG", **size)
            return Image.fromarray(np.dstack(list(planes))).convert("RGB", _YCGCO_TO_RGB)
        return Image.fromarray(frame.to_ndarray(format="rgba" if has_alpha else "rgb24", **size))


@contextmanager
def _scalable(frame: av.VideoFrame) -> Iterator[None]:
    """Label a frame for a while with the nearest colour matrix that FFmpeg's scaler accepts."""
    matrix = frame.colorspace
    if matrix not in _SCALER_MATRICES:
        frame.colorspace = _BT2020 if matrix > _BT2020 else _UNSPECIFIED
    try:
        yield
    finally:
        frame.colorspace = matrix


@contextmanager
def open_clip(file: BinaryIO, **options: str) -> Iterator[Clip]:
    with open_container(file, **options) as container:
        yield Clip(container)


class _NamelessFile:
    """Hides a file's name, which FFmpeg would take as a hint at the format."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.read = file.read
        self.tell = file.tell

    def seek(self, offset: int, whence: int = 0) -> int:
        try:
            return self._file.seek(offset, whence)
        except (OSError, ValueError):  # FFmpeg seeks outside small or damaged files, and expects -1.
            return -1


def _main_stream(container: InputContainer) -> av.VideoStream:
    """Choose the stream that a player would: no cover art, then the default one, then the largest."""
    streams = [each for each in container.streams.video if not each.disposition & Disposition.attached_pic]
    if not streams:
        raise MediaError("no video in this file" + (", only audio" if container.streams.audio else ""))
    decodable = [each for each in streams if each.codec_context is not None]
    if not decodable:
        raise MediaError("the video's codec is not supported; convert it to H.264")
    stream = max(decodable, key=_stream_priority)
    FRAME_LIMIT.check(*_size(stream))
    return stream


def _stream_priority(stream: av.VideoStream) -> tuple[bool, bool, int]:
    return stream.frames != 1, bool(stream.disposition & Disposition.default), math.prod(_size(stream))


def _size(stream: av.VideoStream) -> tuple[int, int]:
    return stream.codec_context.width, stream.codec_context.height


def _decoder(stream: av.VideoStream) -> av.VideoCodecContext:
    decoder = stream.codec_context
    tags = {key.lower(): value for key, value in stream.metadata.items()}
    if tags.get("alpha_mode") == "1" and _ALPHA_DECODERS.get(decoder.name) in av.codecs_available:
        replacement = av.CodecContext.create(_ALPHA_DECODERS[decoder.name], "r")
        assert isinstance(replacement, av.VideoCodecContext)
        decoder = replacement
    decoder.thread_type = "AUTO"
    decoder.options = {"max_pixels": str(2 * FRAME_LIMIT.pixels)}  # Frames can be larger than declared.
    return decoder


def _apply_display_matrix(image: Image.Image, frame: av.VideoFrame) -> Image.Image:
    side_data = frame.side_data.get("DISPLAYMATRIX")
    if side_data is None:
        return image
    # The matrix sends the point (x, y) to (a x + c y, b x + d y): quarter turns and mirrors.
    a, b, _, c, d = (int(value) for value in np.frombuffer(bytes(side_data), np.int32)[:5])
    if abs(b) > abs(a):
        image = image.transpose(Image.Transpose.TRANSPOSE)
        a, d = c, b
    if a < 0:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    return image.transpose(Image.Transpose.FLIP_TOP_BOTTOM) if d < 0 else image


def _sample_by_reading(file: BinaryIO, count: int, span: Span | None = None) -> list[Image.Image]:
    """Read the clip twice: once for its true timeline, once for the chosen frames."""
    starts = array("d")
    with open_clip(file) as clip:
        for frame in clip.frames():
            start, length = clip.start_of(frame), clip.length_of(frame)
            starts.append((starts[-1] + length if starts else 0) if start is None else start)
    if not starts:
        raise MediaError(_NO_FRAME)
    # The decoder gives display order even where the container has shuffled the timestamps.
    if not clip.is_joinable:
        starts = array("d", np.sort(starts).tobytes())
    starts = array("d", np.sort(_close_jumps(starts, clip)).tobytes())
    if starts[0] == starts[-1]:
        starts = array("d", (index * length for index in range(len(starts))))
    chosen = frames_on_show(starts, starts[-1] + length, count, span)
    with open_clip(file) as clip:
        wanted = zip(range(chosen[-1] + 1), clip.frames(), strict=False)
        pictures = {index: clip.picture(frame) for index, frame in wanted if index in chosen}
    if chosen[-1] not in pictures:
        raise MediaError("the video is damaged, or changed while it was read; copy or download it again")
    return [pictures[index] for index in chosen]


def _close_jumps(starts: Sequence[float], clip: Clip) -> np.ndarray:
    """Shift the times after each break in the clock, so that one recording follows straight on the last."""
    closed = np.array(starts)
    steps = np.diff(closed)
    jumps = np.fromiter(map(clip.is_jump, steps), bool)
    if jumps.any():
        usual_step = np.median(np.abs(steps))
        closed[1:] += np.cumsum(np.where(jumps, usual_step - steps, 0))
    return closed


def _sample_by_seeking(clip: Clip, count: int, span: Span | None = None) -> list[Image.Image] | None:
    """Seek to the frames that a full read would choose. Return None if the file's index is unreliable."""
    pictures = []
    try:
        first = next(clip.frames(), None)
        if first is None or (start := clip.start_of(first)) is None:
            return None
        clip.seek(start + 2 * (clip.container.duration or 0) / av.time_base)
        last = deque(clip.frames(), maxlen=1)
        if not last or (last_start := clip.start_of(last[0])) is None or last_start <= start:
            return None
        if clip.is_joinable and clip.clock_restarts(last_start):
            return None
        for moment in even_moments(*narrowed(start, last_start + clip.length_of(last[0]), span), count):
            clip.seek(moment)
            if (frame := _frame_at(clip, moment)) is None:
                return None
            pictures.append(clip.picture(frame))
    except av.FFmpegError:
        return None
    return pictures


def _frame_at(clip: Clip, moment: float) -> av.VideoFrame | None:
    shown, shown_from = None, float("-inf")
    for frame in clip.frames():
        start = clip.start_of(frame)
        if start is None or start <= shown_from:
            return None
        if start > moment:
            # A moment inside a break in the clock belongs to neither recording.
            return None if clip.is_jump(start - shown_from) else shown
        shown, shown_from = frame, start
    return shown if shown is not None and moment <= shown_from + clip.length_of(shown) else None
