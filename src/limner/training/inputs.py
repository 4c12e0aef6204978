"""Read samples from disk into tensors: cached features, text embeddings or, end to end, frames."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from limner.config import Preprocessing
from limner.media.images import fit_frames
from limner.media.reader import read_media
from limner.store.feature_cache import Features, read_features, stack_clips
from limner.training.samples import Sample
from limner.training.settings import Recipe

Inputs = dict[str, Tensor]
_BYTES_KEPT = 512 * 2**20  # opening a file for each caption would starve a GPU


class InputReader:
    def __init__(self, recipe: Recipe, preprocessing: Preprocessing) -> None:
        self.recipe, self.preprocessing = recipe, preprocessing
        self._kept: dict[Path, Features] = {}
        self._room = _BYTES_KEPT

    def read(self, samples: Sequence[Sample]) -> Inputs:
        """Media as [items, frames, ...]. Text comes apart, with the `order` that puts media + text back."""
        is_text = np.array([sample.kind == "text" for sample in samples])
        media = [self._read(sample) for sample in samples if sample.kind != "text"]
        arrays = stack_clips(media, list(media[0]), self.recipe.model.frames) if media else {}
        if is_text.any():
            arrays["text"] = np.stack(
                [self._read(sample)["text"] for sample in samples if sample.kind == "text"]
            )
            arrays["order"] = is_text.argsort(kind="stable").argsort()
        return {name: torch.from_numpy(values) for name, values in arrays.items()}

    def _read(self, sample: Sample) -> Features:
        if not self.recipe.backbone.frozen:
            frames = read_media(sample.file, self.recipe.model.frames, self.preprocessing.side_needed).frames
            return {"pictures": fit_frames(frames, self.preprocessing)}
        if (features := self._kept.get(sample.file)) is None:
            features = read_features(
                sample.file, ["text"] if sample.kind == "text" else self.recipe.model.inputs
            )
            if self._room > 0:
                self._kept[sample.file] = features
                self._room -= sum(values.nbytes for values in features.values())
        return features
