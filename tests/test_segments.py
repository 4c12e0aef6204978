import pytest

import limner
from builders import COLOUR_CAPTIONS, write_shots
from limner.captions import join_equal_neighbours


def timed(segments):
    return [(segment.start, segment.end, segment.text) for segment in segments]


def test_each_shot_is_captioned_and_equal_neighbours_are_joined(image_model, tmp_path, caplog):
    film = write_shots(tmp_path / "a.mov", ("red", 9), ("blue", 2), ("red", 3))
    segments = limner.load(image_model).caption_segments(film, lengths=limner.SegmentLengths(2, 4))
    red, blue = COLOUR_CAPTIONS["red"], COLOUR_CAPTIONS["blue"]
    assert timed(segments) == [(0, 9, red), (9, 11, blue), (11, 14, red)]
    assert caplog.text.count("reads only the middle frame of each part") == 1


def test_a_video_model_sees_a_parts_frames_in_order(video_model, clips):
    captioner = limner.load(video_model)
    for path, caption in clips[1].items():
        assert timed(captioner.caption_segments(path.read_bytes())) == [(0, 0.32, caption)]


def test_an_image_has_one_caption_and_no_times(image_model, images):
    segments = limner.load(image_model).caption_segments(images[0] / "train/red.png")
    assert timed(segments) == [(None, None, "a red square")]


def test_a_joined_segments_confidence_is_the_mean_over_time():
    parts = [
        limner.Caption("a", 0.2, "video", "m", start=0, end=3),
        limner.Caption("a", 0.6, "video", "m", start=3, end=4),
    ]
    [segment] = join_equal_neighbours(parts)
    assert segment.confidence == pytest.approx(0.3)
