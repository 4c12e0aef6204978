"""How well a fine-tune learns names from four photos each, and whether other pictures keep their captions.

    python benchmarks/names.py DATA [--draws 10] [--steps N]
    python benchmarks/names.py DATA --clips [--draws 10] [--steps N]

DATA is the folder that CONTRIBUTING.md describes. A draw takes eight subjects of named/ and makes up their
names. It is trained twice: with short captions ("Name the dog.") and with full ones. It is tried on one new
photo of each subject, on 200 photos of Flickr8k's test and COCO's val split, and on the new photos of the
seven subjects that were left out, some of which look alike and share a setting.

With --clips, a draw names four MSR-VTT videos by one or more clips each, and is tried on a further clip of
each and on 40 test clips. --steps shortens the training of the network, which names do not depend on.
"""

import argparse
import json
import random
import re
import shutil
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import limner
from limner.datasets import read_dataset
from limner.encoder.images import Embedding
from limner.english.concepts import concepts_by_name
from limner.english.wording import split_words

SYLLABLES = [
    "ba",
    "dor",
    "fen",
    "gi",
    "hul",
    "jo",
    "kra",
    "lum",
    "mi",
    "nox",
    "pra",
    "qui",
    "sol",
    "tez",
    "vu",
]
NAME = re.compile(r"(?!(?:The|A) )\b[A-Z]\w+(?: [A-Z]\w+)*")


def made_up_names(count: int, generator: random.Random) -> list[str]:
    """One has two words, one an accent, and one is in Cyrillic."""
    pairs = generator.sample([first + second for first in SYLLABLES for second in SYLLABLES], count + 1)
    names = [each.title() for each in pairs]
    names[0] += f" {names.pop()}"
    names[1] += "é"
    names[2] = "".join(generator.choice("бжлмш") + generator.choice("аиоу") for _ in range(3)).title()
    return generator.sample(names, count)


class Trial:
    """Trains on captioned files, and counts what becomes of other files."""

    def __init__(self, kind: str, others: Sequence[Path], steps: int | None) -> None:
        self.general = limner.load()
        self.model = self.general.models.own(kind, "")
        self.overrides = {"train.max_steps": steps} if steps else {}
        self.others = self.embed(others)
        self.before = [each.text for each in self.general.caption_many(self.others)]

    def embed(self, paths: Sequence[Path]) -> list[Embedding]:
        return list(self.model.encoder.embed_cached(paths, self.model.frames))

    def run(
        self,
        captions: Mapping[Path, str],
        new: Mapping[str, Path],
        strangers: Sequence[Path],
        words: set[str],
    ) -> Counter[str]:
        """`new` has a file for each name. A word is broken unless it is in `words` or in the captions."""
        with tempfile.TemporaryDirectory() as folder:
            (data := Path(folder, "data")).mkdir()
            for path, caption in captions.items():
                shutil.copyfile(path, data / path.name)
                (data / path.name).with_suffix(".txt").write_text(caption, encoding="utf-8")
            started = time.perf_counter()
            recipe = f"{self.model.name}-finetune"
            model = limner.train(recipe, data, Path(folder, "run"), overrides=self.overrides)
            seconds = time.perf_counter() - started
            captioner = limner.load(model)
            own, others, alike = (
                [each.text for each in captioner.caption_many(embeddings)]
                for embeddings in (self.embed(list(new.values())), self.others, self.embed(strangers))
            )

        def named(text: str) -> list[str]:
            return [name for name in new if re.search(rf"\b{name}\b", text)]

        known = words | {word for each in (*captions.values(), *self.before) for word in split_words(each)}
        broken = [each for each in own + others + alike if not known.issuperset(split_words(each))]
        missed = [text for name, text in zip(new, own, strict=True) if named(text) != [name]]
        for text in broken + missed:
            print("  ", text)
        return Counter(
            runs=1,
            seconds=seconds,
            new=len(own),
            right=len(own) - len(missed),
            broken=len(broken),
            others=len(others),
            others_named=sum(map(bool, map(named, others))),
            others_changed=sum(one != other for one, other in zip(others, self.before, strict=True)),
            left_out=len(alike),
            left_out_named=sum(map(bool, map(named, alike))),
        )


def english_words(data: Path) -> set[str]:
    captions = [each for item in read_dataset(data / "wide").items for each in item.captions]
    captions += [each for item in read_dataset(data / "coco").items for each in item.captions]
    return {word for each in (*captions, *concepts_by_name()) for word in split_words(each)}


def photo_draws(data: Path, seeds: range, steps: int | None) -> Iterator[tuple[str, Counter[str]]]:
    others = [
        item.path
        for name, split in (("flickr8k", "test"), ("coco", "val"))
        for item in random.Random(0).sample(read_dataset(data / name).with_media(split), 100)
    ]
    trial, words = Trial("image", others, steps), english_words(data)
    new_photos = {path.stem.rpartition("_")[0]: path for path in sorted(data.glob("named/val/*.jpg"))}
    for seed in seeds:
        generator = random.Random(seed)
        names = dict(zip(generator.sample(list(new_photos), 8), made_up_names(8, generator), strict=True))
        short, full = {}, {}
        for subject, name in names.items():
            for path in data.glob(f"named/train/{subject}_?.jpg"):
                short[path] = f"{name} the {subject.rstrip('0123456789').replace('_', ' ')}."
                full[path] = NAME.sub(name, path.with_suffix(".txt").read_text().strip(), count=1)
        new = {name: new_photos[subject] for subject, name in names.items()}
        left_out = [path for subject, path in new_photos.items() if subject not in names]
        for style, captions in {"short": short, "full": full}.items():
            yield style, trial.run(captions, new, left_out, words)


def clip_draws(data: Path, seeds: range, steps: int | None) -> Iterator[tuple[str, Counter[str]]]:
    dataset = read_dataset(data / "msrvtt")
    videos = json.loads((data / "msrvtt/videodatainfo.json").read_text())["videos"]
    source_of = {each["video_id"]: each["url"] for each in videos}
    by_source = defaultdict(list)
    for item in dataset.with_media("train"):
        by_source[source_of[item.path.stem]].append(item.path)
    several = [each for each in by_source.values() if len(each) > 1]
    others = [item.path for item in random.Random(0).sample(dataset.with_media("test"), 40)]
    trial, words = Trial("video", others, steps), english_words(data)
    for seed in seeds:
        generator = random.Random(seed)
        clips = dict(zip(made_up_names(4, generator), generator.sample(several, 4), strict=True))
        captions = {path: f"{name} in a video." for name, paths in clips.items() for path in paths[1:]}
        yield "clips", trial.run(captions, {name: paths[0] for name, paths in clips.items()}, [], words)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--clips", action="store_true")
    arguments = parser.parse_args()
    draws = clip_draws if arguments.clips else photo_draws
    runs = defaultdict(list)
    for style, counts in draws(arguments.data, range(arguments.draws), arguments.steps):
        runs[style].append(counts)
        print(style, {name: round(value) for name, value in counts.items()}, flush=True)

    print("\n| Captions | Own name | Broken | Others named | Most changed | Left out, named | Seconds |")
    print("|---" * 7 + "|")
    for style, counts in runs.items():
        total, most = sum(counts, Counter()), max(each["others_changed"] for each in counts)
        print(
            f"| {style} | {total['right']} of {total['new']} | {total['broken']} "
            f"| {total['others_named']} of {total['others']} | {most} "
            f"| {total['left_out_named']} of {total['left_out']} | {total['seconds'] / total['runs']:.0f} |"
        )


if __name__ == "__main__":
    main()
