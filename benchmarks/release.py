"""Compare this checkout with an earlier commit: speed in turns, and CIDEr on a val split.

    python benchmarks/release.py COMMIT DATA

DATA is a captioned set of photos. It exits with 1 if this checkout is slower, or more than 1 CIDEr apart.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from limner.datasets import read_dataset

ROOT = Path(__file__).parent.parent
PHOTOS = 32
TIMING = """
import json, sys, time, limner
captioner, paths = limner.load(device="cpu"), sys.argv[1:]
list(captioner.caption_many(paths[:8]))
started = time.perf_counter()
list(captioner.caption_many(paths))
middle = time.perf_counter()
for path in paths:
    captioner.caption(path)
print(json.dumps([(middle - started) / len(paths), (time.perf_counter() - middle) / len(paths)]))
"""


def run(source: Path, cache: Path, *arguments: object) -> str:
    settings = os.environ | {"PYTHONPATH": str(source / "src"), "LIMNER_CACHE": str(cache)}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=settings, stdout=subprocess.PIPE, text=True, check=True).stdout


def measure(source: Path, cache: Path, paths: list[Path]) -> list[float]:
    started = time.perf_counter()
    run(source, cache, "-m", "limner", "caption", "--device", "cpu", ROOT / "examples/photo.jpg")
    return [time.perf_counter() - started, *json.loads(run(source, cache, "-c", TIMING, *paths))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("commit")
    parser.add_argument("data", type=Path)
    parser.add_argument("--repeats", type=int, default=7, help="medians are reported")
    parser.add_argument("--speed-only", action="store_true")
    given = parser.parse_args()
    paths = [item.path for item in read_dataset(given.data).with_media("val")][:PHOTOS]
    is_missed = False
    with tempfile.TemporaryDirectory() as scratch:
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", given.commit, "src"])
        subprocess.run(["tar", "-x", "-C", scratch], input=archive, check=True)
        sides = [(ROOT, Path(scratch) / "our-cache"), (Path(scratch), Path(scratch) / "their-cache")]
        # The first round fills each side's cache, and is not counted.
        rounds = [[measure(*side, paths) for side in sides] for _ in range(given.repeats + 1)][1:]
        for place, name in enumerate(["A warm start, whole process", "A photo in a folder", "A photo alone"]):
            ours, theirs = (median(each[side][place] for each in rounds) for side in (0, 1))
            ratio = median(new[place] / old[place] for new, old in rounds)
            print(f"{name}: {ours:.3f} s against {theirs:.3f} s, ratio {ratio:.2f} (at most 1)", flush=True)
            is_missed |= ratio > 1
        if not given.speed_only:
            command = [
                "-m",
                "limner",
                "evaluate",
                "--data",
                given.data,
                "--split=val",
                "--metrics=cider",
                "--json",
            ]
            ours, theirs = (json.loads(run(*side, *command, "--device=cpu"))["cider"] for side in sides)
            print(f"CIDEr: {ours:.1f} against {theirs:.1f} (within 1)")
            is_missed |= abs(ours - theirs) > 1
    sys.exit("a target was missed" if is_missed else 0)


if __name__ == "__main__":
    main()
