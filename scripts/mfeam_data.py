"""Write the datasets that `limner train mfeam-shipped` needs beside Flickr8k and COCO.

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
    wide = {f"wide/{row['file_name']}": row for row in read(data / "wide/metadata.jsonl")}
    captions = {
        "wide": {name: " | ".join(row["phrases"]) for name, row in wide.items()},
        "brief": {row["file_name"]: row["caption"] for row in read(LABELS / "brief-captions.jsonl.gz")},
        "full": {row["file_name"]: row["caption"] for row in read(LABELS / "full-captions.jsonl.gz")},
    }
    for source, own in captions.items():
        rows = [
            {"image": str(data / name), "caption": caption, "split": split}
            for name, caption in own.items()
            if (split := wide[name]["split"] if name in wide else "train") == "val" or name not in judged
        ]
        write(out / f"{source}.jsonl", rows)
    imagined = enumerate(read(LABELS / "imagined-captions.jsonl.gz"))
    write(out / "imagined.jsonl", ({"id": number, "captions": [row["caption"]]} for number, row in imagined))
    # More of these gain little.
    write(out / "coco.jsonl", read(data / "text/coco.jsonl")[:15_000])
    write(out / "flickr30k.jsonl", read(data / "text/flickr30k.jsonl")[::5])


if __name__ == "__main__":
    main()
