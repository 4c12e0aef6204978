"""Time captioning on a GPU beside the bare tower, in one run, and print pictures a second.

python benchmarks/gpu.py PHOTOS
"""

import sys
import time
from pathlib import Path
from statistics import median

import torch

import limner
from limner.networks.pretrained import load_backbone
from limner.store.model_folder import open_model

PICTURES, BATCH_SIZE, REPEATS = 512, 128, 3


def main(folder: str) -> None:
    paths = sorted(Path(folder).rglob("*.jpg"))[:PICTURES]
    captioner = limner.load(device="cuda")
    tower = load_backbone(open_model("mfeam").config.backbone).tower.half().cuda()
    pixels = torch.randn(len(paths), 3, 224, 224, dtype=torch.float16, device="cuda")
    contenders = {
        "The bare tower in fp16": lambda: [tower(pixel_values=each) for each in pixels.split(BATCH_SIZE)],
        "Limner": lambda: list(captioner.caption_many(paths)),
        "Limner, --no-check": lambda: list(captioner.caption_many(paths, check=False)),
    }
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(REPEATS + 1):
        for name, work in contenders.items():
            started = time.perf_counter()
            with torch.inference_mode():
                work()
            torch.cuda.synchronize()
            seconds[name].append(time.perf_counter() - started)
    print(torch.cuda.get_device_name())
    for name, times in seconds.items():
        print(f"{name}: {len(paths) / median(times[1:]):.0f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
