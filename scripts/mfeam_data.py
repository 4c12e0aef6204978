"""Write the three datasets that `limner train mfeam-shipped` needs beside Flickr8k, COCO and COCO's captions.

    python scripts/mfeam_data.py DATA OUT

DATA is the folder of datasets that CONTRIBUTING.md describes. The pictures that the reviewer is fitted on are
left out, since it must see the network's real mistakes.
"""

import argparse
import gzip
import json
from collections.abc import Iterable
from pathlib import Path

LABELS = Path(__file__).parent.parent / "labels"


def read(path: Path) -> list[dict]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        return [json.loads(line) for line in file]


def write(path: Path, rows: Iterable[dict]) -> None:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


def folders(description: str) -> tuple[Path, Path]:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    return arguments.data.resolve(), arguments.out


def main() -> None:
    data, out = folders(__doc__)
    judged = {row["file_name"] for row in read(LABELS / "image-verdicts.jsonl.gz")}
    plain = [
        {"image": str(data / name), "caption": " | ".join(row["phrases"]), "split": row["split"]}
        for row in read(data / "wide/metadata.jsonl")
        if (name := f"wide/{row['file_name']}") not in judged or row["split"] == "val"
    ]
    full = [
        {"image": str(data / row["file_name"]), "caption": row["caption"], "split": "train"}
        for row in read(LABELS / "full-captions.jsonl.gz")
    ]
    write(out / "wide.jsonl", plain)
    write(out / "full.jsonl", full)
    write(out / "flickr30k.jsonl", read(data / "text/flickr30k.jsonl")[::3])  # More gain little.


if __name__ == "__main__":
    main()
