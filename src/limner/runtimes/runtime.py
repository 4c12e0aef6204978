"""A stored model made ready to run. PyTorch is imported on first use, not before."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from limner.config import BackboneConfig
from limner.errors import MediaError
from limner.search import Stepper
from limner.store.feature_cache import Features, stack_clips
from limner.store.model_folder import StoredModel

if TYPE_CHECKING:
    from limner.models import CaptionNetwork
    from limner.runtimes.features import FeatureExtractor

Extractors = dict[BackboneConfig, "FeatureExtractor"]


class Runtime:
    """Runtimes that are given the same `extractors` load a common backbone once."""

    def __init__(self, model: StoredModel, device: str, extractors: Extractors) -> None:
        self.model = model
        self._device = device
        self._extractors = extractors

    def extract(self, clips: Sequence[np.ndarray]) -> list[Features]:
        return self._extractor.extract(clips)

    def cache_files(self, paths: Sequence[Path]) -> Iterator[Path | MediaError]:
        return self._extractor.cache_files(paths, self.model.config.model.frames)

    def start_search(self, items: Sequence[Features]) -> Stepper:
        import torch

        from limner.runtimes.pytorch import start_search

        model, device = self.model.config.model, self._extractor.device
        stacked = stack_clips(items, model.inputs, model.frames)
        features = {name: torch.from_numpy(values).to(device).float() for name, values in stacked.items()}
        return start_search(self._network, features)

    @cached_property
    def _network(self) -> "CaptionNetwork":
        from limner.runtimes.pytorch import load_network

        return load_network(self.model, self._extractor.device)

    @property
    def _extractor(self) -> "FeatureExtractor":
        from limner.runtimes.devices import pick_device
        from limner.runtimes.features import FeatureExtractor

        backbone = self.model.config.backbone
        if backbone not in self._extractors:
            self._extractors[backbone] = FeatureExtractor(
                backbone, pick_device(self._device), self.model.tuned_backbone
            )
        return self._extractors[backbone]
