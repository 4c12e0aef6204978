"""Two ways to work without a network: fill the caches ahead, or export a folder that needs none."""

import os
from pathlib import Path

from PIL import Image

from limner.encoder.checkpoints import find_checkpoint
from limner.encoder.images import Frames
from limner.encoder.texts import has_text_tower
from limner.environment import Engine
from limner.errors import UsageError
from limner.loading.models import Model, image_graph, network_graph, open_models, text_encoder
from limner.options import CaptionOptions
from limner.store.files import atomic_path
from limner.store.hub import fetch_folder
from limner.store.model_folder import BUILT_IN, EXPORTED, GENERAL_MODEL, StoredModel, copy_model, open_model


def fetch(model: str | os.PathLike[str] | None = None, *, text: bool = False) -> None:
    """Download what a model needs and prepare it for this machine, so that it then works offline.

    Other precisions and qualities are later built from the same download.

    Args:
        model: A built-in name, a model folder or a Hugging Face repository id. None stands for `mfeam`
            and `uat`.
        text: Also get the backbone's text tower, which `quality="best"`, a `vocabulary`, the `siglip`
            metric and training on captions alone use.
    """
    for each in open_models(list(BUILT_IN.values()) if model is None else [model], Engine()):
        if not isinstance(each, Model):
            if text:
                raise UsageError(f"{each.name} has no text tower to fetch; leave out --text")
            each.load()
            continue
        backbone = each.encoder.config
        if text and not has_text_tower(backbone):
            raise UsageError(
                f"{each.name}: its backbone, {backbone.name}, has no text tower; leave out --text"
            )
        if checkpoint := find_checkpoint(backbone.name, backbone.revision):
            checkpoint.fetch("image")
            fetch_folder(
                backbone.name, ["config.json"], backbone.revision
            )  # Training and explaining read it.
        blank = Frames(each.fit([Image.new("RGB", (1, 1))]), "image")
        each.writer.write(each.observe([blank]), CaptionOptions())
        if each.engine.runtime != "torch":
            _network_graphs(each.stored, each.engine.precision)
        if text:
            text_encoder(backbone, each.engine).directions([""])


def export(
    model: str | os.PathLike[str], out: str | os.PathLike[str], *, precision: str = "int8", fast: bool = False
) -> Path:
    """Write a model folder that holds its backbone too, and so captions with no download and no cache.

    Args:
        model: A built-in name, a model folder or a Hugging Face repository id.
        out: The folder to write. It must be new or empty.
        precision: "int8" or "fp32".
        fast: Also write the backbone for `quality="fast"`.

    Returns:
        The path of the new folder.
    """
    from limner.runtime.graph_builder import copy_as_one_file  # It is slow to import.

    stored = open_model(model)
    folder = Path(os.path.realpath(Path(out).expanduser()))
    engines = [Engine("cpu", "onnx", precision, each).resolved() for each in ("default", "fast")[: 1 + fast]]
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{out}: it exists and is not an empty folder; choose another --out")
    towers = {each.variant: image_graph(stored.config.backbone, each, stored) for each in engines}
    graphs = {Path(EXPORTED, f"backbone-{variant}.onnx"): graph for variant, graph in towers.items()}
    with atomic_path(folder) as new:
        copy_model(stored, new)
        for name, graph in (graphs | _network_graphs(stored, engines[0].precision)).items():
            (new / name).parent.mkdir(exist_ok=True)
            copy_as_one_file(graph, new / name)
    return Path(out)


def _network_graphs(model: StoredModel, precision: str) -> dict[Path, Path]:
    """Return the runnable graphs of a model and of any general one, by their places in an export."""
    graphs = {
        Path(EXPORTED, f"{part}.onnx"): network_graph(model, part, precision)
        for part in ("encoder", "decoder")
    }
    general = _network_graphs(model.general, precision) if model.general else {}
    return graphs | {GENERAL_MODEL / place: graph for place, graph in general.items()}
