"""Finds the scene that fills most of a clip, from the embeddings of its frames."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from limner.encoder.images import Embedding, unit_length

# Of pairs of frames from different videos, one in a hundred has a cosine above this. Of one clip, most do.
_SAME_SCENE = 0.8
_SAME_FRAME = 0.98
_MOST_FRAMES = 3


def main_scene(clip: Embedding) -> Embedding:
    """Return the clip with only the frames of its commonest scene, repeated to the same number.

    Of scenes that are equally common, the one nearest the middle wins. A shot that fills more than half
    of a clip holds its middle, so with an odd number of frames that shot is always among the commonest.
    """
    vectors = unit_length(clip.features["pooled"])
    is_alike = vectors @ vectors.T >= _SAME_SCENE
    count = len(vectors)
    outwards = sorted(range(count), key=lambda at: abs(2 * at + 1 - count))
    members = np.flatnonzero(is_alike[max(outwards, key=lambda at: is_alike[at].sum())])
    if len(members) in (0, count):
        return clip
    return _of_frames(clip, [members[int((at + 0.5) * len(members) / count)] for at in range(count)])


def telling_frames(clip: Embedding) -> list[Embedding]:
    """Return, as images, the most alike majority of the frames: the typical one first, and none twice.

    Shots of one programme can pass for one scene. This leaves out a short one, however alike it is.
    """
    vectors = unit_length(clip.features["pooled"])
    likeness = vectors @ vectors.T
    nearest = np.argsort(-likeness, axis=1, kind="stable")[:, : len(vectors) // 2 + 1]
    chosen: list[int] = []
    for frame in nearest[np.take_along_axis(likeness, nearest, axis=1).sum(axis=1).argmax()].tolist():
        if (likeness[frame, chosen] < _SAME_FRAME).all():
            chosen.append(frame)
    return [replace(_of_frames(clip, [each]), kind="image") for each in chosen[:_MOST_FRAMES]]


def _of_frames(clip: Embedding, frames: Sequence[int]) -> Embedding:
    return replace(clip, features={name: values[frames] for name, values in clip.features.items()})
