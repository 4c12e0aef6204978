"""Run a backbone's text tower over texts, directly or by way of the feature cache."""

import hashlib
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from limner.config import TEXT_WINDOW, BackboneConfig
from limner.errors import UsageError
from limner.runtimes.backbones import TINY_RANDOM, backbone_family
from limner.runtimes.engine import Engine
from limner.store.feature_cache import FeatureCache
from limner.store.hub import fetch_folder

TEXT_FAMILIES = ("siglip", TINY_RANDOM)


def require_text_tower(config: BackboneConfig) -> None:
    if backbone_family(config) not in TEXT_FAMILIES:
        raise UsageError(f"{config.name}: captions without media need a SigLIP backbone's text tower")


class TextEncoder:
    """Loads its tower on first use, so that a warm cache never pays for it."""

    def __init__(self, config: BackboneConfig, engine: Engine) -> None:
        require_text_tower(config)
        self.config, self.engine = config, engine
        self.batch_size = engine.batch_size

    def embed(self, texts: Sequence[str]) -> Iterator[np.ndarray]:
        """A vector for each text. Words past the window are not read."""
        for start in range(0, len(texts), self.batch_size):
            yield from self._embed(list(texts[start : start + self.batch_size]))

    def cache_texts(self, texts: Sequence[str]) -> Iterator[Path]:
        """Each text's cache entry, in order. Only what is missing is computed.

        Every precision shares one entry: the noise that training adds is far larger than their differences.
        """
        cache = FeatureCache(self.config, frames=1)
        for start in range(0, len(texts), self.batch_size):
            chunk = texts[start : start + self.batch_size]
            digests = [hashlib.sha256(text.encode()).hexdigest() for text in chunk]
            entries = {digest: cache.find(digest, ["text"]) for digest in digests}
            missing = {
                digest: text for digest, text in zip(digests, chunk, strict=True) if not entries[digest]
            }
            for digest, vector in zip(missing, self.embed(list(missing.values())), strict=True):
                entries[digest] = cache.add(digest, "text", {"text": vector.astype(np.float16)})
            yield from filter(None, map(entries.get, digests))

    def _embed(self, texts: list[str]) -> np.ndarray:
        if self.config.name == TINY_RANDOM:
            return np.stack([_bag_of_words(text) for text in texts])
        return self._tower(np.array([each.ids for each in self._tokenizer.encode_batch(texts)]))

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        folder = fetch_folder(self.config.name, ["tokenizer.json"], self.config.revision)
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        tokenizer.encode_special_tokens = True
        tokenizer.enable_truncation(TEXT_WINDOW)
        tokenizer.enable_padding(length=TEXT_WINDOW, pad_token="</s>", pad_id=tokenizer.token_to_id("</s>"))
        return tokenizer

    @cached_property
    def _tower(self) -> Callable[[np.ndarray], np.ndarray]:
        if self.engine.precision == "int8":
            from limner.runtimes.onnx import OnnxTextTower

            return OnnxTextTower(self.config)
        from limner.runtimes.pytorch import TorchTextTower

        return TorchTextTower(self.config, self.engine.device)


def _bag_of_words(text: str) -> np.ndarray:
    """The tiny random backbone's text tower: a fixed random vector for each word, summed."""
    seeds = [zlib.crc32(word.encode()) for word in text.split() or [""]]
    return np.sum([np.random.RandomState(seed).standard_normal(32) for seed in seeds], axis=0)
