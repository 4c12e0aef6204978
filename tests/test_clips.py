"""The shipped video model on clips of one scene and of two."""

import os
import threading

import numpy as np
import pytest

import limner
from builders import EXAMPLES, write_video
from limner.media.reader import read_media

CLIP = EXAMPLES / "clip.mp4"


@pytest.fixture(scope="module")
def captioner():
    return limner.load()


def film_of(path, *shots):
    """Each shot is "cat" or "camera", with its share of the length in percent."""
    sources = {"cat": EXAMPLES / "photo.jpg", "camera": CLIP}
    stills = {
        name: np.asarray(read_media(each).frames[0].resize((224, 224))) for name, each in sources.items()
    }
    frames = [stills[name] for name, share in shots for _ in range(share)]
    return write_video(path, frames, codec="png", pix_fmt="rgb24")


@pytest.mark.parametrize(
    "shots",
    [
        [("cat", 55), ("camera", 45)],
        [("cat", 45), ("camera", 55)],
        [("camera", 20), ("cat", 60), ("camera", 20)],
        [("camera", 35), ("cat", 30), ("camera", 35)],
    ],
)
def test_a_clips_caption_is_that_of_the_scene_that_fills_most_of_it(captioner, tmp_path, shots):
    text = captioner.caption(film_of(tmp_path / "a.mov", *shots)).text
    is_cat = sum(share for name, share in shots if name == "cat") > 50
    assert ("cat" in text, "person" in text) == (is_cat, not is_cat)


def test_a_video_of_one_shot_has_one_caption_even_from_a_pipe(captioner):
    reader, writer = os.pipe()

    def send():
        with os.fdopen(writer, "wb") as file:
            file.write(CLIP.read_bytes())

    threading.Thread(target=send).start()
    with os.fdopen(reader, "rb") as file:
        [segment] = captioner.caption_segments(file)
    whole = captioner.caption(CLIP)
    assert (segment.text, segment.support, segment.start) == (whole.text, whole.support, 0)


def test_a_word_rests_on_the_frames_of_its_own_scene(captioner, tmp_path):
    film = film_of(tmp_path / "a.mov", ("cat", 40), ("camera", 60))
    words = {each.word: each for each in captioner.explain(film, text="a tripod and a cat").words}
    assert words["cat"].frames[:2].sum() > 0.9
    assert words["tripod"].frames[2:].sum() > 0.9
    for word in (words["cat"], words["tripod"]):
        assert word.frame_regions.sum(axis=(1, 2)) == pytest.approx(word.frames, abs=1e-5)
    # The tripod stands right of the middle, in the lower half.
    regions = words["tripod"].frame_regions.sum(axis=0)
    assert regions[len(regions) // 3 :].sum() > 0.7


def test_a_clip_has_a_long_style_and_keeps_a_users_rules(captioner):
    clip = captioner.embed(CLIP)
    short = captioner.caption(clip)
    assert len(captioner.caption(clip, style="full").text.split()) > len(short.text.split())
    assert "person" in short.text
    assert "person" not in captioner.caption(clip, banned=["person"]).text
    assert captioner.caption(clip, prefix="A film of").text.startswith("A film of ")
