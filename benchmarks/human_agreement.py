"""How well each metric agrees with the expert ratings of Flickr8k (Hodosh, Young and Hockenmaier 2013).

    python benchmarks/human_agreement.py FLICKR8K_FOLDER

Prints Kendall's tau-c, with each of a pair's three ratings as an observation. Pairs whose caption is one
of the image's own references are left out.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.stats import kendalltau

import limner
from limner.datasets import read_dataset
from limner.evaluation.siglip import siglip_match


def main(folder: Path) -> None:
    items = {item.id: item for item in read_dataset(folder).items}
    images, captions, ratings = [], [], []
    for line in (folder / "ExpertAnnotations.txt").read_text().splitlines():
        image, caption_id, *three = line.split("\t")
        source, number = caption_id.split("#")
        if (caption := items[source].captions[int(number)]) not in items[image].captions:
            images.append(items[image])
            captions.append(caption)
            ratings += map(int, three)

    references = {pair: image.captions for pair, image in enumerate(images)}
    per_item = limner.score(dict(enumerate(captions)), references).per_item().values()
    columns = {name: [each[name] for each in per_item] for name in ("bleu_4", "rouge_l", "meteor", "cider")}
    columns["siglip"] = siglip_match([image.path for image in images], captions)
    print(f"{len(images):,} pairs")
    for name, values in columns.items():
        print(f"{name:<8}{kendalltau(np.repeat(values, 3), ratings, variant='c').statistic:.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
