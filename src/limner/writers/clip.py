"""Drafts a clip's main scene with two networks: the video model, and the image model on single frames."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from limner.drafts import Draft, Drafts
from limner.encoder.images import Embedding
from limner.encoder.scenes import main_scene, telling_frames
from limner.observation import Observation
from limner.options import CaptionOptions
from limner.writers.network import NetworkWriter

Write = Callable[[Sequence[Observation], CaptionOptions], list[Drafts]]


class ClipWriter(NetworkWriter):
    """A dataset's style is learned from captions of whole clips, so it reads every frame, alone."""

    def __init__(self, write_frames: Write, *own: Any) -> None:
        super().__init__(*own)
        self._write_frames = write_frames

    def _write(self, seen: Sequence[Observation], options: CaptionOptions) -> list[Drafts]:
        if options.style not in (None, self.model.config.decoding.long_style):
            return super()._write(seen, options)
        scenes = [_narrowed(each, main_scene(each.embedded)) for each in seen]
        found = [
            replace(drafts, scene=scene)
            for drafts, scene in zip(super()._write(scenes, options), scenes, strict=True)
        ]
        if options.sample or options.check is False:  # No reviewer is to choose between the two networks.
            return found
        # A word that several frames agree on is likelier to be true.
        frames = [[_narrowed(each, one) for one in telling_frames(each.embedded)] for each in scenes]
        others = map(_as_second_opinion, self._write_frames(list(chain(*frames)), options))
        return [
            replace(own, found=list(chain(own.found, *islice(others, len(each)))))
            for own, each in zip(found, frames, strict=True)
        ]


def _narrowed(seen: Observation, part: Embedding) -> Observation:
    return seen if part is seen.embedding else Observation(part, part, seen.senses)


def _as_second_opinion(drafts: Drafts) -> list[Draft]:
    """To the reviewer, only the video model's drafts are in the default style."""
    found = (drafts.under_rules() if drafts.under_rules else drafts).found
    return [replace(each, source="style") if each.source == "default" else each for each in found]
