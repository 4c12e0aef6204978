"""Compare this checkout with an earlier commit: speed in turns, and CIDEr on a val split.

    python benchmarks/release.py COMMIT DATA

DATA is a captioned set of photos. It exits with 1 if this checkout takes more than 1.15 times as long for
a photo, or scores more than 1 CIDEr lower. Both run in this environment, which needs COMMIT's
dependencies too. For c1113e7, install pi-heif.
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
MOST_RATIO = 1.15
# It captions each line's files, and prints the seconds that a file took.
WORKER = """
import json, sys, time, limner
captioner = limner.load(device="cpu")
for paths in map(json.loads, sys.stdin):
    started = time.perf_counter()
    list(captioner.caption_many(paths)) if len(paths) > 1 else captioner.caption(paths[0])
    print((time.perf_counter() - started) / len(paths), flush=True)
"""


class Side:
    """One version of the source, with a cache of its own."""

    def __init__(self, source: Path, cache: Path) -> None:
        self.settings = os.environ | {"PYTHONPATH": str(source / "src"), "LIMNER_CACHE": str(cache)}
        self.worker = subprocess.Popen(
            [sys.executable, "-c", WORKER],
            env=self.settings,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def limner(self, *arguments: object) -> bytes:
        command = [sys.executable, "-m", "limner", *map(str, arguments), "--device=cpu"]
        return subprocess.check_output(command, env=self.settings)

    def whole_process(self, paths: list[str]) -> float:
        started = time.perf_counter()
        self.limner("caption", *paths)
        return time.perf_counter() - started

    def once_loaded(self, paths: list[str]) -> float:
        print(json.dumps(paths), file=self.worker.stdin, flush=True)
        return float(self.worker.stdout.readline())


def in_turns(name: str, sides: list[Side], measure, paths: list[str], size: int, rounds: int) -> float:
    """Short turns, with each side first in half of them, let a machine's slow moments hit both alike."""
    pairs = []
    for number in range(rounds + 1):
        chosen = [paths[(number * size + place) % len(paths)] for place in range(size)]
        seconds = {side: measure(side, chosen) for side in sides[:: 1 if number % 2 else -1]}
        pairs.append([seconds[side] for side in sides])
    del pairs[0]  # The first round fills the caches and loads the models.
    ours, theirs = map(median, zip(*pairs, strict=True))
    ratio = median(new / old for new, old in pairs)
    print(f"{name}: {ours:.3f} s against {theirs:.3f} s, median ratio {ratio:.3f}", flush=True)
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("commit")
    parser.add_argument("data", type=Path)
    parser.add_argument("--style", default="flickr", help="the style of DATA's references")
    parser.add_argument("--speed-only", action="store_true")
    given = parser.parse_args()
    paths = [str(item.path) for item in read_dataset(given.data).with_media("val")]
    with tempfile.TemporaryDirectory() as scratch:
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", given.commit, "src"])
        subprocess.run(["tar", "-x", "-C", scratch], input=archive, check=True)
        sides = [Side(ROOT, Path(scratch) / "our-cache"), Side(Path(scratch), Path(scratch) / "their-cache")]
        ratios = [
            in_turns("A warm start, whole process", sides, Side.whole_process, paths, 1, 12),
            in_turns("A photo in a folder", sides, Side.once_loaded, paths, 48, 6),
            in_turns("A photo alone", sides, Side.once_loaded, paths, 1, 150),
        ]
        for side in sides:
            side.worker.communicate()
        is_missed = max(ratios) > MOST_RATIO
        if not given.speed_only:
            command = ["evaluate", "--data", given.data, "--split=val", "--metrics=cider", "--json"]
            command.append(f"--style={given.style}")
            ours, theirs = (json.loads(side.limner(*command))["cider"] for side in sides)
            print(f"CIDEr: {ours:.1f} against {theirs:.1f}")
            is_missed |= ours < theirs - 1
    sys.exit("a target was missed" if is_missed else 0)


if __name__ == "__main__":
    main()
