"""SigLIP's two towers, to measure how well a text matches an image or a clip."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from limner.captions import Candidate
from limner.config import BackboneConfig
from limner.errors import MediaError, UsageError
from limner.runtimes.backbones import backbone_family, describe_backbone
from limner.runtimes.engine import Engine
from limner.runtimes.features import FeatureExtractor
from limner.runtimes.texts import TEXT_FAMILIES, TextEncoder
from limner.store.feature_cache import read_features

SIGLIP = "google/siglip-base-patch16-224"
SIGLIP_REVISION = "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"
_FRAMES = 8
_MATCH_WEIGHT = 10


def embed_media(paths: Sequence[Path], device: str) -> Iterator[np.ndarray | MediaError]:
    """A unit vector for each file. A clip's is the mean direction of its frames."""
    extractor = FeatureExtractor(describe_backbone(SIGLIP, SIGLIP_REVISION), Engine.exact(device))
    for entry in extractor.cache_files(paths, _FRAMES):
        if isinstance(entry, MediaError):
            yield entry
        else:
            yield _direction(read_features(entry, ["pooled"])["pooled"])


def embed_texts(texts: Sequence[str], device: str) -> Iterator[np.ndarray]:
    """A unit vector for each text."""
    encoder = TextEncoder(describe_backbone(SIGLIP, SIGLIP_REVISION), Engine.exact(device))
    return map(_unit, encoder.embed(texts))


class Reranker:
    """Orders candidates by the model's confidence and by how well each matches the picture."""

    def __init__(self, backbone: BackboneConfig, device: str) -> None:
        if backbone.tuned or backbone_family(backbone) not in TEXT_FAMILIES:
            raise UsageError(
                f"--quality best needs a frozen SigLIP backbone, and this model's is {backbone.name}"
            )
        self._encoder = TextEncoder(backbone, Engine.exact(device))

    def rerank(self, candidates: list[Candidate], pooled: np.ndarray) -> list[Candidate]:
        texts = self._encoder.embed([each.text for each in candidates])
        scores = {
            each: math.log(each.confidence) + _MATCH_WEIGHT * float(_unit(text) @ _direction(pooled))
            for each, text in zip(candidates, texts, strict=True)
        }
        return sorted(candidates, key=scores.__getitem__, reverse=True)


def _direction(frames: np.ndarray) -> np.ndarray:
    return _unit(_unit(frames.astype(np.float32)).mean(axis=0))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
