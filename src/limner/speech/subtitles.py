"""Reads the cues of a subtitle file, and those of the text tracks inside a video."""

import html
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import av
from av.container import InputContainer
from av.stream import Discard, Disposition
from av.subtitles.stream import SubtitleStream
from av.subtitles.subtitle import AssSubtitle

from limner.environment import limit
from limner.errors import MediaError
from limner.media.guards import decoder_errors
from limner.media.reader import open_regular_file
from limner.media.videos import open_container, read_packets
from limner.speech.lines import Line
from limner.speech.subtitle_names import is_partial

# Those that subtitle editors save in. A short text can look like one of the rarer ones, by chance.
_ENCODINGS = """utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 cp1250 cp1251 cp1252 cp1253 cp1254 cp1255
cp1256 cp1257 cp1258 iso8859-2 koi8-r cp874 cp932 euc-jp cp949 gb18030 big5"""
_LEAST_CONFIDENCE = 0.1
_VOBSUB = b"\0\0\x01\xba"  # A DVD's subtitles are pictures, in a file that is named .sub too.
_TIME = r"(?:\d{1,4}:)?\d{1,3}: ?\d{1,2}(?:[.,:]\d{1,9})?"
_TIMES = re.compile(rf"(-?{_TIME})\s*[-\u2013\u2014]+ ?>\s*({_TIME})")
_HEADING = r"[^\n>]{0,60}[\d ][-\u2013\u2014]{1,3} ?>[ \t]*\d+:.*"  # a line of times, readable or not
_ARROW = re.compile(rf"^({_HEADING})", re.MULTILINE)
_CUE_NUMBER = re.compile(rf"(?:^[ \t]*\d+[ \t]*\n|(?<=\n\n\n)\d+\n\n)(?={_HEADING})", re.MULTILINE)
_BREAK = re.compile(r"(?i:<br ?/?>)|\\N")
_RUBY = re.compile(r"<rt>[^<]*(?:</rt>)?")
_TAG = re.compile(r"</?[a-zA-Z][^<>\n]*>|<[\d:.]+>|\{(?:\\|[a-zA-Z]:)[^{}]*\}")
_DRAWING = re.compile(rb"\\p[1-9]")
_FORMATS = {"format_whitelist": "ass,subviewer,microdvd,mpl2,sami", "protocol_whitelist": "none"}
_USUAL_SECONDS = 3.0  # for a cue that does not say when it ends


class Track(NamedTuple):
    """One set of subtitles. A cue's text keeps its line breaks, and has no styling."""

    name: str
    cues: list[Line]
    is_partial: bool = False
    damaged: int = 0  # the number of cues that could not be read


def read_file(path: Path, video: Path) -> Track:
    """Read a subtitle file by its content, whatever its extension. Raises MediaError."""
    if (content := _content(path)).startswith(_VOBSUB):
        return Track(path.name, [])
    text = re.sub(r"\r{0,2}\n|\r", "\n", _decoded(content).replace("\ufeff", "").replace("\0", ""))
    label = path.name[len(video.stem) :] if path.name.lower().startswith(video.stem.lower()) else path.name
    if cues := list(_cues_with_arrows(text)):
        return Track(path.name, cues, is_partial(label), len(_ARROW.findall(text)) - len(cues))
    if not text.strip() or (text.lstrip().startswith("WEBVTT") and "-->" not in text):
        return Track(path.name, [])
    # MicroDVD counts frames, and seldom says how many make a second.
    rate = {"subfps": _frame_rate(video)} if text.lstrip().startswith("{") else {}
    try:
        with av.open(io.BytesIO(text.lstrip().encode()), "r", options=_FORMATS | rate) as container:
            [track] = _decode_tracks(container, container.streams.subtitles, 0)
    except (av.FFmpegError, OSError, ValueError):
        raise MediaError("it holds no subtitles that Limner can read; save it as SRT or WebVTT") from None
    return track._replace(name=path.name, is_partial=is_partial(label))


def read_tracks(video: BinaryIO) -> list[Track]:
    """Read a video's own text tracks. Those that are pictures, as on a DVD or a Blu-ray, are passed over."""
    with open_container(video) as container:
        streams = [
            each
            for each in container.streams.subtitles
            if each.codec_context is not None and each.codec_context.codec.text_sub
        ]
        return _decode_tracks(container, streams, (container.start_time or 0) / av.time_base)


def _content(path: Path) -> bytes:
    mib = limit("LIMNER_MAX_SUBTITLES_MIB", 64)
    with decoder_errors(OSError), open_regular_file(path) as file:
        if (head := file.read(len(_VOBSUB))) == _VOBSUB:
            return head
        if path.stat().st_size > mib * 2**20:
            raise MediaError(f"past the limit of {mib} MiB; set LIMNER_MAX_SUBTITLES_MIB to raise it")
        return head + file.read()


def _decoded(content: bytes) -> str:
    import chardet  # It is slow to import, and most videos have no subtitles.

    telling = re.sub(rb"(?m)^[\x01-\x09\x0b-\x7f]*\n", b"", content)  # Times and plain English tell nothing.
    found = chardet.detect(telling, include_encodings=_ENCODINGS.split())
    # A few accents fit several code pages, so the commonest is taken.
    is_guess = found["confidence"] < _LEAST_CONFIDENCE and not re.search(rb"[\x80-\xff]{3}", telling)
    return content.decode("cp1252" if is_guess else found["encoding"] or "utf-8", errors="replace")


def _cues_with_arrows(text: str) -> Iterator[Line]:
    """Read SRT and WebVTT alike, since files mix the two. FFmpeg gives up at the first cue that is amiss."""
    is_vtt = text.lstrip().startswith("WEBVTT")
    _, *parts = _ARROW.split(_CUE_NUMBER.sub("", text))
    for heading, body in zip(parts[::2], parts[1::2], strict=True):
        if times := _TIMES.search(heading):
            # In WebVTT, notes and the next cue's name follow an empty line.
            body = body.partition("\n\n")[0] if is_vtt else body
            yield Line(_seconds(times[1]), _seconds(times[2]), _plain(body))


def _plain(styled: str) -> str:
    bare = _TAG.sub("", _RUBY.sub("", _BREAK.sub("\n", styled)))
    return html.unescape(bare).replace("\\h", " ").strip()


def _seconds(time: str) -> float:
    numbers = re.findall(r"\d+", time)
    fraction = numbers.pop() if len(numbers) == 4 or re.search("[.,]", time) else "0"
    whole = sum(int(number) * 60**place for place, number in enumerate(reversed(numbers)))
    return 0.0 if time.startswith("-") else whole + float(f"0.{fraction}")


def _frame_rate(video: Path) -> str:
    with (
        suppress(MediaError, IndexError),
        open_regular_file(video) as file,
        open_container(file) as container,
    ):
        return str(container.streams.video[0].average_rate or 25)
    return "25"


def _decode_tracks(container: InputContainer, streams: Sequence[SubtitleStream], zero: float) -> list[Track]:
    """`zero` is the timestamp, in seconds, at which a player starts."""
    cues: dict[int, list[Line]] = {each.index: [] for each in streams}
    damaged = dict.fromkeys(cues, 0)
    for each in container.streams:  # In MP4, the pictures and the sound then need not be read at all.
        each.discard = Discard.default if each.index in cues else Discard.all
    for packet in read_packets(container, *streams) if streams else ():
        if packet.size and packet.pts is not None and packet.time_base:
            try:
                pieces: list[Any] = packet.decode()
            except av.FFmpegError:
                damaged[packet.stream.index] += 1
                continue
            start = float(packet.pts * packet.time_base) - zero
            length = float(max(packet.duration or 0, 0) * packet.time_base) or _USUAL_SECONDS
            cues[packet.stream.index] += [
                Line(start, start + length, _plain(each.dialogue.decode(errors="replace")))
                for each in pieces
                if isinstance(each, AssSubtitle) and not _DRAWING.search(each.ass)
            ]
    return [
        Track(
            f"track {each.index}",
            cues[each.index],
            bool(each.disposition & Disposition.forced) or is_partial(each.metadata.get("title", "")),
            damaged[each.index],
        )
        for each in streams
    ]
