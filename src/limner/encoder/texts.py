"""Embeds texts with a backbone's text tower, directly or by way of the feature cache."""

import hashlib
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from limner.config import TEXT_WINDOW, BackboneConfig
from limner.encoder.checkpoints import TEXT_FORMATS, TINY_RANDOM, backbone_family
from limner.encoder.images import unit_length
from limner.environment import Engine
from limner.errors import ModelError
from limner.progress import track
from limner.store.feature_cache import FeatureCache, read_features
from limner.store.hub import fetch_folder

# A text tower, in any runtime, takes texts and gives [texts, width].
TextTower = Callable[[Sequence[str]], np.ndarray]
_FEW_TEXTS = 256


def has_text_tower(config: BackboneConfig) -> bool:
    return backbone_family(config.name, config.revision) in ("siglip", TINY_RANDOM)


class TextTokenizer:
    """Turns texts into [texts, window] tokens, in the format that a SigLIP was trained on."""

    def __init__(self, config: BackboneConfig) -> None:
        path = fetch_folder(config.name, ["tokenizer.json"], config.revision) / "tokenizer.json"
        tokenizer = self._tokenizer = Tokenizer.from_file(str(path))
        fitting = [each for each in TEXT_FORMATS if tokenizer.token_to_id(each.pad_token) == each.pad_id]
        if not fitting:
            raise ModelError(f"{path}: it is the tokenizer of neither SigLIP nor SigLIP 2")
        tokenizer.encode_special_tokens = True  # "<pad>" in a user's text is plain text.
        tokenizer.enable_truncation(TEXT_WINDOW)
        tokenizer.enable_padding(length=TEXT_WINDOW, pad_token=fitting[0].pad_token, pad_id=fitting[0].pad_id)
        self._dropped = str.maketrans("", "", fitting[0].dropped_characters)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        cleaned = [text.lower().translate(self._dropped) for text in texts]
        return np.array([each.ids for each in self._tokenizer.encode_batch(cleaned)], np.int64)


def tiny_random_text_tower(texts: Sequence[str]) -> np.ndarray:
    """The smoke recipes' text tower sums a fixed random vector for each word."""
    return np.array([sum(map(_random_vector, text.split() or [""])) for text in texts])


@cache
def _random_vector(word: str) -> np.ndarray:
    return np.random.RandomState(zlib.crc32(word.encode())).standard_normal(32)


@dataclass(frozen=True)
class TextEncoder:
    """A frozen backbone's text side. `limner.loading.models.text_encoder` makes one."""

    config: BackboneConfig
    engine: Engine
    tower: TextTower

    def embed(self, texts: Sequence[str]) -> Iterator[np.ndarray]:
        """Yield a vector for each text. Words beyond the tower's window are not read."""
        for start in range(0, len(texts), self.engine.batch_size):
            yield from self.tower(texts[start : start + self.engine.batch_size])

    def directions(self, texts: Sequence[str]) -> np.ndarray:
        """Return [texts, width] at unit length, whose product with an `Embedding.vector` is the cosine."""
        return unit_length(np.stack(list(self.embed(texts))))

    def cached_directions(self, texts: Sequence[str]) -> np.ndarray:
        """Like `directions`, but a list that takes long to embed is kept in the feature cache."""
        if len(texts) <= _FEW_TEXTS or self.config.name == TINY_RANDOM:
            return self.directions(texts)
        entries = track(self.cache_texts(texts), "Embedding words", len(texts))
        return unit_length(np.stack([read_features(entry, ["text"])["text"] for entry in entries]))

    def cache_texts(self, texts: Sequence[str]) -> Iterator[Path]:
        """Yield each text's cache entry, in order. Only what is missing is computed.

        All precisions share an entry, because the noise that training adds is far larger than their gaps.
        """
        cache = FeatureCache(self.config, frames=1, variant="text")
        for start in range(0, len(texts), self.engine.batch_size):
            chunk = texts[start : start + self.engine.batch_size]
            digests = {text: hashlib.sha256(text.encode()).hexdigest() for text in chunk}
            entries = {text: entry for text in digests if (entry := cache.find(digests[text], ["text"]))}
            missing = [text for text in digests if text not in entries]
            for text, vector in zip(missing, self.embed(missing), strict=True):
                entries[text] = cache.add(digests[text], "text", {"text": vector.astype(np.float16)})
            yield from (entries[text] for text in chunk)
