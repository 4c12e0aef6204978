"""Write the list of concepts that ships with Limner, and its embeddings.

    pip install inflect wordfreq
    python scripts/build_concepts.py /usr/share/wordnet

The argument is WordNet 3.0's dictionary folder, as Debian's wordnet-base installs it. The list takes seconds,
and the embeddings about ten minutes a checkpoint. They go through the feature cache, so a rerun resumes.
"""

import argparse
import logging
import re
import tomllib
from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

import inflect
import numpy as np
from safetensors.numpy import save
from wordfreq import zipf_frequency

from limner.concepts.keywords import CONCEPTS, embeddings_file
from limner.encoder.checkpoints import CHECKPOINTS, SIGLIP
from limner.environment import Engine
from limner.loading.models import text_encoder
from limner.progress import track
from limner.store.feature_cache import read_features

SETTINGS = tomllib.loads(Path(__file__).with_suffix(".toml").with_stem("concepts").read_text())
SIZE = 11_500
CREDIT = """The frequencies in concepts.tsv are derived from the data of wordfreq, by Robyn Speer,
and are under its licence, CC BY-SA 4.0. Most of the names come from WordNet 3.0, which has this notice:
"""
ENGLISH = inflect.engine()
# WordNet marks some meanings' usage, and describes others in their definition.
OFFENSIVE = re.compile(r"\b(ethnic slur|offensive (term|name|word)|derogatory|disparag|obscene|vulgar)", re.I)
UNSEEN = re.compile(
    r"\b(extinct|fossil|sex|prostitut|porno|erotic|genital|naked|archaic|slang|informal term)", re.I
)


@dataclass(frozen=True)
class Meaning:
    """One of WordNet's noun synsets."""

    names: list[str]
    parents: list[str]
    is_proper_name: bool
    definition: str


class WordNet:
    def __init__(self, folder: Path) -> None:
        self.meanings: dict[str, Meaning] = {}
        usages: dict[str, list[str]] = {}
        for line in self._lines(folder / "data.noun"):
            fields, definition = line.split(" | ")[0].split(), line.split(" | ")[1]
            names = [each.replace("_", " ") for each in fields[4 : 4 + 2 * int(fields[3], 16) : 2]]
            pointers = list(pairwise(fields))
            parents = [target for symbol, target in pointers if symbol == "@"]
            self.meanings[fields[0]] = Meaning(names, parents, "@i" in fields, definition.split(";")[0])
            usages[fields[0]] = [target for symbol, target in pointers if symbol == ";u"]
        # Each word's meanings, the commonest first.
        self.senses = {
            fields[0].replace("_", " "): fields[-int(fields[2]) :]
            for fields in map(str.split, self._lines(folder / "index.noun"))
        }
        self.offensive = {
            name.lower()
            for key, meaning in self.meanings.items()
            if OFFENSIVE.search(
                " ".join([meaning.definition, *(self.meanings[each].names[0] for each in usages[key])])
            )
            for name in meaning.names
        }
        # "Arab" is a breed of horse too, but the text tower reads it as the people.
        person = self.find("person.1")
        self.ancestors = cache(self._ancestors)
        self.peoples = {
            name
            for key, meaning in self.meanings.items()
            if person in self.ancestors(key)
            for name in meaning.names
            if name[0].isupper()
        }
        # How often each word was seen in WordNet's corpus: as a noun in each sense, or (0) as anything else.
        self.counts: Counter[tuple[str, int]] = Counter()
        for key, sense, count in map(str.split, self._lines(folder / "cntlist.rev")):
            word, _, code = key.partition("%")
            self.counts[word.replace("_", " "), int(sense) if code[0] == "1" else 0] += int(count)

    def find(self, word_and_sense: str) -> str:
        word, _, sense = word_and_sense.partition(".")
        return self.senses[word.replace("_", " ")][int(sense) - 1]

    def share(self, name: str, key: str) -> float:
        """Estimate how much of a word's use has this meaning. Unseen senses rank by their order."""
        senses = self.senses[name]
        counts = [self.counts[name, place] + 1 / place for place in range(1, len(senses) + 1)]
        return counts[senses.index(key)] / (sum(counts) + self.counts[name, 0])

    def _ancestors(self, key: str) -> frozenset[str]:
        return frozenset({key}).union(*map(self.ancestors, self.meanings[key].parents))

    @staticmethod
    def _lines(path: Path) -> list[str]:
        return [line for line in path.read_text().splitlines() if not line.startswith(" ")]


def listed(text: str) -> list[str]:
    return [" ".join(each.split()) for each in text.split(",")]


def frequency(name: str) -> float:
    """Return a name's Zipf frequency. A compound's is unknown, so it is put well below its rarest word's."""
    words = re.split("[ -]", name.lower())
    return min(zipf_frequency(word, "en") for word in words) * (
        1 if len(words) == 1 else 0.72 ** (len(words) - 1)
    )


def is_allowed(name: str, wordnet: WordNet) -> bool:
    left_out = SETTINGS["left_out"]
    parts = {name.lower(), *name.lower().split(), *re.split("[ '-]", name.lower())}
    return (
        re.fullmatch(r"[A-Za-z][A-Za-z' -]{2,}", name) is not None
        and not name.isupper()
        and name.lower() not in wordnet.offensive
        and name not in wordnet.peoples
        and name not in listed(left_out["names"])
        and parts.isdisjoint(left_out["words"].split())
    )


def choose_concepts(wordnet: WordNet) -> dict[str, tuple[str, float]]:
    """Return the kind and the frequency of each name."""
    roots = {kind: {wordnet.find(each) for each in names} for kind, names in SETTINGS["roots"].items()}
    left_out = {wordnet.find(each) for each in SETTINGS["left_out"]["roots"]}
    found: dict[str, tuple[str, float]] = {}
    for key, meaning in wordnet.meanings.items():
        above = wordnet.ancestors(key)
        kind = next((kind for kind in roots if above & roots[kind]), None)
        if not kind or above & left_out or meaning.is_proper_name or UNSEEN.search(meaning.definition):
            continue
        # A meaning's usual name is its first one that is mostly used for it. Latin names are never usual.
        is_wild = kind in ("animal", "plant")
        for name in meaning.names:
            is_latin = is_wild and name[0].isupper() and zipf_frequency(name.split()[-1], "en") < 2.5
            share = wordnet.share(name.lower(), key)
            if not is_latin and share > 0.15 and is_allowed(name, wordnet):
                # WordNet lists thousands of plants that few people could name.
                zipf = frequency(name) + np.log10(share) - 0.5 * (kind == "plant" and " " in name)
                if zipf > found.get(name, ("", 0))[1]:
                    found[name] = kind, zipf
                break
    added = {
        name: (kind, frequency(name)) for kind, text in SETTINGS["added"].items() for name in listed(text)
    }
    by_spelling = {
        re.sub("[ -]", "", name.lower()): name for name in sorted(found, key=lambda each: found[each][1])
    }
    commonest = sorted(by_spelling.values(), key=lambda name: -found[name][1])[:SIZE]
    return dict(sorted(({name: found[name] for name in commonest} | added).items()))


def prompt(name: str, kind: str) -> str:
    """Return the text that stands for a concept in the text tower."""
    is_plural = name.endswith("s") and not name.endswith(("ss", "us", "is"))
    phrase = name if is_plural or kind in ("activity", "food") or name == "people" else ENGLISH.a(name)
    return phrase if kind == "form" else f"a photo of {phrase}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("wordnet", type=Path)
    parser.add_argument(
        "--checkpoint", choices=CHECKPOINTS, action="append", help=f"default: {SIGLIP.config.name}"
    )
    parser.add_argument("--list-only", action="store_true")
    given = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")

    concepts = choose_concepts(WordNet(given.wordnet))
    CONCEPTS.write_text("".join(f"{name}\t{kind}\t{zipf:.1f}\n" for name, (kind, zipf) in concepts.items()))
    notice = [line[4:].strip() for line in (given.wordnet / "data.noun").open() if line.startswith("  ")]
    CONCEPTS.with_name("NOTICE").write_text("\n".join([CREDIT, *notice, ""]))
    print(len(concepts), "concepts:", dict(Counter(kind for kind, _ in concepts.values())))
    for name in [] if given.list_only else given.checkpoint or [SIGLIP.config.name]:
        config = CHECKPOINTS[name].config
        prompts = [prompt(name, kind) for name, (kind, _) in concepts.items()]
        entries = track(
            text_encoder(config, Engine("cpu").resolved()).cache_texts(prompts), "Concepts", len(prompts)
        )
        vectors = np.stack([read_features(entry, ["text"])["text"] for entry in entries]).astype(np.float32)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        # All texts share a large common direction. Storing it apart leaves the 8 bits for their differences.
        mean = vectors.mean(axis=0)
        scales = np.abs(vectors - mean).max(axis=0) / 127
        codes = ((vectors - mean) / scales).round().astype(np.int8)
        embeddings_file(config).write_bytes(save({"codes": codes, "scales": scales, "mean": mean}))


if __name__ == "__main__":
    main()
