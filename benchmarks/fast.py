"""Compare --quality fast with the default: its speed on a folder, and what it keeps of three scores.

    python benchmarks/fast.py DATA

DATA holds coco/, flickr8k/ and subjects/. It exits with 1 if a target is missed.
"""

import sys
import time
from pathlib import Path
from statistics import median

import numpy as np
from captioning import missed, report

import limner
from limner.datasets import read_dataset
from limner.encoder.checkpoints import SIGLIP_2
from limner.environment import Engine
from limner.loading.models import image_encoder, text_encoder

QUALITIES = ("default", "fast")
PICTURES, ROUNDS = 64, 3


def speed(paths: list[Path]) -> None:
    captioners = {each: limner.load(device="cpu", quality=each) for each in QUALITIES}
    times: dict[str, list[float]] = {each: [] for each in QUALITIES}
    for count in [8, *[PICTURES] * ROUNDS]:  # The first round loads the models.
        for quality, captioner in captioners.items():
            started = time.perf_counter()
            list(captioner.caption_many(paths[:count]))
            times[quality].append((time.perf_counter() - started) / count)
    default, fast = (median(times[each][1:]) for each in QUALITIES)
    print(f"Seconds a picture: {default:.3f} by default, {fast:.3f} fast")
    report("times as fast", default / fast, least=2)


def compare(name: str, default: float, fast: float) -> None:
    print(f"{name}: {default:.1f} by default, {fast:.1f} fast")
    report("share kept", fast / default, least=0.95)


def score(data: Path, metric: str, key: str) -> None:
    results = (
        limner.evaluate(data, split="val", metrics=[metric], device="cpu", quality=each) for each in QUALITIES
    )
    compare(f"{metric} on {data.name}", *(each.scores[key] for each in results))


def search(data: Path) -> None:
    """Search for each photo by its first description, as a library does."""
    items = read_dataset(data).with_media("val")
    texts = text_encoder(SIGLIP_2.config, Engine("cpu").resolved())
    queries = texts.cached_directions([item.captions[0] for item in items])

    def vectors(quality: str) -> np.ndarray:
        encoder = image_encoder(SIGLIP_2.config, Engine("cpu", quality=quality).resolved())
        return np.stack([each.vector for each in encoder.embed_cached([item.path for item in items], 1)])

    def found_first(photos: np.ndarray) -> np.ndarray:
        return 100 * ((queries @ photos.T).argmax(axis=1) == np.arange(len(items)))

    default, fast = map(vectors, QUALITIES)
    compare("Found first", found_first(default).mean(), found_first(fast).mean())
    is_fast = np.arange(len(items)) % 2 == 1
    mixed = found_first(np.where(is_fast[:, None], fast, default))
    print(f"In a mixed library: {mixed[is_fast].mean():.1f} if fast, {mixed[~is_fast].mean():.1f} if not")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    speed([item.path for item in read_dataset(folder / "flickr8k").with_media("val")])
    score(folder / "coco", "cider", "cider")
    score(folder / "subjects", "naming", "names_subject")
    search(folder / "flickr8k")
    sys.exit("a target was missed" if missed else 0)
