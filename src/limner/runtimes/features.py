"""Run a frozen backbone over pictures, or over files by way of the feature cache."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from limner.config import BackboneConfig, Kind
from limner.errors import MediaError
from limner.media import fit_frames, read_media
from limner.media.reader import open_regular_file
from limner.models.backbones import Backbone
from limner.runtimes.backbones import load_backbone
from limner.store.feature_cache import FeatureCache, Features, content_digest


@dataclass(frozen=True)
class _Pending:
    """A decoded file that the cache lacks."""

    digest: str
    kind: Kind
    pictures: np.ndarray


class FeatureExtractor:
    """Loads its backbone on first use, so that a warm cache never pays for it."""

    def __init__(
        self, config: BackboneConfig, device: torch.device, tuned_weights: Path | None = None
    ) -> None:
        self._tuned_weights = tuned_weights
        self.config = config
        self.device = device
        self.batch_size = 8 if device.type == "cpu" else 64

    @cached_property
    def backbone(self) -> Backbone:
        with torch.random.fork_rng(devices=[]):  # building layers draws from the caller's random state
            return load_backbone(self.config, self._tuned_weights).to(self.device)

    def extract(self, clips: Sequence[np.ndarray]) -> list[Features]:
        """The features of each clip of fitted frames; an image is a clip of one.

        They are rounded to the cache's half precision, so a caption is the same with or without it.
        """
        if not clips:
            return []
        backbone = self.backbone
        with torch.inference_mode():
            pictures = torch.from_numpy(np.concatenate(clips))
            parts = [backbone(part.to(self.device)) for part in pictures.split(self.batch_size)]
            joined = {
                name: torch.cat([part[name] for part in parts]).half().cpu().numpy() for name in parts[0]
            }
        ends = np.cumsum([len(clip) for clip in clips])
        return [
            {name: np.ascontiguousarray(values[end - len(clip) : end]) for name, values in joined.items()}
            for clip, end in zip(clips, ends, strict=True)
        ]

    def cache_files(self, paths: Sequence[Path], frames: int) -> Iterator[Path | MediaError]:
        """Each file's cache entry, or why it has none, in order. Only what is missing is computed."""
        cache = FeatureCache(self.config, frames)
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            for start in range(0, len(paths), self.batch_size):
                chunk = paths[start : start + self.batch_size]
                yield from self._complete(cache, pool.map(lambda path: self._look_up(cache, path), chunk))

    def _look_up(self, cache: FeatureCache, path: Path) -> Path | MediaError | _Pending:
        try:
            with open_regular_file(path) as file:
                digest = content_digest(file)
            if entry := cache.find(digest):
                return entry
            media = read_media(path, cache.frames)
        except MediaError as error:
            return error
        return _Pending(digest, media.kind, fit_frames(media.frames, self.config.preprocessing))

    def _complete(
        self, cache: FeatureCache, found: Iterable[Path | MediaError | _Pending]
    ) -> list[Path | MediaError]:
        found = list(found)
        pending = {each.digest: each for each in found if isinstance(each, _Pending)}
        extracted = self.extract([each.pictures for each in pending.values()])
        entries = {
            each.digest: cache.add(each.digest, each.kind, features)
            for each, features in zip(pending.values(), extracted, strict=True)
        }
        return [entries[each.digest] if isinstance(each, _Pending) else each for each in found]
