"""Write the weightless ONNX graphs that ship with Limner, and the calibration of each image tower.

    python scripts/build_graphs.py DATA...

Each DATA is a dataset. The towers' typical activations are measured on a few of its training files, so
give photos, and videos or drawings too. The committed files came from COCO and MSR-VTT.
Run it after a change to a network, to a shipped model's sizes, or to the list of checkpoints. Then raise
_BUILDER_VERSION in src/limner/runtime/graphs.py, so that users' cached graphs are built again.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from safetensors.numpy import save

from limner.datasets import read_dataset
from limner.encoder.checkpoints import CHECKPOINTS, SIGLIP, SIGLIP_2, Checkpoint
from limner.media.images import fit_frames
from limner.media.reader import read_media
from limner.runtime.export import export_image_tower, export_model, export_text_tower
from limner.runtime.graph_builder import BY_TOKEN, fill_graph, start_session, weight_products
from limner.store.model_folder import BUILT_IN, open_model, write_graphs
from limner.training.samples import evenly_spaced

FILES_A_DATASET = 16
# A layer norm applies divisors for free. Elsewhere they cost a pass, which small ones are not worth.
LEAST_USEFUL_DIVISOR = 2.5
# An activation whose largest value is this many times its typical token's gets a scale for each token too.
# That is slower, and SigLIP 2 needs more of it to stay close to fp32.
MOST_SPREAD = {SIGLIP.config.name: 8, SIGLIP_2.config.name: 0}


def open_vocabulary(graph: bytes) -> bytes:
    """Leave the size of the token table open, since checkpoints of one shape differ in it."""
    model = onnx.load_from_string(graph)
    [table] = [each for each in model.graph.input if "token_embedding" in each.name]
    table.type.tensor_type.shape.dim[0].dim_param = "vocabulary"
    return model.SerializeToString()


def calibrate(checkpoint: Checkpoint, fast: bool, paths: list[Path]) -> dict[str, np.ndarray]:
    """Return a divisor for each channel of each activation, and mark those to be scaled by token."""
    graph = checkpoint.graph("image", fast).read_bytes()
    model, weights = fill_graph(graph, checkpoint.fetch("image"), checkpoint.adapter)
    names = sorted({node.input[0] for node in weight_products(model.graph, weights)})
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    session = start_session(model, weights, onnxruntime.SessionOptions())
    peaks, spreads = defaultdict(list), defaultdict(list)
    for path in paths:
        picture = fit_frames(read_media(path).frames, checkpoint.config.preprocessing)
        for name, values in zip(names, session.run(names, {"picture": picture}), strict=True):
            sizes = np.abs(values).reshape(-1, values.shape[-1])  # [tokens, channels]
            peaks[name].append(sizes.max(axis=0))
            spreads[name].append(sizes.max() / np.median(sizes.max(axis=1)))
    divisors = {}
    for name in names:
        typical = np.mean(peaks[name], axis=0)
        # The square root shares the unevenness equally between the activation and the matrix.
        factors = np.sqrt(np.maximum(typical / np.median(typical), 1))
        # The distilled tower has so few tokens that most channels are idle in a picture, and look too small.
        is_useful = factors.max() > LEAST_USEFUL_DIVISOR and not (fast and checkpoint.adapter)
        if "LayerNormalization" in name or is_useful:
            divisors[name] = factors.astype(np.float16)
        if np.mean(spreads[name]) > MOST_SPREAD[checkpoint.config.name]:
            divisors[name + BY_TOKEN] = np.ones(1, bool)
    return divisors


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
