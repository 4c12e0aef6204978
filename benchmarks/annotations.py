"""Time `limner inspect` on COCO-sized annotations, and the refusal of inputs past each limit.

    python benchmarks/annotations.py

The peer is pycocotools, which reads the same COCO file but neither checks it nor finds its pictures.
It needs Linux, and exits with 1 if a target is missed.
"""

import argparse
import csv
import json
import random
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from processes import run

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from oversized import run_in_2_gb, write_oversized

LOAD_SECONDS, LOAD_MEGABYTES, REFUSAL_SECONDS = 15, 2000, 2
CAPTIONS_AN_IMAGE = 5
PEER = """import contextlib, sys, pycocotools.coco
with contextlib.redirect_stdout(None):
    captions = len(pycocotools.coco.COCO(sys.argv[1]).anns)
print('{"captions": %d}' % captions)"""


def write_annotations(folder: Path, images: int) -> list[Path]:
    """One set of random captions in four formats, with an empty file for each picture."""
    generator = random.Random(0)
    words = ["".join(generator.choices("abcdefghijklmnop", k=generator.randint(2, 7))) for _ in range(10_000)]
    names = [f"COCO_train2014_{number:012}.jpg" for number in range(images)]
    captions = [[" ".join(generator.choices(words, k=10)) for _ in range(CAPTIONS_AN_IMAGE)] for _ in names]
    rows = [(number, text) for number, texts in enumerate(captions) for text in texts]
    (folder / "train2014").mkdir()
    for name in names:
        (folder / "train2014" / name).touch()

    coco = {
        "images": [{"id": number, "file_name": name} for number, name in enumerate(names)],
        "annotations": [
            {"id": key, "image_id": number, "caption": text} for key, (number, text) in enumerate(rows)
        ],
    }
    karpathy = [
        {
            "filename": name,
            "split": "train",
            "sentences": [{"raw": text, "tokens": text.split()} for text in texts],
        }
        for name, texts in zip(names, captions, strict=True)
    ]
    files = [folder / name for name in ("coco.json", "karpathy.json", "rows.jsonl", "rows.csv")]
    files[0].write_text(json.dumps(coco))
    files[1].write_text(json.dumps({"images": karpathy}))
    files[2].write_text(
        "".join(json.dumps({"image": names[number], "caption": text}) + "\n" for number, text in rows)
    )
    with files[3].open("w", newline="") as file:
        csv.writer(file).writerows([("image", "caption"), *((names[number], text) for number, text in rows)])
    return files


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=int, default=120_000)
    images, missed = parser.parse_args().images, False
    with tempfile.TemporaryDirectory() as name:
        with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts at its parent's
            files = pool.submit(write_annotations, Path(name), images).result()
        peer = run("-c", PEER, files[0])
        print(f"{'pycocotools':32}{peer.seconds:5.1f} s {peer.megabytes:6.0f} MB")
        for file in files:
            result = run("-m", "limner", "inspect", file, "--json")
            assert result.answer["captions"] == peer.answer["captions"] == images * CAPTIONS_AN_IMAGE
            print(f"{file.name:32}{result.seconds:5.1f} s {result.megabytes:6.0f} MB")
            missed |= result.seconds > LOAD_SECONDS or result.megabytes > LOAD_MEGABYTES
        for variable, arguments in write_oversized(Path(name)).items():
            started = time.perf_counter()
            assert variable in run_in_2_gb(arguments).stderr
            seconds = time.perf_counter() - started
            print(f"{variable:32}{seconds:5.1f} s to refuse")
            missed |= seconds > REFUSAL_SECONDS
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
