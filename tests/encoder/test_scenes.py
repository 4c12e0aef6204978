import numpy as np
import pytest

from limner.encoder.images import Embedding
from limner.encoder.scenes import main_scene, telling_frames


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


@pytest.mark.parametrize(("scenes", "frames"), [("abbbc", [1, 0, 4]), ("aaaaa", [0]), ("abcdd", [3, 0, 1])])
def test_the_typical_frame_comes_first_and_none_is_repeated(scenes, frames):
    found = telling_frames(clip_of(scenes), 3)
    assert [(each.kind, *each.features["mean"]) for each in found] == [("image", each) for each in frames]
