"""Compare both towers of each built-in checkpoint with transformers, in fp32 and in int8.

    python benchmarks/agreement.py PICTURES... [--texts FILE]

Each of PICTURES is a folder, of which up to 100 pictures are taken. FILE is a dataset, of whose captions 200
are added to the texts below. It prints the mean and lowest cosine, and exits with 1 if a target is missed.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import torch
import transformers

from limner.datasets import read_dataset
from limner.encoder.checkpoints import CHECKPOINTS
from limner.encoder.images import Frames, unit_length
from limner.environment import Engine
from limner.loading.models import image_encoder, text_encoder
from limner.media.images import fit_frames
from limner.media.reader import read_media
from limner.media.walk import find_media
from limner.training.samples import evenly_spaced

LOWEST_COSINE = {"fp32": 0.999, "int8": 0.98}
TEXTS = [
    "A Tabby CAT's face, close-up.",
    "Ein Mädchen läuft über die Straße!",
    "Une ÉCOLE à Paris et/ou à Lyon",
    "Собака бежит ПО снегу",
    "青い空と海。",
    "كلب يجري على الشاطئ",
    "bicycle",
    "A bus on a street. " * 30,
]


@torch.inference_mode()
def transformers_vectors(name: str, revision: str, pictures: list, texts: list[str]) -> dict[str, np.ndarray]:
    model = transformers.SiglipModel.from_pretrained(name, revision=revision)
    processor = transformers.SiglipImageProcessorPil.from_pretrained(name, revision=revision)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, revision=revision)
    pixels = processor(pictures, return_tensors="pt").pixel_values
    # SigLIP 2 was trained on lower case, which its tokenizer leaves to the caller.
    lower = [text.lower() for text in texts]
    tokens = tokenizer(lower, padding="max_length", max_length=64, truncation=True, return_tensors="pt")
    outputs = {
        "image": [model.vision_model(pixel_values=each) for each in pixels.split(8)],
        "text": [model.text_model(input_ids=each) for each in tokens.input_ids.split(16)],
    }
    return {
        tower: unit_length(torch.cat([each.pooler_output for each in parts]).numpy())
        for tower, parts in outputs.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pictures", type=Path, nargs="+")
    parser.add_argument("--texts", type=Path)
    given = parser.parse_args()
    paths = [path for folder in given.pictures for path in evenly_spaced(list(find_media(folder)), 100)]
    pictures = [read_media(path).frames[0] for path in paths]
    items = read_dataset(given.texts, find_media=False).items if given.texts else []
    texts = TEXTS + [item.captions[0] for item in evenly_spaced(items, 200)]
    print(f"{len(pictures)} pictures and {len(texts)} texts")

    is_missed = False
    for config in (each.config for each in CHECKPOINTS.values()):
        theirs = transformers_vectors(config.name, config.revision, pictures, texts)
        clips = [Frames(fit_frames([each], config.preprocessing), "image") for each in pictures]
        for precision, target in LOWEST_COSINE.items():
            engine = Engine("cpu", "onnx", precision)
            ours = {
                "image": np.stack([each.vector for each in image_encoder(config, engine).embed(clips)]),
                "text": text_encoder(config, engine).directions(texts),
            }
            for tower, vectors in ours.items():
                cosines = (vectors * theirs[tower]).sum(axis=1)
                missed = f"  MISSED by {(cosines < target).sum()}" if cosines.min() < target else ""
                print(
                    f"{config.name} {tower} {precision}:",
                    f"mean {cosines.mean():.4f}, lowest {cosines.min():.4f}{missed}",
                )
                is_missed |= bool(missed)
    sys.exit("a target was missed" if is_missed else 0)


if __name__ == "__main__":
    main()
