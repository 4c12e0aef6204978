"""The shipped list of concepts: things, places and activities, each with its grammar and its parent.

Most are WordNet's commonest concrete nouns. The text tower takes a word in its everyday sense, so a plant
called "heather" would fit any face. Spell such a name out, as "heather plant", or leave it out. People are
named only by words such as "person", "child" and "chef", and never by gender, body, origin, faith or health.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

LIST = Path(__file__).with_name("concepts.tsv")  # After a change to it, run scripts/embed_concepts.py.


class Concept(NamedTuple):
    """One line of the list.

    Attributes:
        name: Its usual name.
        kind: One of animal, plant, food, place, thing, activity and person.
        frequency: How common the name is in this meaning, on the Zipf scale.
        article: "a" or "an". It is empty for names such as "rice" and "scissors".
        plural: It is empty for a name that is not counted.
        parent: The name of a broader concept, if there is an everyday one.
        hint: For a name that usually means something else, the word that tells the text tower which is meant.
    """

    name: str
    kind: str
    frequency: float
    article: str
    plural: str
    parent: str
    hint: str

    @property
    def phrase(self) -> str:
        return f"{self.article} {self.name}".strip()

    @property
    def prompt(self) -> str:
        """The text that stands for the concept in the text tower."""
        return f"a photo of {self.phrase}" + (f", a type of {self.hint}" if self.hint else "")


@cache
def all_concepts() -> dict[str, Concept]:
    """Return the concepts by name, in the order of their embeddings."""
    rows = (line.split("\t") for line in LIST.read_text(encoding="utf-8").splitlines())
    return {row[0]: Concept(row[0], row[1], float(row[2]), *row[3:]) for row in rows}


@cache
def concepts_by_name() -> dict[str, Concept]:
    """Return the concepts by their names and their plurals, in lower case."""
    concepts = all_concepts().values()
    return {each.plural.lower(): each for each in concepts if each.plural} | {
        each.name.lower(): each for each in concepts
    }


@cache
def lineage(concept: Concept) -> tuple[Concept, ...]:
    """Return a concept and then each broader one: beagle, hound, dog, animal."""
    return (concept, *(lineage(all_concepts()[concept.parent]) if concept.parent else ()))


@cache
def family_sizes() -> Counter[str]:
    """Return how many concepts each name covers, itself included."""
    concepts = all_concepts()
    sizes, names = Counter(concepts.keys()), list(concepts)
    while names := [parent for name in names if (parent := concepts[name].parent)]:
        sizes.update(names)
    return sizes


def named_concepts(words: Sequence[str]) -> list[Concept | None]:
    """Return, for each word in lower case, the concept with the longest name that it is part of."""
    names, lengths = concepts_by_name(), _name_lengths()
    found: list[Concept | None] = []
    while (at := len(found)) < len(words):
        length = min(lengths.get(words[at], 1), len(words) - at)
        while length > 1 and " ".join(words[at : at + length]) not in names:
            length -= 1
        found += [names.get(" ".join(words[at : at + length]))] * length
    return found


@cache
def _name_lengths() -> dict[str, int]:
    """Return, for each word that opens a name, how many words the longest such name has."""
    return {words[0]: len(words) for words in sorted(map(str.split, concepts_by_name()), key=len)}


def are_related(one: Concept, other: Concept) -> bool:
    """Whether one concept is a kind of the other."""
    return one in lineage(other) or other in lineage(one)
