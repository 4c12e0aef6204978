"""Sound comes out at the time at which a player plays it, whatever holds it."""

import tracemalloc

import numpy as np
import pytest

from limner.errors import MediaError
from limner.speech.sound import RATE, play_sound, sound_tracks
from talkies import mix, write_film

BEEP = 0.5 * np.sin(np.arange(RATE // 2) * 0.2)


def beeps(path, track=1, start=0.0):
    """The seconds at which a loud sound begins."""
    with path.open("rb") as file:
        blocks = list(play_sound(file, track, start))
    loud = np.concatenate([each.start + np.flatnonzero(abs(each.samples) > 0.1) / RATE for each in blocks])
    return loud[np.diff(loud, prepend=-1) > 0.3].tolist()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {"rate": 44100, "layout": "stereo"}),
        ("a.mp4", {"late": 2}),
        ("a.mkv", {"codec": "ac3", "rate": 48000, "layout": "5.1", "late": 2}),
        ("a.mkv", {"codec": "libopus", "rate": 48000, "clock": 600}),
        ("a.mkv", {"codec": "pcm_s16le", "rate": 48000, "layout": "quad"}),
        ("a.mov", {"codec": "pcm_u8", "rate": 8000}),
        ("a.ts", {"codec": "mp2", "rate": 48000, "clock": 5000, "late": 2}),
        ("a.ts", {"late": 20}),
        ("a.avi", {"codec": "libmp3lame"}),
    ],
)
def test_times_are_the_players(tmp_path, name, options):
    film = write_film(tmp_path / name, [("red", 30)], mix(6, {1: BEEP, 4: BEEP}), **options)
    late = options.get("late", 0)
    assert beeps(film) == pytest.approx([1 + late, 4 + late], abs=0.15)


def test_recordings_that_were_joined_follow_each_other(tmp_path):
    first = write_film(tmp_path / "1.ts", [("red", 8)], mix(8, {1: BEEP}), clock=900)
    second = write_film(tmp_path / "2.ts", [("red", 8)], mix(8, {3: BEEP}), rate=48000, layout="stereo")
    (film := tmp_path / "film.ts").write_bytes(first.read_bytes() + second.read_bytes())
    assert beeps(film) == pytest.approx([1, 11], abs=0.6)
    assert beeps(film, start=5) == beeps(film)[1:]


@pytest.mark.parametrize("sides", [(1, 0), (0, 1), (1, -1)])
def test_a_microphone_on_one_side_or_on_the_wrong_cable_is_heard(tmp_path, sides):
    film = write_film(tmp_path / "a.mp4", [("red", 3)], np.outer(sides, mix(3, {1: BEEP})), layout="stereo")
    assert beeps(film) == pytest.approx([1], abs=0.1)


def test_every_track_is_found(tmp_path):
    film = write_film(tmp_path / "a.mkv", [("red", 4)], mix(4, {1: BEEP}), mix(4, {2: BEEP}))
    with film.open("rb") as file, write_film(tmp_path / "b.mkv", [("red", 1)]).open("rb") as silent:
        assert (sound_tracks(file), sound_tracks(silent)) == ([1, 2], [])
    assert beeps(film, 2) == pytest.approx([2], abs=0.1)


def test_damage_costs_only_its_own_stretch(tmp_path):
    hiss = np.random.default_rng(0).normal(0, 0.01, 20 * RATE)
    film = write_film(tmp_path / "a.mp4", [("red", 20)], mix(20, {0: hiss, 1: BEEP, 18: BEEP}))
    content = bytearray(film.read_bytes())
    content[len(content) // 3 : len(content) // 2] = bytes(len(content) // 2 - len(content) // 3)
    film.write_bytes(content)
    assert beeps(film) == pytest.approx([1, 18], abs=0.1)


def test_a_track_that_cannot_be_decoded_is_an_error(tmp_path):
    film = write_film(tmp_path / "a.mkv", [("red", 2)], mix(2, {1: BEEP}))
    whole = film.read_bytes()
    film.write_bytes(whole.replace(b"A_AAC", b"A_AC3"))
    with pytest.raises(MediaError, match="sound is damaged"):
        beeps(film)
    film.write_bytes(whole.replace(b"A_AAC", b"A_XYZ"))
    with film.open("rb") as file, pytest.raises(MediaError, match="cannot decode"):
        sound_tracks(file)


def test_memory_does_not_grow_with_length(tmp_path):
    peaks = []
    for minutes in (3, 12):
        film = write_film(tmp_path / "a.mkv", [("red", 1)], mix(60 * minutes, {1: BEEP}), codec="flac")
        tracemalloc.start()
        with film.open("rb") as file:
            assert max(each.end for each in play_sound(file, 1)) == pytest.approx(60 * minutes, abs=0.1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]
