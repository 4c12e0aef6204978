import random
import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from PIL import Image

from builders import EXAMPLES, frame_numbers, numbered_frames, write_shots, write_video
from limner import MediaError, SegmentLengths, UsageError
from limner.media.reader import read_parts
from limner.media.shots import split_at_shots
from limner.media.timeline import TimedFrame
from limner.media.videos import play_video


def spans(source, *lengths):
    parts = read_parts(source, SegmentLengths(*lengths), 2, np.asarray)
    return [(round(part.start, 2), round(part.end, 2)) for part in parts]


def played(shots, rate=10):
    """Frames of black and white shots in turn, given in frames. Each frame's picture is its start."""
    number = 0
    for shot, length in enumerate(shots):
        for place in range(number, number + length):
            start, thumbnail = place / rate, np.full((16, 16, 3), shot % 2 * 255, np.uint8)
            thumbnail[place % 16, place // 16 % 16] = 128  # A dot moves, so that no shot is still.
            yield TimedFrame(start, start + 1 / rate, thumbnail, lambda start=start: start)
        number += length


@pytest.mark.parametrize(
    ("shots", "ends"),
    [
        ([3, 2, 4], [3, 5, 9]),
        ([1], [1]),
        ([1, 3], [4]),
        ([3, 1], [4]),
        ([3, 0.2, 3], [3, 6.2]),
        ([31], [15.5, 31]),
        ([30, 1], [15.5, 31]),
        ([65, 2], [30, 60, 65, 67]),
    ],
)
def test_where_parts_end(shots, ends):
    parts = split_at_shots(played([round(each * 10) for each in shots]), SegmentLengths(), 1, np.asarray)
    assert [part.end for part in parts] == pytest.approx(ends)


@pytest.mark.parametrize("seed", range(30))
def test_parts_cover_the_video_within_their_bounds_and_their_frames_are_even(seed):
    generator = random.Random(seed)
    shots = [generator.choice([1, 5, 19, 20, 21, 45, 79, 80, 81, 99, 100, 250]) for _ in range(8)]
    parts = list(split_at_shots(played(shots), SegmentLengths(2, 8), 4, np.asarray))
    assert (parts[0].start, parts[-1].end) == pytest.approx((0, sum(shots) / 10))
    assert all(first.end == second.start for first, second in pairwise(parts))
    for part in parts:
        length = part.end - part.start
        assert 1.99 < length < 8.01
        assert part.frames == pytest.approx(part.start + length * np.arange(0.5, 4) / 4, abs=length / 8 + 0.1)
        assert part.start <= part.frames.min() <= part.frames.max() < part.end


@pytest.mark.parametrize(
    ("seconds", "moments"),
    [
        (0.4, [0.2] * 4),
        (2.5, [1.25] * 4),
        (5, [1.25, 1.25, 3.75, 3.75]),
        (6, [1, 3, 3, 5]),
        (24, [3, 9, 15, 21]),
    ],
)
def test_with_a_spacing_a_short_shot_repeats_fewer_frames(seconds, moments):
    lengths = SegmentLengths(frame_spacing=2.5)
    [part] = split_at_shots(played([round(seconds * 10)]), lengths, 4, np.asarray)
    assert len(set(part.frames)) == len(set(moments))
    assert part.frames == pytest.approx(moments, abs=seconds / 4 if seconds < 3 else seconds / 8)


def test_memory_does_not_grow_with_length():
    def peak(seconds):
        tracemalloc.start()
        for _ in split_at_shots(
            played([300] * (seconds // 60), 5), SegmentLengths(), 8, lambda _: np.ones(5000)
        ):
            pass
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(1200) < 1.2 * peak(120)


def test_a_cut_and_a_dissolve_are_found_but_not_a_fast_pan(tmp_path):
    photo = np.asarray(Image.open(EXAMPLES / "photo.jpg").convert("RGB").resize((96, 64)))
    pan = [np.roll(photo, 3 * step, axis=1) for step in range(125)]
    dark, light = photo[::-1] // 4, 255 - photo // 4
    dissolve = [(dark + (light - dark.astype(float)) * step / 25).astype(np.uint8) for step in range(25)]
    ends = [
        end for _, end in spans(write_video(tmp_path / "a.mp4", pan + [dark] * 75 + dissolve + [light] * 75))
    ]
    assert ends == [5, pytest.approx(8.5, abs=0.5), 12]


def test_a_still_shot_repeats_one_frame_but_a_small_change_counts(tmp_path):
    photo = np.asarray(Image.open(EXAMPLES / "photo.jpg").convert("RGB").resize((320, 240)))
    marked = photo.copy()
    marked[100:112, 100:112] = 0
    noise = np.random.default_rng(0).normal(0, 4, (100, *photo.shape))
    frames = (np.array([photo] * 75 + [marked] * 25) + noise).clip(0, 255).astype(np.uint8)
    [part] = read_parts(write_video(tmp_path / "a.mp4", list(frames)), SegmentLengths(), 4, np.asarray)
    assert [np.array_equal(each, part.frames[0]) for each in part.frames] == [True, True, True, False]


def test_a_large_video_has_the_same_cuts_and_is_shrunk_no_further_than_is_needed(tmp_path):
    photo = np.asarray(Image.open(EXAMPLES / "photo.jpg").convert("RGB").resize((720, 480)))
    frames = [np.roll(photo, 20 * step, axis=1) for step in range(60)] + [255 - photo] * 55
    path = write_video(tmp_path / "a.mp4", frames)
    first, second = read_parts(path, SegmentLengths(), 1, np.asarray, side_needed=200)
    assert (first.end, second.end) == pytest.approx((2.4, 4.6))
    expected = np.asarray(Image.fromarray(frames[-1]).reduce(2), float)
    assert np.abs(second.frames[0] - expected).mean() < 4


def large_video(path, frames, milliseconds=None):
    pictures = [np.asarray(Image.fromarray(each).resize((720, 720))) for each in frames]
    # The encoder ignores the cuts, so that one can fall on a frame that is skipped.
    options = {"preset": "superfast", "x264-params": "scenecut=0:b-adapt=0"}
    return write_video(path, pictures, milliseconds=milliseconds, options=options)


def test_a_large_film_skips_frames_but_keeps_its_cuts_and_its_length(tmp_path):
    photo = np.asarray(Image.open(EXAMPLES / "photo.jpg").convert("RGB").resize((96, 96)))
    pan = [np.roll(photo, step, axis=1) for step in range(55)]
    path = large_video(tmp_path / "a.mp4", pan + [255 - photo] * 55)
    with path.open("rb") as file:
        assert sum(1 for _ in play_video(file)) < 0.6 * 110
    assert [end for _, end in spans(path)] == [pytest.approx(2.2, abs=0.05), 4.4]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_screen_recording_loses_no_slide_that_is_a_single_frame(tmp_path, name):
    black, white = np.zeros((8, 8, 3), np.uint8), np.full((8, 8, 3), 255, np.uint8)
    times = [*range(0, 2240, 40), *range(4400, 6600, 40)]
    path = large_video(tmp_path / name, [black] * 55 + [white] + [black] * 55, times)
    assert [start for start, _ in spans(path)] == [0, 2.2, 4.4]


def test_frames_are_even_in_time_at_a_variable_rate_and_a_late_start(tmp_path):
    times = [10_000 + each for each in [*range(0, 1000, 100), 1000, 2000, 3000, 3960]]
    path = write_video(tmp_path / "a.mkv", numbered_frames(14), milliseconds=times)
    [part] = read_parts(path, SegmentLengths(5, 10), 4, np.asarray)
    assert (part.start, part.end) == pytest.approx((0, 4), abs=0.05)
    assert frame_numbers(map(Image.fromarray, part.frames))[1:] == [10, 11, 12]


def test_recordings_that_were_joined_play_on(tmp_path):
    clips = [
        write_video(tmp_path / f"{level}.ts", [np.full((32, 32, 3), level, np.uint8)] * 75)
        for level in (0, 255)
    ]
    assert spans(b"".join(clip.read_bytes() for clip in clips)) == [(0, 3), (3, 6)]


def test_an_animation_has_parts_and_a_picture_has_none(tmp_path):
    first, second = (Image.new("RGB", (8, 8), colour) for colour in ("red", "blue"))
    first.save(tmp_path / "a.gif", save_all=True, append_images=[second], duration=[3000, 2500])
    assert spans(tmp_path / "a.gif") == [(0, 3), (3, 5.5)]
    assert spans(first) == []


def test_a_download_cut_short_gives_what_decodes(tmp_path):
    content = write_shots(tmp_path / "a.avi", ("red", 3), ("blue", 9)).read_bytes()
    first, (start, end) = spans(content[: len(content) * 2 // 3])
    assert (first, start, 5 < end < 12) == ((0, 3), 3, True)
    with pytest.raises(MediaError, match="not an image or a video"):
        spans(b"junk")


@pytest.mark.parametrize("lengths", [(0, 30), (20, 30), (2, float("inf")), (float("nan"), 30)])
def test_impossible_lengths(lengths):
    with pytest.raises(UsageError, match="--min-segment"):
        SegmentLengths(*lengths)


@pytest.mark.parametrize("spacing", [-1, float("inf"), float("nan")])
def test_impossible_spacing(spacing):
    with pytest.raises(UsageError, match="frame_spacing"):
        SegmentLengths(frame_spacing=spacing)


def test_a_real_film_with_a_dissolve_and_a_cut(data):
    ends = [end for _, end in spans(data / "awkward/nasa_13013.mp4")]
    assert ends == [pytest.approx(5.5, abs=0.3), 8.01, 13.01]


@pytest.mark.parametrize("name", ["no_duration.webm", "unordered_timestamps.avi", "test_non_zero_start.mp4"])
def test_awkward_videos_start_at_zero_and_run_forwards(data, name):
    found = spans(data / "awkward" / name, 0.1, 0.2)
    assert len(found) > 1
    assert found[0][0] < 0.05
    assert all(0.09 < end - start < 0.22 for start, end in found)
