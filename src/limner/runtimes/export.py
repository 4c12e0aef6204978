"""Write a model folder that captions with nothing but ONNX Runtime: no PyTorch, no download, no cache."""

import os
import shutil
import tempfile
from pathlib import Path

from limner.errors import UsageError
from limner.runtimes.engine import Engine
from limner.runtimes.graphs import EXPORTED, backbone_graph, network_graphs
from limner.store.model_folder import MODEL_FILES, open_model


def export(
    model: str | os.PathLike[str], out: str | os.PathLike[str], *, precision: str = "int8", fast: bool = False
) -> Path:
    """`out` must be new or empty. With `fast`, the folder serves `quality="fast"` as well."""
    stored, folder = open_model(model), Path(os.path.realpath(Path(out).expanduser()))
    engines = [Engine("cpu", "onnx", precision, each).settled() for each in ("default", "fast")[: 1 + fast]]
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{out}: it exists and is not an empty folder; choose another --out")
    graphs = [
        *network_graphs(stored),
        *(backbone_graph(stored.config.backbone, each, stored.folder) for each in engines),
    ]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".export-") as scratch:
        unfinished = Path(scratch) / "model"
        (unfinished / EXPORTED).mkdir(parents=True)
        for name in MODEL_FILES:
            if (stored.folder / name).is_file():
                shutil.copyfile(stored.folder / name, unfinished / name)
        for graph in graphs:
            shutil.copyfile(graph, unfinished / EXPORTED / graph.name)
        if folder.exists():
            folder.rmdir()
        unfinished.rename(folder)
    return Path(out)
