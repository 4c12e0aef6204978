"""Builds films with sound and subtitles."""

import io
import shutil
import subprocess
from fractions import Fraction

import av
import numpy as np
import pytest
from av.stream import Disposition
from PIL import Image

RATE = 16_000
needs_espeak = pytest.mark.skipif(not shutil.which("espeak-ng"), reason="espeak-ng is not installed")


def speak(text, voice="en-us"):
    """The samples of a sentence, in one of eSpeak's voices."""
    command = ["espeak-ng", "-v", voice, "-s", "150", "--stdout", text]
    return read_sound(io.BytesIO(subprocess.run(command, capture_output=True, check=True).stdout))


def read_sound(file, seconds=float("inf")):
    resampler, pieces = av.AudioResampler("flt", "mono", RATE, frame_size=RATE), []
    with av.open(file) as container:
        for frame in container.decode(audio=0):
            pieces += resampler.resample(frame)
            if len(pieces) >= seconds:
                break
    return np.concatenate([each.to_ndarray()[0] for each in pieces + resampler.resample(None)])


def mix(seconds, sounds):
    """Silence with some sounds in it, each under the second at which it starts."""
    samples = np.zeros(round(seconds * RATE), np.float32)
    for start, sound in sounds.items():
        samples[round(start * RATE) :][: len(sound)] += sound
    return samples


def write_film(
    path, shots, *sounds, subtitles=(), forced=False, codec="aac", layout="mono", rate=RATE, late=0, clock=0
):
    """Write a film of two frames a second.

    Each shot is a colour or a PIL image, and its seconds. Each sound is a track, and starts `late`.
    `subtitles` are files whose tracks are copied in. `clock` is the first frame's timestamp.
    """
    sources = [av.open(str(each)) for each in subtitles]
    with av.open(str(path), "w") as film:
        video = film.add_stream("libx264", rate=2, options={"preset": "ultrafast"})
        video.width = video.height = 64 if isinstance(shots[0][0], str) else 224
        tracks = [film.add_stream(codec, rate=rate, layout=layout) for _ in sounds]
        packets = [each for source in sources for each in _copied(film, source, forced, clock)]
        count = 2 * clock
        for picture, seconds in shots:
            image = Image.new("RGB", (64, 64), picture) if isinstance(picture, str) else picture
            frame = av.VideoFrame.from_image(image).reformat(video.width, video.height, "yuv420p")
            for _ in range(round(2 * seconds)):
                frame.pts, frame.time_base, count = count, Fraction(1, 2), count + 1
                packets += video.encode(frame)
        packets += video.encode()
        for track, sound in zip(tracks, sounds, strict=True):
            sound = np.atleast_2d(sound).astype(np.float32)
            frame = av.AudioFrame.from_ndarray(sound, "fltp", "mono" if len(sound) == 1 else "stereo")
            frame.rate, frame.time_base, frame.pts = RATE, Fraction(1, RATE), (clock + late) * RATE
            packets += track.encode(frame) + track.encode()
        film.mux(sorted(packets, key=lambda each: (each.dts or 0) * each.time_base))
    for source in sources:
        source.close()
    return path


def _copied(film, source, forced, clock):
    is_mp4 = "mp4" in film.format.name or "mov" in film.format.name
    if is_mp4:
        stream = film.add_stream("mov_text")
        source.streams[0].codec_context.open()
        stream.codec_context.subtitle_header = source.streams[0].codec_context.subtitle_header
        stream.codec_context.time_base = stream.time_base = source.streams[0].time_base
    else:
        stream = film.add_stream_from_template(source.streams[0], opaque=True)
    if forced:
        stream.disposition = Disposition.forced.value
    for old in source.demux():
        if old.size:
            packet = av.Packet(len(bytes(old)).to_bytes(2) * is_mp4 + bytes(old))
            packet.stream, packet.time_base, packet.duration = stream, old.time_base, old.duration
            packet.pts = packet.dts = old.pts + round(clock / old.time_base)
            yield packet
