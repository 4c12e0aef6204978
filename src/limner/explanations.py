"""What each word of a caption rests on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from limner.captions import Caption


@dataclass(frozen=True)
class WordEvidence:
    """An image model gives `regions`, and a video model `frames` and `steps`. Each sums to 1."""

    word: str
    regions: np.ndarray | None = None  # [rows, columns] over the picture; all 0 if no region speaks for it
    frames: np.ndarray | None = None
    steps: np.ndarray | None = None  # the encoder's

    def to_record(self) -> dict[str, Any]:
        shares = {"regions": self.regions, "frames": self.frames, "steps": self.steps}
        found = {
            name: each.astype(float).round(5).tolist() for name, each in shares.items() if each is not None
        }
        return {"word": self.word} | found


@dataclass(frozen=True)
class Explanation:
    caption: Caption
    pictures: list[Image.Image]  # the frames, cropped as the model saw them
    words: list[WordEvidence]
