"""Time Limner's scorer and the official one as whole processes, then Limner's at ten times the items.

    python benchmarks/scoring.py RESULTS.json REFERENCES.json

Both files are in COCO's format. It needs Java, and exits with 1 if a target is missed.
"""

import argparse
import json
import random
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from processes import Run, median, run

SPEED_UP_TARGETS = {"bleu,rouge_l,cider": 8, "bleu,meteor,rouge_l,cider": 5}
GROWTH_TARGET = 12


def run_limner(results: Path, references: Path, metrics: str) -> Run:
    return run("-m", "limner", "score", results, "--references", references, "--metrics", metrics, "--json")


def write_tenfold(results: Path, references: Path, folder: Path) -> tuple[Path, Path]:
    """Ten copies, each caption with one word changed at random, so that nothing is saved on repeats."""
    generator = random.Random(0)
    captions, annotations = (
        json.loads(results.read_bytes()),
        json.loads(references.read_bytes())["annotations"],
    )
    vocabulary = [word for entry in annotations for word in entry["caption"].split() if word.isalpha()]

    def vary(entry: dict[str, Any], copy: int) -> dict[str, Any]:
        words = entry["caption"].split()
        if copy and words:
            words[generator.randrange(len(words))] = generator.choice(vocabulary)
        return {"image_id": f"{entry['image_id']}-{copy}", "caption": " ".join(words)}

    ours, theirs = (
        [vary(entry, copy) for copy in range(10) for entry in each] for each in (captions, annotations)
    )
    (folder / "results.json").write_text(json.dumps(ours))
    (folder / "references.json").write_text(json.dumps({"annotations": theirs}))
    return folder / "results.json", folder / "references.json"


def compare(files: tuple[Path, Path], tenfold: tuple[Path, Path], metrics: str, repeats: int) -> bool:
    peer = Path(__file__).with_name("official_scorer.py")
    run_limner(*files, metrics)  # builds METEOR's index, which is done once for good
    pairs = [(run_limner(*files, metrics), run(peer, *files, metrics)) for _ in range(repeats)]
    ours, theirs = (median(list(runs)) for runs in zip(*pairs, strict=True))
    large = run_limner(*tenfold, metrics)
    speed_up, growth = (
        theirs.seconds / ours.seconds,
        (large.seconds / ours.seconds, large.megabytes / ours.megabytes),
    )
    gap = max(abs(ours.answer[name] - value) for name, value in theirs.answer.items())
    print(f"{metrics} on {ours.answer['items']:,} items (scores differ by at most {gap:.1e})")
    print(f"  official   {theirs.seconds:6.2f} s")
    print(f"  Limner     {ours.seconds:6.2f} s {ours.megabytes:5.0f} MB  {speed_up:.1f} times as fast")
    print(f"  ten times  {large.seconds:6.2f} s {large.megabytes:5.0f} MB  ", end="")
    print("{:.1f} and {:.1f}-fold".format(*growth))
    return gap < 1e-3 and speed_up >= SPEED_UP_TARGETS[metrics] and max(growth) <= GROWTH_TARGET


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("results", type=Path)
    parser.add_argument("references", type=Path)
    parser.add_argument("--repeats", type=int, default=3, help="the median is reported")
    arguments = parser.parse_args()
    files = arguments.results, arguments.references
    with tempfile.TemporaryDirectory() as folder:
        # In another process: a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            tenfold = pool.submit(write_tenfold, *files, Path(folder)).result()
        met = [compare(files, tenfold, metrics, arguments.repeats) for metrics in SPEED_UP_TARGETS]
    sys.exit(0 if all(met) else "a target was missed")


if __name__ == "__main__":
    main()
