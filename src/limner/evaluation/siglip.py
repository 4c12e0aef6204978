"""SigLIP match: the cosine between a caption and its picture. It needs no references."""

from collections.abc import Sequence
from pathlib import Path

from limner.errors import MediaError
from limner.progress import track
from limner.runtimes.matching import SIGLIP, SIGLIP_REVISION, embed_media, embed_texts

SIGLIP_SIGNATURE = f"{SIGLIP}@{SIGLIP_REVISION[:8]}"


def siglip_match(paths: Sequence[Path], captions: Sequence[str], device: str = "auto") -> list[float]:
    """A cosine for each pair. Raises MediaError for a file that cannot be read."""
    files, texts = list(dict.fromkeys(paths)), list(dict.fromkeys(captions))
    pictures = {}
    for path, vector in zip(files, track(embed_media(files, device), "Pictures", len(files)), strict=True):
        if isinstance(vector, MediaError):
            raise vector
        pictures[path] = vector
    sentences = dict(zip(texts, track(embed_texts(texts, device), "Captions", len(texts)), strict=True))
    return [float(pictures[path] @ sentences[caption]) for path, caption in zip(paths, captions, strict=True)]
