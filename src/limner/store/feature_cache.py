"""Backbone features on disk: one small file per image or clip, read only when asked for."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from limner.config import BackboneConfig, Kind
from limner.environment import cache_folder
from limner.store.files import write_atomically

# Raise this when a change to decoding or to the backbones alters a file's features.
_FEATURES_VERSION = 2
# Raise one of these instead when only the fast towers change, or only the rounding to 8 bits.
_FAST_VERSION = 2
_INT8_VERSION = 3

Features = dict[str, np.ndarray]  # "pooled", "mean" and "grid", each with the frames first
EntryKind = Kind | Literal["text"]


class FeatureCache:
    """Entries are keyed by file content, backbone, how it is run and, for a video, the frame count."""

    def __init__(self, backbone: BackboneConfig, frames: int, variant: str = "fp32") -> None:
        settings = (
            f"{_FEATURES_VERSION} {backbone.model_dump_json(exclude=None if backbone.tuned else {'tuned'})}"
        )
        settings += "" if variant == "fp32" else variant
        settings += f" {_FAST_VERSION}" if variant.endswith("-fast") else ""
        settings += f" rounding {_INT8_VERSION}" if variant.startswith("int8") else ""
        self.folder = cache_folder() / "features" / hashlib.sha256(settings.encode()).hexdigest()[:16]
        self.frames = frames

    def find(self, digest: str, kinds: Sequence[EntryKind] = ("image", "video")) -> Path | None:
        """Return the entry for this content, unless it is missing or cut short."""
        entries = (self._entry(digest, kind) for kind in kinds)
        return next((entry for entry in entries if _is_whole(entry)), None)

    def add(self, digest: str, kind: EntryKind, features: Features, is_blank: bool | None = None) -> Path:
        entry = self._entry(digest, kind)
        write_entry(entry, features, is_blank)
        return entry

    def _entry(self, digest: str, kind: EntryKind) -> Path:
        # An image has one entry however many frames a model asks for, so models share it.
        sampling = f"{self.frames}-frames" if kind == "video" else kind
        return self.folder / digest[:2] / f"{digest}.{sampling}.safetensors"


def write_entry(entry: Path, features: Features, is_blank: bool | None) -> None:
    metadata = None if is_blank is None else {"blank": str(int(is_blank))}
    write_atomically(entry, save(features, metadata), is_private=True)


def read_blank(entry: Path) -> bool | None:
    """Return whether the entry's picture is blank, or None if the entry does not say."""
    with safe_open(entry, framework="numpy") as file:
        return {"0": False, "1": True}.get((file.metadata() or {}).get("blank", ""))


def read_features(entry: os.PathLike[str], names: Sequence[str]) -> Features:
    with safe_open(entry, framework="numpy") as file:
        return {name: file.get_tensor(name) for name in names}


def describe_entry(entry: Path) -> tuple[str, EntryKind]:
    """Return the digest of what an entry was computed from, and its kind."""
    digest, sampling, _ = entry.name.split(".")
    return digest, "image" if sampling == "image" else "text" if sampling == "text" else "video"


def _is_whole(entry: Path) -> bool:
    try:
        with safe_open(entry, framework="numpy"):  # checks the header against the file's size
            return True
    except (OSError, SafetensorError):
        return False
