"""Keeps those of a model's sentences that neither the picture's evidence nor its text speaks against."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from limner.concepts.evidence import Evidence
from limner.english.concepts import Concept, all_concepts, lineage
from limner.english.wording import split_words
from limner.english.words import BARRED, DOUBTFUL, PLAIN, Role
from limner.reading.scripts import has_foreign_word

_QUOTED = re.compile(r'"([^"]*)"')
_SENTENCE = re.compile(
    r'(?:"[^"]*[^".!?]"|"[^"]*"(?!\s+[A-Z]|\s*$)|[^"])*?(?:[.!?]|"[^"]*[.!?]")(?=\s+[A-Z"]|\s*$)'
)
_CLAUSE_START = re.compile(
    r",? (?=(?:which|while|where|possibly|perhaps|likely|and (?:is|are|has|have|appears?|seems?|there|it))\b)"
    r"|, (?=(?:with|and the|\w+ing)\b)|(?<!ed)(?<!ing)(?<!,) (?=(?:with|featuring|against) an? )"
)
_VERB = re.compile(r"\b(?:is|are|has|have|shows|features|includes|displays|contains)\b")
_NAME_OR_NUMBER = re.compile(
    r"(?<=[ '\u2018«(])[A-Z]\w+\b(?<!ic|an)(?<!ese|ish)|\d+"  # but not "Gothic" or "Italian"
    r"|[^\W\x00-\u024f]+"  # or any word in another script
)
_LEAST_CHANCE = 0.5
_MOST_RANK = 0.25  # Things in the background are seldom likely, but they fit better than most concepts do.
_STEM = 5  # Words that share this many letters at the start count as one.


def whole_sentences(text: str) -> list[str]:
    """Split a text into sentences, and leave out an unfinished one at its end."""
    text = " ".join(re.sub("[\u201c\u201d]", '"', text).split())
    sentences, at = [], 0
    while found := _SENTENCE.match(text, at):
        sentences.append(found[0].strip())
        at = found.end()
    return sentences


@dataclass(frozen=True)
class SentenceCheck:
    """The check of one picture.

    Attributes:
        evidence: What the picture supports.
        vector: Its embedding.
        text: The text that was read in it.
        is_scene: Whether it depicts something. If not, nothing but its text can bear a sentence out.
    """

    evidence: Evidence
    vector: np.ndarray
    text: str
    is_scene: bool

    def kept(self, sentence: str, needs_verb: bool = True) -> str | None:
        """Return the sentence, or as many of its clauses as pass, or None."""
        ends = [each.start() for each in _CLAUSE_START.finditer(sentence)]
        shorter = [sentence[:end] + "." for end in reversed(ends) if sentence.count('"', 0, end) % 2 == 0]
        whole = [each for each in shorter if _VERB.search(each) or not needs_verb]
        return next((each for each in (sentence, *whole) if self._passes(each)), None)

    def _passes(self, sentence: str) -> bool:
        if not all(self._was_read(each) for each in _QUOTED.findall(sentence)):
            return False
        own = _QUOTED.sub(" ", sentence)
        words = split_words(own)
        if not (DOUBTFUL.isdisjoint(words) and BARRED.isdisjoint(words)) or has_foreign_word(own):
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
            name = next((each for each in names if each in _concepts_by_name()), words[at])
            at += len(name.split())
            is_noun = not probe or name not in probe.places or probe.role(name) == Role.NOUN
            if (concept := _concepts_by_name().get(name)) and is_noun and concept.kind != "activity":
                yield concept, name

    def _may_be_there(self, concept: Concept, name: str) -> bool:
        evidence = self.evidence
        if any(each.name == "clothing" for each in lineage(concept)):  # The embedding says little of clothes.
            return max(evidence.of_word("wearing"), evidence.of_name(concept, name)) >= _LEAST_CHANCE
        place = evidence.index.places[concept.name]
        if evidence.scores[place] == -np.inf and evidence.of_name(concept, name) < _LEAST_CHANCE:
            return False  # A person must never be given an animal's name.
        rank = (self._cosines > self._cosines[place]).mean()
        return bool(rank <= _MOST_RANK or evidence.of_name(concept, name) >= _LEAST_CHANCE)

    @cached_property
    def _cosines(self) -> np.ndarray:
        return self.evidence.index.cosines(self.vector[None])[0]

    @cached_property
    def _stems(self) -> set[str]:
        return set(map(_stem, split_words(self.text)))


def _stem(word: str) -> str:
    return word.removesuffix("s")[:_STEM] if word.isalpha() else word


@cache
def _concepts_by_name() -> dict[str, Concept]:
    concepts = all_concepts().values()
    return {each.plural.lower(): each for each in concepts if each.plural} | {
        each.name.lower(): each for each in concepts
    }
