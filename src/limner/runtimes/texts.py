"""Run a backbone's text tower over texts, directly or by way of the feature cache."""

import hashlib
import zlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer

from limner.config import BackboneConfig
from limner.errors import UsageError
from limner.runtimes.backbones import TINY_RANDOM, backbone_family, load_tower
from limner.store.feature_cache import FeatureCache
from limner.store.hub import fetch_folder

TEXT_FAMILIES = ("siglip", TINY_RANDOM)
_WINDOW = 64  # tokens; SigLIP was trained on text padded to exactly this


def require_text_tower(config: BackboneConfig) -> None:
    if backbone_family(config) not in TEXT_FAMILIES:
        raise UsageError(f"{config.name}: captions without media need a SigLIP backbone's text tower")


class TextEncoder:
    """Loads its tower on first use, so that a warm cache never pays for it."""

    def __init__(self, config: BackboneConfig, device: torch.device) -> None:
        require_text_tower(config)
        self.config = config
        self.device = device
        self.batch_size = 16 if device.type == "cpu" else 256

    def embed(self, texts: Sequence[str]) -> Iterator[np.ndarray]:
        """A vector for each text. Words past the window are not read."""
        for start in range(0, len(texts), self.batch_size):
            yield from self._embed(list(texts[start : start + self.batch_size]))

    def cache_texts(self, texts: Sequence[str]) -> Iterator[Path]:
        """Each text's cache entry, in order. Only what is missing is computed."""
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
        tokenizer, tower = self._parts
        tokens = torch.tensor([each.ids for each in tokenizer.encode_batch(texts)], device=self.device)
        with torch.inference_mode():
            return tower(input_ids=tokens).pooler_output.cpu().numpy()

    @cached_property
    def _parts(self) -> tuple[Tokenizer, Any]:
        files = ["config.json", "tokenizer.json", "model.safetensors"]
        folder = fetch_folder(self.config.name, files, self.config.revision)
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        tokenizer.encode_special_tokens = True
        tokenizer.enable_truncation(_WINDOW)
        tokenizer.enable_padding(length=_WINDOW, pad_token="</s>", pad_id=tokenizer.token_to_id("</s>"))
        with torch.random.fork_rng(devices=[]):
            return tokenizer, load_tower("SiglipTextModel", folder, {}).to(self.device)


def _bag_of_words(text: str) -> np.ndarray:
    """The tiny random backbone's text tower: a fixed random vector for each word, summed."""
    seeds = [zlib.crc32(word.encode()) for word in text.split() or [""]]
    return np.sum([np.random.RandomState(seed).standard_normal(32) for seed in seeds], axis=0)
