"""Train the adapter of SigLIP 2's fast tower toward the full tower's features, and write it into the package.

    python scripts/distil_fast.py DATA...

Each DATA is a dataset, of which only the training pictures and clips are read, and no captions. The committed
file came from COCO, MSR-VTT and Flickr8k, in under an hour on two cores. Run build_graphs.py afterwards, and
raise _FAST_VERSION in src/limner/store/feature_cache.py.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional

from limner.concepts.index import TEMPERATURE
from limner.datasets import read_dataset
from limner.encoder.checkpoints import SIGLIP_2
from limner.encoder.images import FEATURE_NAMES
from limner.environment import Engine
from limner.loading.models import concept_index, image_encoder
from limner.media.images import fit_frames
from limner.media.reader import read_media
from limner.networks.fast import DISTILLED, FastSiglipBackbone
from limner.networks.pretrained import load_backbone
from limner.training.samples import evenly_spaced

FILES_A_DATASET, FRAMES_A_CLIP = 1500, 3
BATCH, RATE, WARM_UP = 8, 4e-4, 30
CONCEPT_WEIGHT, GRID_WEIGHT = 0.1, 0.3
ENGINE = Engine("cpu").resolved()
Batch = dict[str, Tensor]


def read_examples(paths: list[Path]) -> Batch:
    """Return every frame's pixels, and what the full tower makes of them."""
    config = SIGLIP_2.config
    features = [each.features for each in image_encoder(config, ENGINE).embed_cached(paths, FRAMES_A_CLIP)]
    media = (read_media(path, FRAMES_A_CLIP, config.preprocessing.side_needed) for path in paths)
    arrays = {name: [each[name] for each in features] for name in FEATURE_NAMES}
    arrays["pixels"] = [fit_frames(each.frames, config.preprocessing) for each in media]
    return {name: torch.from_numpy(np.concatenate(parts)) for name, parts in arrays.items()}


class Distance:
    """Says how far the fast tower's features are from the full one's, in three ways."""

    def __init__(self, examples: Batch) -> None:
        index = concept_index(SIGLIP_2.config, ENGINE)
        self.concepts = torch.from_numpy(np.stack([index.embedding(each) for each in index.concepts]))
        self.spread = {name: examples[name].float().var(dim=0).mean() for name in ("pooled", "grid")}

    def __call__(self, fast: Batch, full: Batch) -> Batch:
        # Errors are shares of how much pictures differ. The concepts stress the directions that words read.
        errors = {
            name: functional.mse_loss(fast[name], full[name].float()) / spread
            for name, spread in self.spread.items()
        }
        ours, theirs = (
            (functional.normalize(each["pooled"].float()) @ self.concepts.T / TEMPERATURE).log_softmax(dim=1)
            for each in (fast, full)
        )
        return errors | {"concepts": functional.kl_div(ours, theirs, reduction="batchmean", log_target=True)}


def rows(examples: Batch, places: Tensor) -> Batch:
    return {name: values[places] for name, values in examples.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--steps", type=int, default=1250)
    given = parser.parse_args()
    datasets = [read_dataset(each) for each in given.data]
    train, val = (
        read_examples(
            [item.path for each in datasets for item in evenly_spaced(each.with_media(split), most)]
        )
        for split, most in (("train", FILES_A_DATASET), ("val", 10))
    )

    torch.manual_seed(0)
    tower = load_backbone(SIGLIP_2.config).tower.requires_grad_(False)
    fast, distance = FastSiglipBackbone(tower, SIGLIP_2.config, DISTILLED, adapted=True), Distance(train)
    optimizer = torch.optim.AdamW(fast.adapter.parameters(), RATE, betas=(0.9, 0.98), weight_decay=0)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / WARM_UP, 1 - step / given.steps)
    )
    count = len(train["pixels"])
    order = torch.cat([torch.randperm(count) for _ in range(given.steps * BATCH // count + 1)]).split(BATCH)
    for step in range(given.steps + 1):
        if step % 100 == 0 or step == given.steps:
            with torch.no_grad():
                errors = distance(fast.eval()(val["pixels"]), val)
            print(step, *(f"{name} {value:.3f}" for name, value in errors.items()), flush=True)
            save_file(
                {name: each.half() for name, each in fast.adapter.state_dict().items()}, SIGLIP_2.adapter
            )
        if step < given.steps:
            batch = rows(train, order[step])
            errors = distance(fast.train()(batch["pixels"]), batch)
            (errors["pooled"] + GRID_WEIGHT * errors["grid"] + CONCEPT_WEIGHT * errors["concepts"]).backward()
            torch.nn.utils.clip_grad_norm_(fast.adapter.parameters(), 1)
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()


if __name__ == "__main__":
    main()
