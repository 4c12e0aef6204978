"""SigLIP match: the cosine between a caption and its picture. It needs no references."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from limner.encoder.checkpoints import SIGLIP
from limner.encoder.images import unit_length
from limner.environment import Engine
from limner.errors import MediaError
from limner.loading.models import image_encoder, text_encoder
from limner.media.moments import Moment
from limner.progress import track

SIGLIP_SIGNATURE = f"{SIGLIP.config.name}@{SIGLIP.config.revision[:8]}"
_FRAMES = 8


def siglip_match(
    paths: Sequence[Path | Moment], captions: Sequence[str], device: str = "auto"
) -> list[float]:
    """Return the cosine of each file with its caption. Raises MediaError for a file that cannot be read."""
    engine = Engine(device, precision="fp32").resolved()
    files, texts = list(dict.fromkeys(paths)), list(dict.fromkeys(captions))
    pictures: dict[Path | Moment, np.ndarray] = {}
    embeddings = image_encoder(SIGLIP.config, engine).embed_cached(files, _FRAMES)
    for path, embedding in zip(files, track(embeddings, "Pictures", len(files)), strict=True):
        if isinstance(embedding, MediaError):
            raise embedding
        pictures[path] = embedding.vector
    vectors = track(text_encoder(SIGLIP.config, engine).embed(texts), "Captions", len(texts))
    sentences = dict(zip(texts, map(unit_length, vectors), strict=True))
    return [float(pictures[path] @ sentences[caption]) for path, caption in zip(paths, captions, strict=True)]
