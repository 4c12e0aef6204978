"""SigLIP's two towers, to measure how well a text matches an image or a clip."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer

from limner.errors import MediaError
from limner.runtimes.backbones import describe_backbone, load_tower
from limner.runtimes.devices import pick_device
from limner.runtimes.features import FeatureExtractor
from limner.store.feature_cache import read_features
from limner.store.hub import fetch_folder

SIGLIP = "google/siglip-base-patch16-224"
SIGLIP_REVISION = "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"
_FRAMES = 8
_WINDOW = 64  # tokens; SigLIP was trained on text padded to exactly this
_TEXTS_AT_A_TIME = 32


def embed_media(paths: Sequence[Path], device: str) -> Iterator[np.ndarray | MediaError]:
    """A unit vector for each file. A clip's is the mean direction of its frames."""
    extractor = FeatureExtractor(describe_backbone(SIGLIP, SIGLIP_REVISION), pick_device(device))
    for entry in extractor.cache_files(paths, _FRAMES):
        if isinstance(entry, MediaError):
            yield entry
        else:
            yield _unit(_unit(read_features(entry, ["pooled"])["pooled"].astype(np.float32)).mean(axis=0))


def embed_texts(texts: Sequence[str], device: str) -> Iterator[np.ndarray]:
    """A unit vector for each text. Words past the window are not read."""
    folder = fetch_folder(SIGLIP, ["config.json", "tokenizer.json", "model.safetensors"], SIGLIP_REVISION)
    tokenizer = text_tokenizer(folder)
    tower = load_tower("SiglipTextModel", folder, {}).to(pick_device(device))
    for start in range(0, len(texts), _TEXTS_AT_A_TIME):
        encodings = tokenizer.encode_batch(list(texts[start : start + _TEXTS_AT_A_TIME]))
        with torch.inference_mode():
            pooled = tower(
                input_ids=torch.tensor([each.ids for each in encodings], device=tower.device)
            ).pooler_output
        yield from _unit(pooled.cpu().numpy())


def text_tokenizer(folder: Path) -> Tokenizer:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.encode_special_tokens = True
    tokenizer.enable_truncation(_WINDOW)
    tokenizer.enable_padding(length=_WINDOW, pad_token="</s>", pad_id=tokenizer.token_to_id("</s>"))
    return tokenizer


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
