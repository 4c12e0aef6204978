import numpy as np
import pytest

from limner.encoder.images import Embedding
from limner.encoder.scenes import main_scene, typical_frame


def clip_of(scenes):
    """A frame for each letter, whose "mean" feature is its place."""
    pooled = np.eye(8, dtype=np.float16)[["abcdefgh".index(each) for each in scenes]]
    return Embedding({"pooled": pooled, "mean": np.arange(len(scenes))}, None, "video", None, 0)


@pytest.mark.parametrize(
    ("scenes", "frames"),
    [
        ("aaaaa", [0, 1, 2, 3, 4]),
        ("abbbb", [1, 2, 3, 3, 4]),
        ("ababa", [0, 0, 2, 4, 4]),
        ("aabbc", [2, 2, 3, 3, 3]),
        ("abbcc", [1, 1, 2, 2, 2]),
        ("abcde", [2, 2, 2, 2, 2]),
        ("a", [0]),
    ],
)
def test_the_main_scene_is_the_commonest_and_then_the_one_in_the_middle(scenes, frames):
    assert main_scene(clip_of(scenes)).features["mean"].tolist() == frames


def test_the_typical_frame_is_an_image():
    frame = typical_frame(clip_of("abbbc"))
    assert (frame.kind, frame.features["mean"].tolist()) == ("image", [1])
