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


@pytest.mark.parametrize(
    ("angles", "frames"),
    [([0, 0, 0, 0, 0], [0]), ([-40, -30, 0, 13, 27], [3, 2, 4]), ([0, 0, 14, 35, 35], [0, 2]), ([0], [0])],
)
def test_the_frames_to_draft_are_of_the_longest_shot_and_none_is_repeated(angles, frames):
    turns = np.radians(angles)
    features = {"pooled": np.stack([np.cos(turns), np.sin(turns)], axis=1), "mean": np.arange(len(angles))}
    found = telling_frames(Embedding(features, None, "video", None, 0))
    assert [(each.kind, *each.features["mean"]) for each in found] == [("image", each) for each in frames]
