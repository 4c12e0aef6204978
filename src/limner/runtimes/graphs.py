"""Find a model's ONNX files: in its own folder if it was exported, or else converted once into the cache."""

import hashlib
import logging
import os
import shutil
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock

from limner.config import BackboneConfig
from limner.environment import cache_folder
from limner.errors import ModelError, first_line
from limner.runtimes.engine import Engine
from limner.store.model_folder import StoredModel

log = logging.getLogger(__name__)

EXPORTED = "onnx"  # the subfolder of an exported model
ENCODER, DECODER = "encoder.onnx", "decoder.onnx"
_CONVERTER_VERSION = 1  # raise it when a conversion comes out differently


def backbone_name(engine: Engine) -> str:
    return f"backbone-{engine.variant}.onnx"


def backbone_graph(config: BackboneConfig, engine: Engine, folder: Path | None) -> Path:
    name = backbone_name(engine)
    if folder and (folder / EXPORTED / name).is_file():
        return folder / EXPORTED / name

    def convert(into: Path) -> None:
        from limner.runtimes.conversion import convert_backbone

        convert_backbone(config, engine, folder, into / name)

    return _converted(f"{config.name} ({engine.variant})", config.model_dump_json() + name, convert) / name


def text_graph(config: BackboneConfig) -> Path:
    name = "text-int8.onnx"

    def convert(into: Path) -> None:
        from limner.runtimes.conversion import convert_text_tower

        convert_text_tower(config, into / name)

    return _converted(f"{config.name}'s text tower", config.model_dump_json() + name, convert) / name


def network_graphs(model: StoredModel) -> tuple[Path, Path]:
    def convert(into: Path) -> None:
        from limner.runtimes.conversion import convert_network

        convert_network(model, into / ENCODER, into / DECODER)

    folder = model.folder / EXPORTED
    if not ((folder / ENCODER).is_file() and (folder / DECODER).is_file()):
        folder = _converted(model.name, model.digest, convert)
    return folder / ENCODER, folder / DECODER


def _converted(label: str, key: str, convert: Callable[[Path], None]) -> Path:
    """A folder appears whole or not at all, and of two processes that want it, one makes it."""
    folder = cache_folder() / "onnx" / hashlib.sha256(f"{_CONVERTER_VERSION} {key}".encode()).hexdigest()[:24]
    if folder.is_dir():
        return folder
    if not find_spec("torch"):
        raise ModelError(f"{label}: it was not exported like this, and converting it needs PyTorch")
    unfinished = folder.with_suffix(".unfinished")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not folder.is_dir():
                log.info("Converting %s for this CPU, once, into %s", label, folder.parent)
                _fill(unfinished, convert)
                unfinished.rename(folder)
    except OSError as error:
        raise ModelError(
            f"{folder.parent}: {first_line(error).lower()}; set LIMNER_CACHE, or use --runtime torch"
        ) from None
    return folder


def _fill(folder: Path, convert: Callable[[Path], None]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        convert(folder)
        for path in folder.iterdir():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
