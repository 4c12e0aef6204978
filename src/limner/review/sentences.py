"""Keeps those of a model's sentences that neither the picture's evidence nor its text speaks against."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from limner.concepts.evidence import Evidence
from limner.english.concepts import Concept, lineage, named_concepts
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
_MOST_RANK = 0.25  # Things in the background are seldom likely, but they fit better than most concepts do.
_STEM = 5  # Words that share this many letters at the start count as one.


@dataclass(frozen=True)
class SentenceCheck:
    """The check of one picture.

    Attributes:
        evidence: What the picture supports.
        is_likely: Says whether a name is likelier than not to be true of it.
        text: The text that was read in it.
        is_scene: Whether it depicts something. If not, nothing but its text can bear a sentence out.
    """

    evidence: Evidence
    is_likely: Callable[[str], bool]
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
        return is_read and all(map(self._may_be_there, self._nouns(words)))

    def _was_read(self, quotation: str) -> bool:
        return f" {' '.join(split_words(quotation))} " in f" {' '.join(split_words(self.text))} "

    def _nouns(self, words: list[str]) -> set[Concept]:
        probe = self.evidence.probe
        return {
            concept
            for word, concept in zip(words, named_concepts(words), strict=True)
            if concept and concept.kind != "activity"
            if not probe or word not in probe.places or probe.role(word) == Role.NOUN
        }

    def _may_be_there(self, concept: Concept) -> bool:
        if self.is_likely(concept.name):
            return True
        if any(each.name == "clothing" for each in lineage(concept)):  # The embedding says little of clothes.
            return self.is_likely("wearing")
        match, place = self.evidence.match, self.evidence.index.places[concept.name]
        is_barred = match.scores[place] == -np.inf  # A person must never be given an animal's name.
        return bool(not is_barred and (match.cosines > match.cosines[place]).mean() <= _MOST_RANK)

    @cached_property
    def _stems(self) -> set[str]:
        return set(map(_stem, split_words(self.text)))


def _stem(word: str) -> str:
    return word.removesuffix("s")[:_STEM] if word.isalpha() else word
