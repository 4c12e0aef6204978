"""Join two clips, and measure how much of a word for one of them falls on that one's frames.

    python benchmarks/explaining_clips.py DATA [--split val]

DATA has seen/, with captions of what is seen in each clip. The text is the two captions in a random order.
The word is the last one of a caption's subject, and a pair counts only if the other caption lacks it.
"""

import argparse
import io
import json
import random
from pathlib import Path

import av
import numpy as np
from PIL import Image

import limner
from limner.english.words import NEUTRAL
from limner.media.reader import read_media

FRAMES, PAIRS = 10, 20


def joined(first: Path, second: Path, share: float) -> bytes:
    """The first clip fills `share` of the whole."""
    counts = round(share * FRAMES), FRAMES - round(share * FRAMES)
    pictures: list[Image.Image] = []
    for path, count in zip((first, second), counts, strict=True):
        pictures += read_media(path, count).frames
    with av.open(content := io.BytesIO(), "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=2)
        stream.width, stream.height = 320, 240
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_image(picture.resize((320, 240)))))
        container.mux(stream.encode())
    return content.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--model", default="uat")
    arguments = parser.parse_args()
    folder, chance = arguments.data / "seen", random.Random(0)
    rows = map(json.loads, (folder / "metadata.jsonl").read_text(encoding="utf-8").splitlines())
    rows = [row for row in rows if row["split"] == arguments.split]
    # Both clips may show people, whatever their captions say, so a word for a person tells neither apart.
    people = {*NEUTRAL, *NEUTRAL.values()}

    captioner, shares = limner.load(arguments.model), []
    while len(shares) < PAIRS:
        pair, side = chance.sample(rows, 2), chance.randrange(2)
        subject = pair[side]["phrases"][0].split()
        if subject[-1] in people or subject[-1] in pair[1 - side]["caption"]:
            continue
        told_first = chance.randrange(2)
        texts = [pair[told_first]["caption"], pair[1 - told_first]["caption"]]
        place = len(subject) - 1 + (0 if side == told_first else len(texts[0].split()) + 1)
        # The word's clip fills the smaller part, so even shares would fail.
        clip = joined(*(folder / each["file_name"] for each in pair), share=0.6 if side else 0.4)
        word = captioner.explain(clip, text=" and ".join(texts)).words[place]
        middles = (np.arange(len(word.frames)) + 0.5) / len(word.frames)
        shares.append(word.frames[middles > 0.6 if side else middles < 0.4].sum())
        print(f"{word.word:<16}{shares[-1]:.0%}", flush=True)
    print(f"mean {np.mean(shares):.0%}; over half for {sum(each > 0.5 for each in shares)} of {len(shares)}")


if __name__ == "__main__":
    main()
