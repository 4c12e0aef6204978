"""Time indexing ten minutes of 1080p with a cut every 5 s, beside decoding it and encoding the frames used.

    python benchmarks/film.py PHOTOS

The shots are made from the first photos of the folder PHOTOS. Two in three are pans, and the rest are still.
It exits with 1 if a target is missed.
"""

import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import av
import numpy as np
from captioning import missed, report
from PIL import Image
from processes import Run, run

RATE, SHOT_SECONDS, SHOTS = 25, 5, 6


def write_films(photos: Path, work: Path) -> None:
    """Encode a few shots, and loop their packets, which is far quicker than encoding ten minutes."""
    with av.open(work / "shots.mp4", "w") as container:
        stream = container.add_stream("libx264", RATE, {"preset": "veryfast", "b": "5M"})
        stream.width, stream.height = 1920, 1080
        for shot, path in enumerate(sorted(photos.rglob("*.jpg"))[:SHOTS]):
            pixels = np.asarray(Image.open(path).convert("RGB").resize((2560, 1080)), np.float32)
            pixels += np.random.default_rng(shot).normal(0, 4, (1080, 2560, 1))  # Grain takes bits to code.
            pixels = pixels.clip(0, 255).astype(np.uint8)
            for number in range(RATE * SHOT_SECONDS):
                view = pixels[:, 4 * number * bool(shot % 3) :][:, :1920]
                container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(view))))
        container.mux(stream.encode())
    for minutes in (1, 10):
        with av.open(work / "shots.mp4") as shots, av.open(work / f"{minutes}.mp4", "w") as container:
            stream = container.add_stream_from_template(shots.streams.video[0])
            packets = [packet for packet in shots.demux() if packet.size]
            for start in range(0, 60 * minutes, SHOTS * SHOT_SECONDS):
                for original in packets:
                    packet, shift = av.Packet(bytes(original)), round(start / original.time_base)
                    packet.stream, packet.time_base = stream, original.time_base
                    packet.pts, packet.dts = original.pts + shift, original.dts + shift
                    packet.is_keyframe = original.is_keyframe
                    container.mux(packet)


def index(film: Path) -> Run:
    return run("-m", "limner", "index", film, "--library", film.with_suffix(".db"), "--device", "cpu")


def decoding_seconds(film: Path) -> float:
    started = time.perf_counter()
    with av.open(film) as container:
        container.streams.video[0].thread_type = "AUTO"
        for _ in container.decode(video=0):
            pass
    return time.perf_counter() - started


def encoding(film: Path) -> tuple[int, float]:
    """Return how many frames the encoder is given, and how long it takes over them by itself."""
    from limner.environment import Engine
    from limner.library.library import SHOT_LENGTHS
    from limner.loading.models import open_models
    from limner.media.fitted import read_fitted_parts

    [model] = open_models(["uat"], Engine("cpu"))
    parts = read_fitted_parts(film, SHOT_LENGTHS, model.frames, model.fitting, isolated=False)
    distinct = ({frame.tobytes(): frame for frame in part.frames} for part in parts)
    frames = np.stack([frame for each in distinct for frame in each.values()])
    model.encoder.tower(frames[:8])
    started = time.perf_counter()
    model.encoder.tower(frames)
    return len(frames), time.perf_counter() - started


def main(photos: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_films, photos, work).result()
        short, long = index(work / "1.mp4"), index(work / "10.mp4")
        decoded = decoding_seconds(work / "10.mp4")
        frames, encoded = encoding(work / "10.mp4")
    print(f"Indexed in {long.seconds:.1f} s; decoded in {decoded:.1f} s; {frames} frames in {encoded:.1f} s")
    report("against the greater", long.seconds / max(decoded, encoded), most=1.3)
    report("memory, against one minute's", long.megabytes / short.megabytes, most=1.1)
    sys.exit("a target was missed" if missed else 0)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
