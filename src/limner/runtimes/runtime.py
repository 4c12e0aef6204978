"""What the captioner needs from a model, whatever runs it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from PIL import Image

from limner.captions import Candidate, CaptionOptions
from limner.config import Kind
from limner.errors import MediaError
from limner.runtimes.engine import Engine
from limner.store.feature_cache import Features

Content = np.ndarray | Features  # an item's fitted frames, or their features


class Runtime(Protocol):
    """It loads its weights on first use, and may be called from several threads."""

    name: str
    engine: Engine
    kind: Kind  # "image" if it reads one frame of a video
    frames: int
    side_needed: int  # a picture may be decoded at any size that leaves its short side this long

    def fit(self, frames: Sequence[Image.Image]) -> np.ndarray:
        """[frames, height, width, 3], as the model takes them."""
        ...

    def check(self, options: CaptionOptions) -> None:
        """Raise UsageError for an option that this model cannot follow."""
        ...

    def describe(self, items: Sequence[Content], options: CaptionOptions) -> list[list[Candidate]]:
        """Each item's captions, best first. There are none if the options allow none."""
        ...

    def read_cached(self, paths: Sequence[Path]) -> Iterator[Content | MediaError]: ...

    def fingerprint(self) -> str:
        """Changes when the weights do, or the way in which they are run."""
        ...
