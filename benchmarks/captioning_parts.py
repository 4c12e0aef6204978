"""The heavy parts of captioning.py, which it runs in processes of their own."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import av
import numpy as np
from PIL import Image

PICTURES = 24
TOWER_FLOPS = 35.4e9  # SigLIP base at 224 x 224: 12 layers on 196 patches, the embedding and the pooling head


def write_photos(source: Path, folder: Path, count: int) -> None:
    """4000 x 3000, with a camera's grain, and each different."""
    pixels = np.asarray(Image.open(source).resize((4000 + 8 * count, 3000)))
    grainy = (
        (pixels + np.random.default_rng(0).normal(0, 4, (*pixels.shape[:2], 1))).clip(0, 255).astype(np.uint8)
    )
    for number in range(count):
        Image.fromarray(grainy[:, 8 * number :][:, :4000]).save(folder / f"{number:03}.jpg", quality=90)


def write_videos(source: Path, folder: Path) -> None:
    """A 16-second pan at 30 frames a second with a keyframe every 2 s, then cut short and looped."""
    pixels = np.asarray(Image.open(source).resize((2880, 1080)))
    with av.open(folder / "pan.mp4", "w") as container:
        stream = container.add_stream("libx264", 30, {"preset": "ultrafast", "g": "60", "sc_threshold": "0"})
        stream.width, stream.height = 1920, 1080
        for number in range(480):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels[:, 2 * number :][:, :1920]))
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    for name, seconds in {"short.mp4": 15, "long.mp4": 600}.items():
        with av.open(folder / "pan.mp4") as pan, av.open(folder / name, "w") as container:
            stream = container.add_stream_from_template(pan.streams.video[0])
            packets = [packet for packet in pan.demux() if packet.size]
            for number in range(30 * seconds):
                original = packets[number % len(packets)]
                packet = av.Packet(bytes(original))
                packet.stream, packet.time_base, packet.is_keyframe = (
                    stream,
                    original.time_base,
                    original.is_keyframe,
                )
                packet.pts = packet.dts = round(number / 30 / original.time_base)
                container.mux(packet)


def contenders(paths: list[Path]) -> dict[str, tuple[Callable[[], object], float]]:
    """Each one's work, and how many pictures that stands for."""
    import torch
    import transformers

    import limner
    from limner.encoder.checkpoints import SIGLIP
    from limner.store.model_folder import HUB_MODELS

    tower = transformers.SiglipVisionModel.from_pretrained(
        SIGLIP.config.name, revision=SIGLIP.config.revision
    )
    pixels, matrix = torch.randn(PICTURES, 3, 224, 224), torch.randn(3072, 3072)
    processor = transformers.AutoProcessor.from_pretrained(HUB_MODELS["smolvlm"], do_image_splitting=False)
    smolvlm = transformers.AutoModelForImageTextToText.from_pretrained(HUB_MODELS["smolvlm"], dtype="float32")
    content = [{"type": "image"}, {"type": "text", "text": "Describe this image in less than ten words."}]
    prompt = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)

    def describe(path: Path) -> object:
        inputs = processor(text=prompt, images=[Image.open(path).convert("RGB")], return_tensors="pt")
        return smolvlm.generate(**inputs, max_new_tokens=40, do_sample=False)

    captioner = limner.load(device="cpu")

    return {
        "bare tower": (lambda: [tower(pixel_values=batch) for batch in pixels.split(8)], PICTURES),
        "default": (lambda: list(captioner.caption_many(paths, beam=5)), PICTURES),
        "SmolVLM": (lambda: [describe(path) for path in paths[:2]], 2),
        "the tower's FLOPs at the fp32 peak": (lambda: matrix @ matrix, 2 * len(matrix) ** 3 / TOWER_FLOPS),
    }


def rates(data: str, repeats: int) -> dict[str, float]:
    """Seconds a picture, once loaded. Limner's include decoding the file and the search, and use no cache."""
    import torch

    from limner.datasets import read_dataset

    everyone = contenders([item.path for item in read_dataset(data).with_media("val")][:PICTURES])
    seconds: dict[str, list[float]] = {name: [] for name in everyone}
    for _ in range(repeats + 1):
        for name, (work, pictures) in everyone.items():
            started = time.perf_counter()
            with torch.inference_mode():
                work()
            seconds[name].append((time.perf_counter() - started) / pictures)
    return {name: median(times[1:]) for name, times in seconds.items()}


if __name__ == "__main__":
    print(json.dumps(rates(sys.argv[1], int(sys.argv[2]))))
