import io
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from builders import frame_numbers, numbered_frames, write_video
from limner.errors import MediaError
from limner.media.transcode import transcode


def played(path, start, container="mp4"):
    """The stream's pictures, their times, and one channel of its sound."""
    content = b"".join(transcode(str(path), start, container))
    with av.open(io.BytesIO(content)) as stream:
        frames = list(stream.decode(video=0, audio=0))
    pictures = [each for each in frames if isinstance(each, av.VideoFrame)]
    sound = np.concatenate([each.to_ndarray()[0] for each in frames if isinstance(each, av.AudioFrame)])
    return [each.to_image() for each in pictures], [each.time for each in pictures], sound


def write_film(path, codec, beep=(3, 3.5), sound_ends=6):
    """Six seconds of numbered frames, with a beep."""
    times = np.arange(44_100 * sound_ends) / 44_100
    wave = (np.sin(2000 * times) * 16_000 * ((beep[0] <= times) & (times < beep[1]))).astype(np.int16)
    with av.open(str(path), "w") as container:
        video = container.add_stream(
            codec,
            25,
            {"g": "40", "bf": "0" if codec == "wmv2" else "2"},
            width=128,
            height=32,
            bit_rate=10**6,
        )
        audio = container.add_stream("mp2", 44_100, layout="mono")
        for index, pixels in enumerate(numbered_frames(150)):
            container.mux(video.encode(av.VideoFrame.from_ndarray(pixels)))
            if (samples := wave[None, 1764 * index : 1764 * (index + 1)]).size:
                frame = av.AudioFrame.from_ndarray(samples, "s16", "mono")
                frame.sample_rate, frame.pts, frame.time_base = 44_100, 1764 * index, Fraction(1, 44_100)
                container.mux(audio.encode(frame))
        container.mux([*video.encode(), *audio.encode()])
    return path


@pytest.mark.parametrize(
    ("name", "codec", "container"),
    [
        ("a.avi", "mpeg4", "mp4"),
        ("a.mpg", "mpeg2video", "webm"),
        ("a.ts", "libx264", "mp4"),
        ("a.wmv", "wmv2", "webm"),
    ],
)
def test_a_film_plays_from_its_moment_with_its_sound_in_step(tmp_path, name, codec, container):
    film = write_film(tmp_path / name, codec, sound_ends=4)
    pictures, times, sound = played(film, 2.0, container)
    numbers = frame_numbers(pictures)
    assert numbers[:-2] == pytest.approx(range(50, 48 + len(numbers)), abs=2)
    assert (numbers[-1], np.diff(times)[1:]) == (149, pytest.approx(0.04, abs=0.002))
    loud = np.flatnonzero(np.abs(sound) > 0.1) / 48_000
    assert [loud[0], loud[-1], len(sound) / 48_000] == pytest.approx([1, 1.5, 4], abs=0.15)


def test_recordings_that_were_joined_play_as_one(tmp_path):
    (joined := tmp_path / "joined.ts").write_bytes(
        write_film(tmp_path / "a.ts", "mpeg2video").read_bytes() * 2
    )
    pictures, _, sound = played(joined, 8.0)
    assert (frame_numbers(pictures)[0], len(pictures)) == pytest.approx((50, 100), abs=2)
    assert np.flatnonzero(np.abs(sound) > 0.1)[0] / 48_000 == pytest.approx(1, abs=0.15)


def test_gaps_are_filled_and_a_silent_film_gets_silence(tmp_path):
    film = write_video(tmp_path / "a.mkv", numbered_frames(4), milliseconds=[0, 40, 3000, 3040])
    pictures, times, sound = played(film, 0)
    assert {
        number for number, time in zip(frame_numbers(pictures), times, strict=True) if 0.2 < time < 2.8
    } == {1}
    assert (max(np.diff(times)) < 0.13, len(sound) / 48_000, sound.any()) == (
        True,
        pytest.approx(3.1, abs=0.15),
        False,
    )


def test_an_animation_of_an_odd_size_plays(tmp_path):
    first, *others = (Image.new("RGB", (33, 17), colour) for colour in ("red", "lime", "blue"))
    first.save(tmp_path / "a.gif", save_all=True, append_images=others, duration=1000)
    pictures, _, _ = played(tmp_path / "a.gif", 1.5)
    colours = [pictures[index].getpixel((8, 8)) for index in (0, -1)]
    assert np.array(colours) == pytest.approx(np.array([(0, 255, 0), (0, 0, 255)]), abs=8)


def test_a_film_is_turned_upright_and_shrunk(tmp_path):
    frames = [np.zeros((900, 1600, 3), np.uint8)] * 2
    film = write_video(tmp_path / "a.mp4", frames, prepare=lambda _, stream: stream.set_display_rotation(90))
    assert played(film, 0)[0][0].size == (720, 1280)


def test_what_cannot_be_played_says_why(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    (tmp_path / "list.avi").write_text("#EXTM3U\na.mp4\n")
    write_video(tmp_path / "a.mp4", numbered_frames(4))
    for name, cause in {
        "a.png": "no video",
        "list.avi": "playlist",
        "a.mp4": "no picture at 9 seconds",
    }.items():
        with pytest.raises(MediaError, match=cause):
            played(tmp_path / name, 9)
