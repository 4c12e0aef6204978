"""Time Limner beside other ways to run its image tower on a CPU.

    pip install openvino nncf
    opt_in_out --opt_out    # or else both report to their makers over the network
    python benchmarks/runtimes.py PHOTOS

Limner's time includes reading the files and writing the captions. The others only run the tower, a picture
for each core. It exits with 1 if one that agrees with fp32 is more than 10% faster than Limner.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import nncf
import numpy as np
import onnx
import onnxruntime
import openvino
from captioning import missed, report
from captioning_parts import TOWER_FLOPS
from onnxruntime import quantization

import limner
from limner.encoder.checkpoints import SIGLIP_2
from limner.encoder.images import unit_length
from limner.environment import Engine, usable_cores
from limner.loading.models import image_encoder
from limner.media.images import fit_frames
from limner.media.reader import read_media
from limner.runtime.graph_builder import fill_graph
from limner.runtime.graphs import RowByRow
from limner.runtime.quantize import Wiring

PICTURES, CALIBRATION_PICTURES, ROUNDS = 32, 16, 9
LEAST_COSINE = 0.98  # The tests hold Limner's own int8 to this.
Tower = Callable[[np.ndarray], np.ndarray]


def write_fp32(path: Path) -> list[str]:
    """Write the tower as plain ONNX, and return the names of its products with a weight matrix."""
    model, weights = fill_graph(SIGLIP_2.graph("image").read_bytes(), SIGLIP_2.fetch("image"))
    for number, node in enumerate(model.graph.node):
        node.name = f"{node.op_type}_{number}"
    used = {name for node in model.graph.node for name in node.input} & weights.keys()
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(weights[each]), each) for each in used
    )
    onnx.save(model, path)
    return [node.name for node in filter(Wiring(model.graph.node, weights).is_product, model.graph.node)]


def static_int8(fp32: Path, products: list[str], samples: np.ndarray) -> Tower:
    class Reader(quantization.CalibrationDataReader):
        inputs = ({"picture": each[None]} for each in samples)

        def get_next(self) -> dict | None:
            return next(self.inputs, None)

    path = fp32.with_name("static.onnx")
    quantization.quantize_static(
        fp32,
        path,
        Reader(),
        quantization.QuantFormat.QOperator,
        nodes_to_quantize=products,
        activation_type=quantization.QuantType.QUInt8,
        per_channel=True,
        reduce_range=True,
    )
    graph = RowByRow(path, optimize=True)
    return lambda pictures: graph("picture", pictures, ["pooled"])[0]


def in_openvino(model: openvino.Model) -> Tower:
    cores = usable_cores()
    compiled = openvino.compile_model(model, "CPU", {"NUM_STREAMS": cores, "INFERENCE_NUM_THREADS": cores})
    requests = openvino.AsyncInferQueue(compiled)

    def run(pictures: np.ndarray) -> np.ndarray:
        rows = {}
        requests.set_callback(lambda done, at: rows.update({at: done.get_tensor("pooled").data[0].copy()}))
        for at, picture in enumerate(pictures):
            requests.start_async(picture[None], at)
        requests.wait_all()
        return np.stack([rows[at] for at in sorted(rows)])

    return run


def from_files(paths: list[Path], runtime: str) -> Callable[[np.ndarray], object]:
    captioner = limner.load(device="cpu", runtime=runtime)
    captioner.caption(paths[0])
    return lambda _: list(captioner.caption_many(paths))


def int8_peak() -> float:
    """Return the operations a second that all cores reach on nothing but large products of bytes."""
    side, repeats = 1024, 100
    graph = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": 20]> peak (uint8[{side},{side}] x) => (int32[{side},{side}] y)'
        "{ y = MatMulInteger(x, matrix) }"
    )
    graph.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((side, side), np.int8), "matrix"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, inputs = (
        onnxruntime.InferenceSession(graph.SerializeToString(), options),
        np.ones((side, side), np.uint8),
    )
    started = time.perf_counter()
    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(lambda _: session.run(None, {"x": inputs}).clear(), range(repeats)))
    return repeats * 2 * side**3 / (time.perf_counter() - started)


def main(photos: Path, work: Path) -> None:
    paths = sorted(photos.rglob("*.jpg"))[: PICTURES + CALIBRATION_PICTURES]
    pixels = fit_frames([read_media(each).frames[0] for each in paths], SIGLIP_2.config.preprocessing)
    pictures, samples = pixels[:PICTURES], pixels[PICTURES:]
    products = write_fp32(fp32 := work / "fp32.onnx")
    calibration = nncf.Dataset(samples, lambda each: each[None])
    rounded = nncf.quantize(openvino.convert_model(fp32), calibration, model_type=nncf.ModelType.TRANSFORMER)
    ours, exact = (image_encoder(SIGLIP_2.config, Engine("cpu", "onnx", each)) for each in ("int8", "fp32"))
    optional = image_encoder(SIGLIP_2.config, Engine("cpu", "openvino", "int8"))
    towers = {
        "Limner's tower": lambda pictures: ours.tower(pictures)["pooled"],
        "Limner's tower, --runtime openvino": lambda pictures: optional.tower(pictures)["pooled"],
        "ONNX Runtime, static int8": static_int8(fp32, products, samples),
        "OpenVINO, static int8": in_openvino(rounded),
        "OpenVINO, unquantised": in_openvino(openvino.convert_model(fp32)),
    }
    expected = unit_length(exact.tower(pictures)["pooled"])
    cosines = {
        name: (unit_length(run(pictures)) * expected).sum(axis=1).min() for name, run in towers.items()
    }

    everyone = towers | {
        "Limner": from_files(paths[:PICTURES], "onnx"),
        "Limner, --runtime openvino": from_files(paths[:PICTURES], "openvino"),
    }
    times: dict[str, list[float]] = {name: [] for name in everyone}
    for _ in range(ROUNDS):
        for name, run in everyone.items():
            started = time.perf_counter()
            run(pictures)
            times[name].append((time.perf_counter() - started) / PICTURES)
    seconds, peak = {name: median(each) for name, each in times.items()}, int8_peak()
    for name, value in seconds.items():
        agreement = f", lowest cosine {cosines[name]:.3f}" if name in cosines else ""
        print(
            f"{name}: {value:.3f} s a picture, {TOWER_FLOPS / value / peak:.0%} of the int8 peak{agreement}"
        )
    ratios = {name: seconds["Limner"] / seconds[name] for name in list(towers)[1:]}
    print(f"Against the fastest of all: {max(ratios.values()):.2f}")
    agreeing = [ratio for name, ratio in ratios.items() if cosines[name] >= LEAST_COSINE]
    report("against the fastest that agrees", max(agreeing, default=0), most=1.1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
    sys.exit("a target was missed" if missed else 0)
