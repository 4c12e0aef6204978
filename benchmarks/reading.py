"""Time --read on photos and --detail on any pictures, each beside its peer in one run.

    python benchmarks/reading.py --photos FOLDER --pictures FOLDER

Either may be left out. Whole processes are timed, in turns. It exits with 1 if a target is missed.
"""

import argparse
import sys
from pathlib import Path

from captioning import caption, in_turns, missed, report
from processes import run

BARE = """
import sys, torch, transformers
from PIL import Image
name, *paths = sys.argv[1:]
processor = transformers.Idefics3Processor.from_pretrained(name)
processor.image_processor.do_image_splitting = False  # With its 17 tiles it would be far slower still.
model = transformers.AutoModelForImageTextToText.from_pretrained(name, dtype=torch.float32)
content = [{"type": "image"}, {"type": "text", "text": "Describe this image in two or three sentences."}]
text = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
for path in paths:
    inputs = processor(text=text, images=[Image.open(path).convert("RGB")], return_tensors="pt")
    print(processor.decode(model.generate(**inputs, max_new_tokens=96, use_cache=True)[0, -96:]))
"""


def spread(folder: Path, count: int) -> list[Path]:
    """Take `count` of a folder's pictures, evenly through their names."""
    paths = sorted(each for each in folder.rglob("*") if each.suffix in (".jpg", ".png"))
    return paths[:: max(1, len(paths) // count)][:count]


def read(photos: list[Path], repeats: int) -> None:
    ours, plain = in_turns(lambda: caption(*photos, "--read"), lambda: caption(*photos), repeats)
    print(f"{len(photos)} photos: {ours.seconds:.1f} s with --read, {plain.seconds:.1f} s without")
    report("ratio", ours.seconds / plain.seconds, most=1.15)


def detail(pictures: list[Path], repeats: int) -> None:
    from limner.writers.detail import DETAIL_MODEL

    caption(pictures[0], "--detail")  # It downloads the model, and brings its file into memory for both.
    ours = bare = 0.0
    for _ in range(repeats):
        ours += caption(*pictures, "--detail").seconds / repeats
        bare += run("-c", BARE, DETAIL_MODEL, *pictures).seconds / repeats
    print(f"{len(pictures)} pictures: {ours:.1f} s with --detail, {bare:.1f} s for the bare model in fp32")
    report("times as fast", bare / ours, least=1.5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--photos", type=Path, help="for --read")
    parser.add_argument("--photo-count", type=int, default=500)
    parser.add_argument("--pictures", type=Path, help="for --detail")
    parser.add_argument("--picture-count", type=int, default=8)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    if given.photos:
        read(spread(given.photos, given.photo_count), given.repeats)
    if given.pictures:
        detail(spread(given.pictures, given.picture_count), given.repeats)
    sys.exit(int(bool(missed)))
