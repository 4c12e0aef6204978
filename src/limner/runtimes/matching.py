"""SigLIP's two towers, to measure how well a text matches an image or a clip."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from limner.errors import MediaError
from limner.runtimes.backbones import describe_backbone
from limner.runtimes.devices import pick_device
from limner.runtimes.features import FeatureExtractor
from limner.runtimes.texts import TextEncoder
from limner.store.feature_cache import read_features

SIGLIP = "google/siglip-base-patch16-224"
SIGLIP_REVISION = "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"
_FRAMES = 8


def embed_media(paths: Sequence[Path], device: str) -> Iterator[np.ndarray | MediaError]:
    """A unit vector for each file. A clip's is the mean direction of its frames."""
    extractor = FeatureExtractor(describe_backbone(SIGLIP, SIGLIP_REVISION), pick_device(device))
    for entry in extractor.cache_files(paths, _FRAMES):
        if isinstance(entry, MediaError):
            yield entry
        else:
            yield _unit(_unit(read_features(entry, ["pooled"])["pooled"].astype(np.float32)).mean(axis=0))


def embed_texts(texts: Sequence[str], device: str) -> Iterator[np.ndarray]:
    """A unit vector for each text."""
    encoder = TextEncoder(describe_backbone(SIGLIP, SIGLIP_REVISION), pick_device(device))
    return map(_unit, encoder.embed(texts))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
