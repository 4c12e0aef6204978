"""Write the weightless ONNX graphs that ship with Limner, and the calibration of each image tower.

    python scripts/build_graphs.py DATA...

Each DATA is a dataset. The towers' typical activations are measured on a few of its training files, so
give photos, and videos or drawings too. The committed files came from Wide and MSR-VTT.
Run it after a change to a network, to a shipped model's sizes, or to the list of checkpoints. Then raise
_BUILDER_VERSION in src/limner/runtime/graphs.py, so that users' cached graphs are built again.
"""

import argparse
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from safetensors.numpy import save

from limner.datasets import read_dataset
from limner.encoder.checkpoints import CHECKPOINTS, Checkpoint
from limner.media.images import fit_frames
from limner.media.reader import read_media
from limner.runtime.export import export_image_tower, export_model, export_text_tower
from limner.runtime.graph_builder import fill_graph, start_session
from limner.runtime.quantize import CENTRED, TWICE, Wiring
from limner.store.model_folder import BUILT_IN, open_model, write_graphs
from limner.training.samples import evenly_spaced

FILES_A_DATASET = 16


def open_vocabulary(graph: bytes) -> bytes:
    """Leave the size of the token table open, since checkpoints of one shape differ in it."""
    model = onnx.load_from_string(graph)
    [table] = [each for each in model.graph.input if "token_embedding" in each.name]
    table.type.tensor_type.shape.dim[0].dim_param = "vocabulary"
    return model.SerializeToString()


def calibrate(checkpoint: Checkpoint, fast: bool, paths: list[Path]) -> dict[str, np.ndarray]:
    """Return each channel's middle and divisor, for the outputs of the tower's layer norms."""
    graph = checkpoint.graph("image", fast).read_bytes()
    model, weights = fill_graph(graph, checkpoint.fetch("image"), checkpoint.adapter if fast else None)
    wiring = Wiring(model.graph.node, weights)
    # The pooling head has a single token, whose channels have no range.
    names = [name for name in wiring.normed() if "/head/" not in name]
    matrices = [np.hstack([weights[each.input[1]] for each in wiring.readers[name]]) for name in names]
    inputs = list(dict.fromkeys(node.input[0] for node in wiring.nodes if wiring.is_product(node)))
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    session = start_session(model, weights, onnxruntime.SessionOptions())
    extremes = []
    for path in paths:
        picture = fit_frames(read_media(path).frames, checkpoint.config.preprocessing)
        tokens = [each.reshape(-1, each.shape[-1]) for each in session.run(names, {"picture": picture})]
        extremes.append([(each.min(axis=0), each.max(axis=0)) for each in tokens])
    found = {}
    for name, matrix, (lowest, highest) in zip(names, matrices, np.mean(extremes, axis=0), strict=True):
        # The square root shares the unevenness equally between the activation and the matrix.
        divisors = np.sqrt((highest - lowest).clip(min=1e-3) / np.linalg.norm(matrix, axis=1).clip(min=1e-6))
        found[name] = np.float16([(lowest + highest) / 2, divisors / np.median(divisors)])
    # In the first layer, a smooth picture's patches differ by less than 8 bits can hold.
    attended, normed, inner = inputs[inputs.index(names[0]) + 1 :][:3]
    return found | dict.fromkeys([attended + TWICE, normed + CENTRED, inner + TWICE], np.ones(1, bool))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, nargs="+")
    splits = [read_dataset(each).with_media("train") for each in parser.parse_args().data]
    paths = [item.path for items in splits for item in evenly_spaced(items, FILES_A_DATASET)]

    for model in map(open_model, BUILT_IN.values()):
        write_graphs(model.folder, export_model(model.config))
    for checkpoint in {each.architecture: each for each in reversed(CHECKPOINTS.values())}.values():
        checkpoint.graph("text").write_bytes(open_vocabulary(export_text_tower(checkpoint.config)))
        checkpoint.graph("image").write_bytes(export_image_tower(checkpoint.config))
    for checkpoint in CHECKPOINTS.values():
        checkpoint.graph("image", fast=True).write_bytes(export_image_tower(checkpoint.config, fast=True))
        for fast in (False, True):
            checkpoint.calibration(fast).write_bytes(save(calibrate(checkpoint, fast, paths)))


if __name__ == "__main__":
    main()
