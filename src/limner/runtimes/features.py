"""Run a frozen backbone over pictures, or over files by way of the feature cache."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from threading import Lock

import numpy as np

from limner.config import BackboneConfig, Kind
from limner.environment import usable_cores
from limner.errors import MediaError
from limner.media.images import fit_frames
from limner.media.reader import open_regular_file, read_media
from limner.runtimes.engine import Engine
from limner.store.feature_cache import FeatureCache, Features, content_digest

Tower = Callable[[np.ndarray], Features]  # fitted pictures -> each feature, pictures first


@dataclass(frozen=True)
class _Pending:
    """A decoded file that the cache lacks."""

    digest: str
    kind: Kind
    pictures: np.ndarray


class FeatureExtractor:
    """Loads its backbone on first use, so that a warm cache never pays for it.

    `folder` is the stored model's, which may hold the backbone's own weights or its converted copy.
    """

    def __init__(self, config: BackboneConfig, engine: Engine, folder: Path | None = None) -> None:
        self.config, self.engine, self._folder = config, engine, folder
        self.batch_size = engine.batch_size
        self._tower: Tower | None = None
        self._loading = Lock()

    def load(self) -> Tower:
        with self._loading:
            if self._tower is None:
                if self.engine.runtime == "onnx":
                    from limner.runtimes.onnx import OnnxTower

                    self._tower = OnnxTower(self.config, self.engine, self._folder)
                else:
                    from limner.runtimes.pytorch import TorchTower

                    self._tower = TorchTower(self.config, self.engine, self._folder)
            return self._tower

    def extract(self, clips: Sequence[np.ndarray]) -> list[Features]:
        """The features of each clip of fitted frames; an image is a clip of one.

        They are rounded to the cache's half precision, so a caption is the same with or without it.
        """
        if not clips:
            return []
        keys = [[hashlib.sha256(frame.tobytes()).digest() for frame in clip] for clip in clips]
        distinct = {
            key: frame for each in zip(keys, clips, strict=True) for key, frame in zip(*each, strict=True)
        }
        features, row_of = (
            self.load()(np.stack(list(distinct.values()))),
            {key: row for row, key in enumerate(distinct)},
        )
        return [
            {
                name: values[[row_of[key] for key in clip]].astype(np.float16)
                for name, values in features.items()
            }
            for clip in keys
        ]

    def cache_files(self, paths: Sequence[Path], frames: int) -> Iterator[Path | MediaError]:
        """Each file's cache entry, or why it has none, in order. Only what is missing is computed."""
        cache = FeatureCache(self.config, frames, self.engine.variant)
        with ThreadPoolExecutor(usable_cores()) as pool:
            for start in range(0, len(paths), self.batch_size):
                chunk = paths[start : start + self.batch_size]
                yield from self._complete(cache, pool.map(lambda path: self._look_up(cache, path), chunk))

    def _look_up(self, cache: FeatureCache, path: Path) -> Path | MediaError | _Pending:
        try:
            with open_regular_file(path) as file:
                digest = content_digest(file)
            if entry := cache.find(digest):
                return entry
            media = read_media(path, cache.frames, self.config.preprocessing.side_needed)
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
