"""Turns drafts into the wordings that the reviewer chooses among: each draft, and each cut of one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from limner.concepts.evidence import Evidence
from limner.drafts import Draft
from limner.english import people
from limner.english.concepts import lineage, named_concepts
from limner.english.phrases import Part, as_text, cut, split_parts
from limner.english.words import APES

_BOUND = frozenset({"of", "and"})  # A phrase that opens so belongs with the one before it.


@dataclass(frozen=True)
class Cut:
    """The first `length` words of the draft at `place`."""

    draft: Draft
    place: int
    length: int

    @cached_property
    def parts(self) -> list[Part]:
        return cut(self.draft.parts, self.length)

    @cached_property
    def text(self) -> str:
        return as_text(self.parts)


def prepared(drafts: Sequence[Draft], evidence: Evidence, gender: bool, fixed: int) -> list[Draft]:
    """Divide each draft into phrases if its network did not, and apply the policy about people."""
    is_young = max(map(evidence.of_term, ("girl", "child"))) > evidence.of_term("woman")
    kept = []
    for draft in drafts:
        parts = _before_insult(draft.divided().parts, evidence, fixed)
        if parts := people.parts_in_keeping(parts, gender, fixed, is_young):
            kept.append(replace(draft, parts=parts))
    return kept


def _before_insult(parts: Sequence[Part], evidence: Evidence, fixed: int) -> Sequence[Part]:
    """An ape is named only if it fits better than any word for a person, however sure the reviewer is."""
    for at, concept in enumerate(named_concepts([each.word for each in parts[fixed:]]), fixed):
        is_ape = concept and concept.kind == "animal" and any(each.name in APES for each in lineage(concept))
        if concept and is_ape and evidence.match.scores[evidence.index.places[concept.name]] == -np.inf:
            return parts[: next((end for end in range(at, fixed, -1) if parts[end].opens_phrase), fixed)]
    return parts


def abridged(drafts: Sequence[Draft], fixed: int) -> list[Draft]:
    """Return each long draft without one of its inner phrases, so that a wrong detail need not end it."""
    found = []
    for draft in (each for each in drafts if each.source == "long"):
        parts = draft.parts
        starts = [at for at in range(max(fixed, 1), len(parts)) if parts[at].opens_phrase]
        for start, end in pairwise(starts):
            if _BOUND.isdisjoint((parts[start].word, parts[end].word)):
                found.append(replace(draft, parts=[*parts[:start], *parts[end:]], source="abridged"))
    return found


def plain_names(evidence: Evidence) -> list[Draft]:
    """Return the bare subject or, for a chart or the like, its form. The network may lack words for it."""
    name = evidence.subject.phrase if evidence.form.has_subject else evidence.form.phrase
    return [Draft(split_parts(name), 1.0, source="name")]


def cuts_of(drafts: Sequence[Draft], fixed: int = 0) -> list[Cut]:
    """Return every way to stop a draft. None falls within the first `fixed` words, which are the user's."""
    return [
        Cut(draft, place, length)
        for place, draft in enumerate(drafts)
        for length in range(max(fixed, 1), len(draft.parts) + 1)
        if length == len(draft.parts) or draft.parts[length].opens_phrase
    ]


def distinct(cuts: Sequence[Cut]) -> list[Cut]:
    """Keep the first of those that read the same."""
    return list({each.text: each for each in reversed(cuts)}.values())[::-1]
