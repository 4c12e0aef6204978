"""Print the CPU time that each picture costs in each stage, on one core.

    OMP_NUM_THREADS=1 python benchmarks/stages.py PHOTOS

With a GPU, the tower and the network's steps move there. The rest is the host's, and sets the pace.
"""

import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import median
from unittest import mock

import limner
from limner import CaptionOptions
from limner.batches import Batches
from limner.pipeline import describe
from limner.runtime.onnx_runtime import OnnxStepper

PICTURES, BATCH_SIZE = 96, 8


def main(folder: str) -> None:
    paths = sorted(Path(folder).rglob("*.jpg"))[:PICTURES]
    models, options = limner.load(device="cpu").models, CaptionOptions()
    read, advance = Batches(models, options).read, OnnxStepper.advance
    batches: list[dict[str, float]] = []

    def timed(stage, work, *arguments):
        started = time.process_time()
        result = work(*arguments)
        batches[-1][stage] += (time.process_time() - started) / BATCH_SIZE
        return result

    with mock.patch.object(
        OnnxStepper, "advance", lambda *given: timed("  the network's steps", advance, *given)
    ):
        for start in range(0, len(paths), BATCH_SIZE):
            batches.append(defaultdict(float))
            frames = [timed("Reading the file", read, each) for each in paths[start : start + BATCH_SIZE]]
            embeddings = timed("The image tower", models.image.embed, frames)
            timed("From embedding to caption", describe, models.image, embeddings, options)
    for stage in sorted(batches[0], key=lambda each: each.startswith(" ")):
        # The first batch loads the models.
        print(f"{stage}: {1000 * median(each[stage] for each in batches[1:]):.1f} ms")


if __name__ == "__main__":
    main(*sys.argv[1:])
