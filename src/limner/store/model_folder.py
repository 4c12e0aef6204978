"""Find, read and write model folders. The format is in docs/model-folder.md."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from limner.config import FORMAT_VERSION, ModelConfig
from limner.errors import ModelError, UsageError, first_line
from limner.store.feature_cache import content_digest
from limner.store.files import write_atomically
from limner.store.hub import fetch_folder
from limner.store.tokenizer import CaptionTokenizer

PRETRAINED = Path(__file__).parent.parent / "pretrained"
BUILT_IN = {"image": "mfeam", "video": "uat"}
CONFIG, WEIGHTS, TOKENIZER, CARD = "config.json", "model.safetensors", "tokenizer.json", "README.md"
TUNED_BACKBONE, TEXT_BRIDGE = "backbone.safetensors", "text-bridge.safetensors"  # only some models have them
MODEL_FILES = (CONFIG, WEIGHTS, TOKENIZER, CARD, TUNED_BACKBONE, TEXT_BRIDGE)
HUB_MODELS = {"smolvlm": "HuggingFaceTB/SmolVLM-256M-Instruct"}


@dataclass(frozen=True)
class StoredModel:
    name: str  # as the user gave it
    folder: Path
    config: ModelConfig
    tokenizer: CaptionTokenizer

    @cached_property
    def digest(self) -> str:
        """Of all that decides its captions, as stored: a key that a later version adds must not change it."""
        settings = json.loads((self.folder / CONFIG).read_bytes()) | {"training": None}
        digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
        for name in (WEIGHTS, TOKENIZER):
            with (self.folder / name).open("rb") as file:
                digest.update(content_digest(file).encode())
        return digest.hexdigest()

    def read_weights(self, filename: str = WEIGHTS) -> dict[str, np.ndarray]:
        path = self.folder / filename
        try:
            return load_file(path)
        except (OSError, SafetensorError, TypeError) as error:
            raise ModelError(
                f"{path}: the weights are damaged ({first_line(error)}); copy them again"
            ) from None


def open_model(model: str | os.PathLike[str]) -> StoredModel:
    """Open a built-in name, a model folder, the run folder above one, or a Hugging Face repository."""
    return read_model(model, find_model(model))


def read_model(model: str | os.PathLike[str], folder: Path) -> StoredModel:
    if is_hub_model(folder):
        raise UsageError(f"{model}: it can caption, but this needs a model that Limner trained")
    config = _read_config(folder / CONFIG)
    if _is_repository(model):
        fetch_folder(os.fspath(model), _needed_files(config), folder.name)
    fetch_folder(str(folder), _needed_files(config))
    try:
        tokenizer = CaptionTokenizer.from_json((folder / TOKENIZER).read_text(encoding="utf-8"))
    except Exception as error:  # tokenizers raises a bare Exception
        raise ModelError(f"{folder / TOKENIZER}: damaged ({first_line(error)}); copy it again") from None
    if len(tokenizer) != config.vocabulary:
        raise ModelError(
            f"{folder / TOKENIZER}: it has {len(tokenizer)} tokens, the model {config.vocabulary}"
        )
    return StoredModel(os.fspath(model), folder, config, tokenizer)


def write_model(
    folder: Path,
    config: ModelConfig,
    weights: Mapping[str, Mapping[str, np.ndarray]],  # by file name
    tokenizer: CaptionTokenizer,
    card: str,
) -> None:
    """Replace `folder` as a whole, so that no kill leaves one model's weights under another's config."""
    new, old = folder.with_name(f".{folder.name}.new"), _set_aside(folder)
    shutil.rmtree(new, ignore_errors=True)
    for filename, tensors in weights.items():
        write_atomically(new / filename, save(dict(tensors)))
    write_atomically(new / TOKENIZER, tokenizer.to_json().encode())
    write_atomically(new / CARD, card.encode(errors="replace"))
    write_atomically(new / CONFIG, (json.dumps(config.model_dump(mode="json"), indent=2) + "\n").encode())
    if folder.exists():
        shutil.rmtree(old, ignore_errors=True)
        folder.rename(old)
    new.rename(folder)
    shutil.rmtree(old, ignore_errors=True)


def recover_model(folder: Path) -> None:
    """Put back a model that a kill caught between the two renames of `write_model`."""
    if not folder.exists() and _set_aside(folder).exists():
        _set_aside(folder).rename(folder)


def _set_aside(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.old")


def find_model(model: str | os.PathLike[str]) -> Path:
    """The folder with its config.json. Of a repository, nothing else is downloaded yet."""
    if model in BUILT_IN.values():
        return PRETRAINED / model
    if _is_repository(model):
        name = os.fspath(model)
        return fetch_folder(HUB_MODELS.get(name, name), [CONFIG])
    path = Path(model).expanduser()
    if not path.is_dir():
        names = ", ".join([*BUILT_IN.values(), *HUB_MODELS])
        raise UsageError(
            f"{model}: no such model; give {names}, a model folder or a Hugging Face repository id"
        )
    return path / "model" if (path / "model" / CONFIG).is_file() and not (path / CONFIG).exists() else path


def is_hub_model(folder: Path) -> bool:
    """Whether it is a vision-language model for transformers, rather than one of Limner's."""
    try:
        return "vision_config" in json.loads((folder / CONFIG).read_bytes())
    except (OSError, ValueError, TypeError):
        return False


def _is_repository(model: str | os.PathLike[str]) -> bool:
    if not isinstance(model, str):
        return False
    # "runs/pets" could be either; it is taken for a path if "runs" is here.
    return model in HUB_MODELS or bool(
        re.fullmatch(r"\w[\w.-]*/[\w.-]+", model) and not Path(model).parent.exists()
    )


def _needed_files(config: ModelConfig) -> list[str]:
    return [WEIGHTS, TOKENIZER, *([TUNED_BACKBONE] if config.backbone.tuned else [])]


def _read_config(path: Path) -> ModelConfig:
    try:
        stored = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise ModelError(f"{path.parent}: not a model folder, for it has no {CONFIG}") from None
    except (OSError, ValueError) as error:
        raise ModelError(f"{path}: cannot be read ({first_line(error)}); copy it again") from None
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if not isinstance(version, int):
        raise ModelError(f"{path}: not a Limner model, for it has no format_version")
    if version > FORMAT_VERSION:
        raise ModelError(f"{path}: format {version} is newer than this Limner reads; upgrade Limner")
    try:
        return ModelConfig.model_validate(stored)
    except ValidationError as error:
        problem = error.errors()[0]
        raise ModelError(f"{path}: {'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None
