"""Embed the list of concepts and the forms again, after a change to concepts.tsv or forms.toml.

    python scripts/embed_concepts.py coco/

The argument is a dataset, whose training pictures show what a typical photo is like. The first run takes some
ten minutes on two cores. The embeddings go through the feature cache, so later runs take seconds.
"""

import argparse
import logging
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from limner.concepts.index import embed_concepts, embeddings_file
from limner.datasets import read_dataset
from limner.encoder.checkpoints import SIGLIP_2
from limner.environment import Engine
from limner.loading.models import image_encoder, text_encoder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path)
    given = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    config, engine = SIGLIP_2.config, Engine("cpu").resolved()

    paths = [item.path for item in read_dataset(given.photos).with_media("train")]
    photos = np.stack([each.vector for each in image_encoder(config, engine).embed_cached(paths, 1)])
    embeddings_file(config).write_bytes(save(embed_concepts(text_encoder(config, engine), photos)))


if __name__ == "__main__":
    main()
