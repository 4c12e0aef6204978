"""Find, read and write model folders. The format is in docs/reference/model-folder.md."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from limner.config import ModelConfig
from limner.errors import ModelError, UsageError, first_line
from limner.store.files import atomic_path, file_digest
from limner.store.hub import WEIGHTS, fetch_folder
from limner.store.migrations import MODEL_STEPS, latest, migrate_config
from limner.store.tokenizer import CaptionTokenizer

PRETRAINED = Path(__file__).parent.parent / "pretrained"
BUILT_IN = {"image": "mfeam", "video": "uat"}
CONFIG, TOKENIZER, CARD = "config.json", "tokenizer.json", "README.md"
TUNED_BACKBONE, TEXT_BRIDGE = "backbone.safetensors", "text-bridge.safetensors"  # only some models have them
WORD_PROBE = "word-probe.safetensors"  # Only a model with decoding.check has it.
SCOPE = "scope.safetensors"  # It says which pictures a fine-tuned model captions itself.
MODEL_FILES = (CONFIG, WEIGHTS, TOKENIZER, CARD, TUNED_BACKBONE, TEXT_BRIDGE, WORD_PROBE, SCOPE)
GENERAL_MODEL = "general"  # This subfolder holds the model that captions the other pictures.
GRAPHS = "graphs"  # This subfolder holds the weightless graphs that training writes.
EXPORTED = "onnx"  # This one holds the runnable graphs that `limner export` writes.
HUB_MODELS = {"smolvlm": "HuggingFaceTB/SmolVLM-256M-Instruct"}


@dataclass(frozen=True)
class StoredModel:
    name: str  # as the user gave it
    folder: Path
    config: ModelConfig
    tokenizer: CaptionTokenizer

    @cached_property
    def general(self) -> "StoredModel | None":
        """The model that this one was fine-tuned from, if it was kept."""
        folder = self.folder / GENERAL_MODEL
        return read_model(folder, folder) if self.config.has_general else None

    @cached_property
    def digest(self) -> str:
        """A digest of everything that decides the model's captions.

        It reads config.json as stored, so that no migration changes it.
        """
        settings = json.loads((self.folder / CONFIG).read_bytes()) | {"training": None}
        digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
        for name in [WEIGHTS, TOKENIZER] + [WORD_PROBE] * self.config.decoding.check:
            digest.update(file_digest(self.folder / name).encode())
        if self.general:
            digest.update((file_digest(self.folder / SCOPE) + self.general.digest).encode())
        return digest.hexdigest()

    def exported_graph(self, name: str) -> Path | None:
        path = self.folder / EXPORTED / f"{name}.onnx"
        return path if path.is_file() else None

    def weightless_graph(self, name: str) -> bytes | None:
        """Return one of the graphs that training wrote, unless it is missing, damaged or out of date."""
        try:
            graph = (self.folder / GRAPHS / f"{name}.onnx").read_bytes()
            digests = json.loads((self.folder / GRAPHS / "digests.json").read_bytes())
        except (OSError, ValueError):
            return None
        stored = json.loads((self.folder / CONFIG).read_bytes())
        return graph if digests.get(name) == _graph_digest(graph, stored) else None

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
        optional = [f"{GRAPHS}/*", f"{GENERAL_MODEL}/*"]
        fetch_folder(os.fspath(model), _needed_files(config), folder.name, optional)
    if missing := [name for name in _needed_files(config) if not (folder / name).is_file()]:
        raise ModelError(f"{folder}: it lacks {', '.join(missing)}")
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
    weights: Mapping[str, Mapping[str, np.ndarray]],
    tokenizer: CaptionTokenizer,
    card: str,
    graphs: Mapping[str, bytes],
    general: StoredModel | None = None,
) -> None:
    """Replace `folder` as a whole. `weights` maps file names to tensors, and `graphs` names to graphs."""
    with atomic_path(folder) as new:
        new.mkdir()
        for filename, tensors in weights.items():
            (new / filename).write_bytes(save(dict(tensors)))
        (new / TOKENIZER).write_bytes(tokenizer.to_json().encode())
        (new / CARD).write_bytes(card.encode(errors="replace"))
        stored = {"format_version": latest(MODEL_STEPS)} | config.model_dump(mode="json")
        (new / CONFIG).write_text(json.dumps(stored, indent=2) + "\n")
        write_graphs(new, graphs)
        if general:
            copy_model(general, new / GENERAL_MODEL)


def copy_model(model: StoredModel, folder: Path) -> None:
    """Copy a model's files and weightless graphs, and nothing else that lies in its folder."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in MODEL_FILES:
        if (model.folder / name).is_file():
            shutil.copyfile(model.folder / name, folder / name)
    if (model.folder / GRAPHS).is_dir():
        shutil.copytree(model.folder / GRAPHS, folder / GRAPHS)
    if model.general:
        copy_model(model.general, folder / GENERAL_MODEL)


def write_graphs(folder: Path, graphs: Mapping[str, bytes]) -> None:
    """Add weightless graphs to a model folder, with digests that tie them to its config.json."""
    stored = json.loads((folder / CONFIG).read_bytes())
    (folder / GRAPHS).mkdir(exist_ok=True)
    for name, graph in graphs.items():
        (folder / GRAPHS / f"{name}.onnx").write_bytes(graph)
    digests = {name: _graph_digest(graph, stored) for name, graph in graphs.items()}
    (folder / GRAPHS / "digests.json").write_text(json.dumps(digests, indent=2) + "\n")


def _graph_digest(graph: bytes, stored_config: dict[str, Any]) -> str:
    """Cover the settings that are built into a graph, so that an edit to one of them is noticed."""
    built_in = [stored_config.get(key) for key in ("model", "network", "feature_widths", "vocabulary")]
    built_in += [stored_config["backbone"].get(key) for key in ("preprocessing", "grid")]
    return hashlib.sha256(graph + json.dumps(built_in, sort_keys=True).encode()).hexdigest()


def find_model(model: str | os.PathLike[str]) -> Path:
    """Return the folder that holds the model's config.json. Only that file of a repository is downloaded."""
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
    # "runs/pets" could be a path or a repository. It counts as a path if the folder "runs" exists.
    return model in HUB_MODELS or bool(
        re.fullmatch(r"\w[\w.-]*/[\w.-]+", model) and not Path(model).parent.exists()
    )


def _needed_files(config: ModelConfig) -> list[str]:
    return (
        [WEIGHTS, TOKENIZER]
        + [TUNED_BACKBONE] * bool(config.backbone.tuned)
        + [WORD_PROBE] * config.decoding.check
        + [SCOPE, f"{GENERAL_MODEL}/{CONFIG}", f"{GENERAL_MODEL}/{WEIGHTS}"] * config.has_general
    )


def _read_config(path: Path) -> ModelConfig:
    try:
        stored = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise ModelError(f"{path.parent}: not a model folder, for it has no {CONFIG}") from None
    except (OSError, ValueError) as error:
        raise ModelError(f"{path}: cannot be read ({first_line(error)}); copy it again") from None
    version = stored.pop("format_version", None) if isinstance(stored, dict) else None
    if not isinstance(version, int):
        raise ModelError(f"{path}: not a Limner model, for it has no format_version")
    if version > latest(MODEL_STEPS):
        raise ModelError(f"{path}: format {version} is newer than this Limner reads; upgrade Limner")
    migrate_config(stored, version)
    try:
        return ModelConfig.model_validate(stored)
    except ValidationError as error:
        problem = error.errors()[0]
        raise ModelError(f"{path}: {'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None
