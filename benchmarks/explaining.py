"""Put two photos side by side, and measure how much of an object's map falls on that object's half.

    python benchmarks/explaining.py COCO

COCO is a set with COCO's subjects. Each object gets the val photo whose captions name it most often, and
none of the others.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

import limner
from limner.datasets import read_dataset
from limner.english.wording import split_words

OBJECTS = [
    "zebra",
    "kitchen",
    "boat",
    "cake",
    "plane",
    "woman",
    "truck",
    "bird",
    "laptop",
    "sheep",
    "clock",
    "bed",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    items = read_dataset(parser.parse_args().data).with_media("val")
    words = {item.path: split_words(" ".join(item.captions)) for item in items}

    def photo_of(name: str) -> np.ndarray:
        fitting = [path for path in words if {*words[path]} & {*OBJECTS} == {name}]
        return np.asarray(
            Image.open(max(fitting, key=lambda path: words[path].count(name)))
            .convert("RGB")
            .resize((224, 224))
        )

    captioner, shares = limner.load("mfeam"), []
    for pair in zip(OBJECTS[::2], OBJECTS[1::2], strict=True):
        picture = np.concatenate([photo_of(name) for name in pair], axis=1)
        for side, name in enumerate(pair):
            regions = (
                captioner.explain(picture, limner.CaptionOptions(prefix=f"a {name} in")).words[1].regions
            )
            shares.append(np.hsplit(regions, 2)[side].sum())
            print(f"{name:<10}{shares[-1]:.0%}", flush=True)
    print(
        f"mean {np.mean(shares):.0%}; over half for {sum(share > 0.5 for share in shares)} of {len(shares)}"
    )


if __name__ == "__main__":
    main()
