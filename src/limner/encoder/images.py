"""Embeds images and clips with a backbone's image tower, directly or by way of the feature cache."""

import hashlib
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from limner.config import BackboneConfig, Kind
from limner.encoder.blank import is_blank
from limner.environment import Engine, usable_cores
from limner.errors import MediaError
from limner.media.images import fit_frames
from limner.media.moments import Moment
from limner.media.reader import media_digest, read_media
from limner.store.feature_cache import (
    FeatureCache,
    Features,
    describe_entry,
    read_blank,
    read_features,
    write_entry,
)

# An image tower, in any runtime, takes resized pictures and gives each feature with the pictures first.
ImageTower = Callable[[np.ndarray], Features]
FEATURE_NAMES = ["pooled", "mean", "grid"]


@dataclass(frozen=True, eq=False)
class Frames:
    """An image or a clip, resized for a model. An image is a clip of one frame."""

    pixels: np.ndarray  # [frames, height, width, 3] in uint8
    kind: Kind
    path: str | None = None
    original: Callable[[], Image.Image] | None = None  # gives an image at its own size, for reading its text


@dataclass(frozen=True, eq=False)
class Embedding:
    """What a backbone makes of an image or a clip. Making it is nearly all of a caption's cost.

    Attributes:
        features: Arrays in float16, each with the frames first: the `pooled` embedding, the `mean` of the
            patches, and a small `grid` of them.
        backbone: The backbone that made it. Only models on the same one can read it.
        kind: Whether the input was an "image" or a "video".
        path: The input's path, or None if it was not given as one.
        checksum: A number that follows from the input's content. It seeds sampled captions.
        is_blank: Whether the input has one colour and nothing on it, as its pixels showed.
    """

    features: Features = field(repr=False)
    backbone: BackboneConfig = field(repr=False)
    kind: Kind
    path: str | None
    checksum: int = field(repr=False)
    is_blank: bool = False

    @property
    def vector(self) -> np.ndarray:
        """The pooled embedding at unit length, in float32. A clip's is the mean direction of its frames."""
        return unit_length(unit_length(self.features["pooled"]).mean(axis=0))


@dataclass(frozen=True)
class ImageEncoder:
    """A frozen backbone's image side. `limner.loading.models.image_encoder` makes one."""

    config: BackboneConfig
    engine: Engine
    tower: ImageTower

    def embed(self, clips: Sequence[Frames]) -> list[Embedding]:
        """Embed each clip. Frames that are identical go through the tower once."""
        if not clips:
            return []
        keys = [[hashlib.sha256(frame.tobytes()).digest() for frame in clip.pixels] for clip in clips]
        distinct: dict[bytes, np.ndarray] = {}
        for clip, clip_keys in zip(clips, keys, strict=True):
            distinct.update(zip(clip_keys, clip.pixels, strict=True))
        outputs = self.tower(np.stack(list(distinct.values())))
        row_of = {key: row for row, key in enumerate(distinct)}

        embeddings = []
        for clip, clip_keys in zip(clips, keys, strict=True):
            rows = [row_of[key] for key in clip_keys]
            # The cache holds float16, so rounding here makes a caption the same with and without it.
            features = {name: values[rows].astype(np.float16) for name, values in outputs.items()}
            checksum, blank = zlib.crc32(clip.pixels.tobytes()), is_blank(clip.pixels)
            embeddings.append(Embedding(features, self.config, clip.kind, clip.path, checksum, blank))
        return embeddings

    def embed_cached(self, paths: Sequence[Path | Moment], frames: int) -> Iterator[Embedding | MediaError]:
        """Embed each file by way of the feature cache, taking `frames` frames of a video."""
        for path, entry in zip(paths, self.cache_files(paths, frames), strict=True):
            yield entry if isinstance(entry, MediaError) else self._from_entry(entry, path, frames)

    def cache_files(self, paths: Sequence[Path | Moment], frames: int) -> Iterator[Path | MediaError]:
        """Yield each file's cache entry, or why it has none, in order. Only what is missing is computed."""
        cache = FeatureCache(self.config, frames, self.engine.variant)
        with ThreadPoolExecutor(usable_cores()) as pool:
            for start in range(0, len(paths), self.engine.batch_size):
                chunk = paths[start : start + self.engine.batch_size]
                found = list(pool.map(lambda path: self._look_up(cache, path), chunk))
                missing = dict(each for each in found if isinstance(each, tuple))
                added = {
                    digest: cache.add(digest, embedding.kind, embedding.features, embedding.is_blank)
                    for digest, embedding in zip(missing, self.embed(list(missing.values())), strict=True)
                }
                yield from (added[each[0]] if isinstance(each, tuple) else each for each in found)

    def _look_up(self, cache: FeatureCache, path: Path | Moment) -> Path | MediaError | tuple[str, Frames]:
        """Return the file's entry or, if the cache lacks one, its digest and its frames."""
        try:
            digest = media_digest(path)
            if entry := cache.find(digest):
                return entry
            return digest, self._read(path, cache.frames)
        except MediaError as error:
            return error

    def _from_entry(self, entry: Path, path: Path | Moment, frames: int) -> Embedding | MediaError:
        features = read_features(entry, FEATURE_NAMES)
        if (blank := read_blank(entry)) is None:  # An earlier release wrote it, and its features still hold.
            try:
                blank = is_blank(self._read(path, frames).pixels)
            except MediaError as error:
                return error
            write_entry(entry, features, blank)
        kind: Kind = "image" if describe_entry(entry)[1] == "image" else "video"
        return Embedding(
            features, self.config, kind, str(path), zlib.crc32(features["pooled"].tobytes()), blank
        )

    def _read(self, path: Path | Moment, frames: int) -> Frames:
        media = read_media(path, frames, self.config.preprocessing.side_needed)
        return Frames(fit_frames(media.frames, self.config.preprocessing), media.kind)


def stack_clips(items: Sequence[Features], names: Iterable[str], frames: int) -> Features:
    """Stack each named feature as [items, frames, ...]. An image is repeated to make a still clip."""
    return {
        name: np.stack([np.broadcast_to(item[name], (frames, *item[name].shape[1:])) for item in items])
        for name in names
    }


def unit_length(vectors: np.ndarray) -> np.ndarray:
    """Scale each vector along the last axis to length 1, in float32."""
    vectors = vectors.astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12)
