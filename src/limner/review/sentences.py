"""Keeps those of a model's sentences that neither the picture's evidence nor its text speaks against."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from limner.concepts.evidence import Evidence
from limner.english.concepts import Concept, concepts_by_name, lineage
from limner.english.people import first_judgement
from limner.english.phrases import split_parts
from limner.english.sentences import shortenings
from limner.english.wording import split_words
from limner.english.words import BARRED, DOUBTFUL, PLAIN, Role
from limner.reading.scripts import has_foreign_word

_QUOTED = re.compile(r'"([^"]*)"')
_NAME_OR_NUMBER = re.compile(
    r"(?<=[ '\u2018«(])[A-Z]\w+\b(?<!ic|an)(?<!ese|ish)|\d+"  # but not "Gothic" or "Italian"
    r"|[^\W\x00-\u024f]+"  # or any word in another script
)
_LEAST_CHANCE = 0.5
_MOST_RANK = 0.25  # Things in the background are seldom likely, but they fit better than most concepts do.
_STEM = 5  # Words that share this many letters at the start count as one.


@dataclass(frozen=True)
class SentenceCheck:
    """The check of one picture.

    Attributes:
        evidence: What the picture supports.
        text: The text that was read in it.
        is_scene: Whether it depicts something. If not, nothing but its text can bear a sentence out.
    """

    evidence: Evidence
    text: str
    is_scene: bool

    def kept(self, sentence: str, needs_verb: bool = True) -> str | None:
        """Return the sentence, or as many of its clauses as pass, or None."""
        return next(filter(self._passes, (sentence, *shortenings(sentence, needs_verb))), None)

    def _passes(self, sentence: str) -> bool:
        if not all(self._was_read(each) for each in _QUOTED.findall(sentence)):
            return False
        own = _QUOTED.sub(" ", sentence)
        words = split_words(own)
        if not (DOUBTFUL.isdisjoint(words) and BARRED.isdisjoint(words)) or has_foreign_word(own):
            return False
        if first_judgement(split_parts(own)) is not None:
            return False
        if not self.is_scene:
            is_formula = re.search(r"[^\w\s,.:;'/-]", own)
            return not is_formula and all(word in PLAIN or _stem(word) in self._stems for word in words)
        # A model that recalls a name or a number, and does not read it, is guessing.
        names = _NAME_OR_NUMBER.findall(own.strip())
        is_read = all(_stem(word) in self._stems for name in names for word in split_words(name))
        return is_read and all(self._may_be_there(*each) for each in self._nouns(words))

    def _was_read(self, quotation: str) -> bool:
        return f" {' '.join(split_words(quotation))} " in f" {' '.join(split_words(self.text))} "

    def _nouns(self, words: list[str]) -> Iterator[tuple[Concept, str]]:
        at, probe = 0, self.evidence.probe
        while at < len(words):
            names = (" ".join(words[at : at + length]) for length in (3, 2, 1))
            name = next((each for each in names if each in concepts_by_name()), words[at])
            at += len(name.split())
            is_noun = not probe or name not in probe.places or probe.role(name) == Role.NOUN
            if (concept := concepts_by_name().get(name)) and is_noun and concept.kind != "activity":
                yield concept, name

    def _may_be_there(self, concept: Concept, name: str) -> bool:
        evidence = self.evidence
        if any(each.name == "clothing" for each in lineage(concept)):  # The embedding says little of clothes.
            return max(evidence.of_word("wearing"), evidence.of_name(concept, name)) >= _LEAST_CHANCE
        place = evidence.index.places[concept.name]
        if evidence.scores[place] == -np.inf and evidence.of_name(concept, name) < _LEAST_CHANCE:
            return False  # A person must never be given an animal's name.
        rank = (evidence.match.cosines > evidence.match.cosines[place]).mean()
        return bool(rank <= _MOST_RANK or evidence.of_name(concept, name) >= _LEAST_CHANCE)

    @cached_property
    def _stems(self) -> set[str]:
        return set(map(_stem, split_words(self.text)))


def _stem(word: str) -> str:
    return word.removesuffix("s")[:_STEM] if word.isalpha() else word
