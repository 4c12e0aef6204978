"""Write the list of concepts that ships with Limner, and its embeddings.

    pip install inflect wordfreq
    python scripts/build_concepts.py /usr/share/wordnet coco/

The first argument is WordNet 3.0's dictionary folder, as Debian's wordnet-base installs it. The second is a
dataset, whose training pictures show what a typical photo is like. It takes about a quarter of an
hour on two cores. The embeddings go through the feature cache, so a rerun is quicker.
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
from zlib import crc32

import inflect
import numpy as np
import torch
from safetensors.numpy import save
from transformers import AutoModelForCausalLM, AutoTokenizer
from wordfreq import zipf_frequency

from limner.concepts.index import best_places, embed_concepts, embeddings_file
from limner.concepts.names import LIST, Concept
from limner.datasets import read_dataset
from limner.encoder.checkpoints import SIGLIP_2
from limner.encoder.images import unit_length
from limner.encoder.texts import TextEncoder
from limner.environment import Engine
from limner.loading.models import image_encoder, text_encoder

SETTINGS = tomllib.loads(Path(__file__).with_suffix(".toml").with_stem("concepts").read_text())
SIZE = 10_700
LANGUAGE_MODEL = "openai-community/gpt2"
CREDIT = """The frequencies in concepts.tsv are derived from the data of wordfreq, by Robyn Speer,
and are under its licence, CC BY-SA 4.0. Those of compounds were estimated with OpenAI's GPT-2.
Most of the names come from WordNet 3.0, which has this notice:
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

    def lineage(self, key: str) -> list[str]:
        """Return a meaning and those above it, the nearest first."""
        return sorted(self.ancestors(key), key=lambda each: (-len(self.ancestors(each)), each))

    def _ancestors(self, key: str) -> frozenset[str]:
        return frozenset({key}).union(*map(self.ancestors, self.meanings[key].parents))

    @staticmethod
    def _lines(path: Path) -> list[str]:
        return [line for line in path.read_text().splitlines() if not line.startswith(" ")]


def listed(text: str) -> list[str]:
    return [" ".join(each.split()) for each in text.split(",")]


class Usage:
    """Asks GPT-2 what no dictionary here says: how common a compound is, and which nouns are counted."""

    def __init__(self) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(LANGUAGE_MODEL)
        self.model = AutoModelForCausalLM.from_pretrained(LANGUAGE_MODEL).eval()

    def frequencies(self, names: list[str]) -> dict[str, float]:
        """Return Zipf frequencies. A compound's is read off a line that is fitted on the single words."""
        known = {name: zipf_frequency(name, "en") for name in names if name.isalpha()}
        sample = [name for name in known if known[name] > 1.5 and crc32(name.encode()) % 8 == 0]
        compounds = [name for name in names if name not in known]
        scores = self.log_probabilities("This is a photo of the", sample + compounds)
        line = np.polyfit(scores[: len(sample)], [known[name] for name in sample], 1)
        return known | dict(zip(compounds, np.polyval(line, scores[len(sample) :]), strict=True))

    def uncounted(self, nouns: list[str]) -> set[str]:
        """Return the nouns that take no article, as "rice" does. Their plural must be rare as well."""
        rare = [each for each in nouns if plural_gap(each) > 0.7]
        counted = np.maximum(*(self.log_probabilities(f"I bought {each}", rare) for each in ("a", "an")))
        leads = self.log_probabilities("I bought some", rare) - counted
        return {noun for noun, lead in zip(rare, leads, strict=True) if lead > max(0, 2.2 - plural_gap(noun))}

    @torch.inference_mode()
    def log_probabilities(self, opening: str, names: list[str]) -> np.ndarray:
        """Return the log probability that each name, and then a full stop, follows the opening."""
        *context, last = self.tokenizer(opening).input_ids
        rows = [[last, *each] for each in self.tokenizer([f" {name}." for name in names]).input_ids]
        scores = np.zeros(len(names))
        for length in {len(row) for row in rows}:
            for batch in batched([place for place, row in enumerate(rows) if len(row) == length]):
                past = self.model(torch.tensor([context])).past_key_values
                past.batch_repeat_interleave(len(batch))
                tokens = torch.tensor([rows[place] for place in batch])
                logits = self.model(tokens[:, :-1], past_key_values=past).logits
                scores[batch] = logits.log_softmax(-1).gather(-1, tokens[:, 1:, None]).sum((1, 2)).numpy()
        return scores


def batched(places: list[int]) -> list[list[int]]:
    return [places[start : start + 128] for start in range(0, len(places), 128)]


def plural_gap(noun: str) -> float:
    return zipf_frequency(noun, "en") - zipf_frequency(ENGLISH.plural_noun(noun), "en")


def head(name: str) -> str:
    """Return the word that the others describe: "juice" in "orange juice", and "bird" in "bird of prey"."""
    return re.split(" (?:of|and|in|with) ", name)[0].split()[-1].lower()


def is_plural(name: str) -> bool:
    noun = head(name)
    if noun in listed(SETTINGS["grammar"]["plural"]):
        return True
    singular = noun.endswith("s") and not noun.endswith(("ss", "us", "is", "as", "os")) and noun[:-1]
    return bool(singular) and noun not in listed(SETTINGS["grammar"]["singular"])


def is_allowed(name: str, wordnet: WordNet) -> bool:
    left_out = SETTINGS["left_out"]
    parts = {name.lower(), *name.lower().split(), *re.split("[ '-]", name.lower())}
    return (
        re.fullmatch(r"[A-Za-z][A-Za-z' -]{2,}", name) is not None
        and not name.split()[0].isupper()
        and name.lower() not in wordnet.offensive
        and name not in wordnet.peoples
        and name not in listed(left_out["names"])
        and parts.isdisjoint(left_out["words"].split())
    )


def possible_names(wordnet: WordNet) -> dict[str, tuple[list[str], str]]:
    """Return the names and the kind of each meaning that a picture can show."""
    roots = {kind: {wordnet.find(each) for each in names} for kind, names in SETTINGS["roots"].items()}
    left_out = {wordnet.find(each) for each in SETTINGS["left_out"]["roots"]}
    bred = wordnet.find("domestic_animal.1")

    def is_usual(name: str, key: str, is_wild: bool) -> bool:
        rarest = min(zipf_frequency(word, "en") for word in re.split("[ -]", name))
        is_latin = is_wild and name[0].isupper() and rarest < 2.5
        return not is_latin and rarest > 1 and wordnet.share(name.lower(), key) > 0.15

    found = {}
    for key, meaning in wordnet.meanings.items():
        above = wordnet.ancestors(key)
        kind = next((kind for kind in roots if above & roots[kind]), None)
        if not kind or above & left_out or meaning.is_proper_name or UNSEEN.search(meaning.definition):
            continue
        is_wild = kind in ("animal", "plant") and bred not in above
        if names := [
            name for name in meaning.names if is_usual(name, key, is_wild) and is_allowed(name, wordnet)
        ]:
            found[key] = names[:3], kind
    return found


def commonest_meanings(wordnet: WordNet, usage: Usage) -> dict[str, Concept]:
    """Return the meanings that make the list, by their keys in WordNet, each under its usual name."""
    possible = possible_names(wordnet)
    frequencies = usage.frequencies(sorted({name for names, _ in possible.values() for name in names}))
    usual = {}
    for key, (names, kind) in possible.items():
        zipf = {name: frequencies[name] + np.log10(wordnet.share(name.lower(), key)) for name in names}
        # WordNet's first name stands, unless another is clearly commoner. That one must have no other
        # meaning, for "bird" is commoner than "shuttlecock" too.
        others = [name for name in names[1:] if " " in name or wordnet.senses[name.lower()] == [key]]
        rivals = [name for name in others if zipf[name] > zipf[names[0]] + 0.2]
        name = max(rivals, key=zipf.get, default=names[0])
        usual[key] = Concept(name, kind, round(zipf[name], 1), "", "", "", "")

    # Of the meanings that share a spelling, the commonest keeps it.
    rarest_first = sorted(usual, key=lambda key: usual[key].frequency)
    by_spelling = {re.sub("[ -]", "", usual[key].name.lower()): key for key in rarest_first}

    # Species are rarely written about, and yet they are what people photograph. A rare compound does harm,
    # because the text tower takes it word by word: "weather ship" then matches any ship in bad weather.
    def worth(key: str) -> float:
        return usual[key].frequency + 0.7 * (usual[key].kind == "animal") - 0.4 * (" " in usual[key].name)

    return {key: usual[key] for key in sorted(by_spelling.values(), key=worth)[-SIZE:]}


def with_relatives(meanings: dict[str, Concept], wordnet: WordNet) -> dict[str, Concept]:
    never = listed(SETTINGS["parents"]["never"])
    parents = {
        key: each for key, each in meanings.items() if each.frequency >= 2.5 and each.name not in never
    }
    related = {}
    for key, concept in meanings.items():
        above = (parents[each] for each in wordnet.lineage(key)[1:] if each in parents)
        parent = next((each.name for each in above if each.kind == concept.kind), "")
        is_other_sense = (
            concept.kind in ("animal", "plant") and wordnet.senses[concept.name.lower()][0] != key
        )
        related[key] = concept._replace(parent=parent, hint=(parent or concept.kind) * is_other_sense)
    return related


def with_grammar(concepts: list[Concept], usage: Usage) -> list[Concept]:
    nouns = {head(each.name) for each in concepts if each.kind in ("food", "thing", "plant", "place")}
    uncounted = usage.uncounted(sorted(nouns)) | {*listed(SETTINGS["grammar"]["uncounted"])}
    counted = listed(SETTINGS["grammar"]["singular"])

    def inflected(concept: Concept) -> Concept:
        name, kind = concept.name, concept.kind
        if is_plural(name):
            return concept._replace(plural=name)
        if head(name) not in counted and (
            kind == "activity" or (kind != "animal" and head(name) in uncounted)
        ):
            return concept
        # inflect would take a capital for a proper name, whose plural is always regular.
        plural = name[0] + ENGLISH.plural_noun(name.lower())[1:]
        return concept._replace(article=ENGLISH.a(name).split()[0], plural=plural)

    return list(map(inflected, concepts))


def misread(concepts: list[Concept], encoder: TextEncoder) -> set[str]:
    """Return the rare living things whose names the text tower takes for something else.

    "Bleeding tooth" is a snail, but none of the names that lie nearest to it is an animal's.
    """
    vectors = encoder.cached_directions([each.prompt for each in concepts])
    vectors = unit_length(vectors - vectors.mean(axis=0))
    kinds = np.array([each.kind for each in concepts])
    doubted = [
        at for at, each in enumerate(concepts) if each.kind in ("animal", "plant") and each.frequency < 3.5
    ]
    neighbours = kinds[best_places(vectors[doubted] @ vectors.T, 11)[:, 1:]]
    agreeing = ((neighbours == kinds[doubted, None]) | (neighbours == "food")).sum(axis=1)
    return {concepts[at].name for at, count in zip(doubted, agreeing, strict=True) if count < 4}


def choose_concepts(wordnet: WordNet, usage: Usage, encoder: TextEncoder) -> list[Concept]:
    meanings = commonest_meanings(wordnet, usage)
    wrong = misread(with_grammar(list(with_relatives(meanings, wordnet).values()), usage), encoder)
    meanings = {key: each for key, each in meanings.items() if each.name not in wrong}
    concepts = {each.name: each for each in with_relatives(meanings, wordnet).values()}
    added = {name: kind for kind, text in SETTINGS["added"].items() for name in listed(text)}
    for name, frequency in usage.frequencies([*concepts, *added]).items():
        if name in added:
            parent = concepts[name].parent if name in concepts and concepts[name].kind == added[name] else ""
            concepts[name] = Concept(name, added[name], round(frequency, 1), "", "", parent, "")
    return with_grammar(sorted(concepts.values()), usage)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("wordnet", type=Path)
    parser.add_argument("photos", type=Path)
    given = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    config, engine = SIGLIP_2.config, Engine("cpu").resolved()
    encoder = text_encoder(config, engine)

    concepts = choose_concepts(WordNet(given.wordnet), Usage(), encoder)
    LIST.write_text("".join("\t".join(map(str, each)) + "\n" for each in concepts))
    notice = [line[4:].strip() for line in (given.wordnet / "data.noun").open() if line.startswith("  ")]
    LIST.with_name("NOTICE").write_text("\n".join([CREDIT, *notice, ""]))
    print(len(concepts), "concepts:", dict(Counter(each.kind for each in concepts)))

    paths = [item.path for item in read_dataset(given.photos).with_media("train")]
    photos = np.stack([each.vector for each in image_encoder(config, engine).embed_cached(paths, 1)])
    embeddings_file(config).write_bytes(save(embed_concepts(encoder, photos)))


if __name__ == "__main__":
    main()
