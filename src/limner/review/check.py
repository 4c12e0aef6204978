"""Checks captions against their picture, and cuts what it does not support.

docs/reference/check.md has the method.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import ClassVar

import numpy as np

from limner.concepts.evidence import Evidence, worth
from limner.concepts.forms import BLANK, Form
from limner.english import people, phrases
from limner.english.concepts import Concept, all_concepts, are_related, everyday_kind, lineage
from limner.english.phrases import Part, head_of, word_at
from limner.english.wording import WordRules
from limner.english.words import (
    COLLECTIVES,
    DETERMINERS,
    LINKS,
    NUMBERS,
    POSTURES,
    RELATIONS,
    SYNONYMS,
    Role,
)
from limner.review import special_cases

_LONGEST_NAME = 4  # counts words
_LEAST_FOR_ADJECTIVES = 0.95
# These words must be likelier than others by so much. An object that is not there misleads the most.
_MORE_FOR_NUMBERS, _MORE_FOR_POSTURES, _MORE_FOR_OBJECTS = 0.1, 0.1, 0.2
_USUAL_SCORE = -0.7  # It stands in for the log confidence of a caption that the network did not write.
_SURE_OF_BLANK = 0.99  # A speck can be lost in shrinking, and a clip is seen in only some of its frames.
# Captions are chosen by these weights on the subject, the log chance and the draft's rank.
_SUBJECT, _LOG_TRUTH, _RANK = 1.4, 1.5, -0.15


@dataclass(frozen=True)
class Check:
    """The check of one picture. A draft is a caption as the network wrote it, word by word.

    Attributes:
        evidence: What the picture supports.
        gender: Whether to leave "man" and "woman" as the network wrote them.
        fixed: How many words at the start are the user's own. They are never changed.
    """

    evidence: Evidence
    gender: bool = False
    fixed: int = 0
    detail_worth: ClassVar[float] = 0.4  # what each detail counts for in choosing a caption

    def best(self, drafts: Sequence[Sequence[Part]], rules: WordRules, count: int) -> list[list[Part]]:
        """Return what is left of the drafts, and the bare subject, best first and each once.

        If fewer than `count` of those keep the rules, drafts follow uncut. The search made those keep them.
        """
        found: dict[str, list[Part]] = {}
        for source in (self._shortened, self._uncut):
            for parts in source(drafts) if len(found) < count else ():
                for wording in (self._explained(parts), parts):
                    if not rules.limits_words or rules.allows_caption(phrases.as_text(wording)):
                        found.setdefault(phrases.as_text(wording), wording)
                        break
        return list(found.values()) or [self._tidied(self.rate(each)) for each in drafts]

    def rate(self, draft: Sequence[Part]) -> list[Part]:
        """Give a draft's words their roles and their chances of being true, and change none."""
        words = [each.word for each in draft]
        parts = [replace(each, role=self._role(draft, at)) for at, each in enumerate(draft[: self.fixed])]
        at = self.fixed
        while at < len(draft):
            ends = range(min(at + _LONGEST_NAME, len(draft)), at + 1, -1)
            end = next((end for end in ends if " ".join(words[at:end]) in self._names), at + 1)
            role = self._role(draft, at) if end == at + 1 else Role.NOUN
            part = draft[at] if role == Role.FUNCTION else self._rated(_joined(draft[at:end]), role)
            if _is_compound_adjective(draft, at, end):
                end += 1
                part = replace(_joined(draft[at:end]), role=Role.MODIFIER, truth=part.truth)
            parts.append(part)
            at = end
        return parts

    def support(self, parts: Sequence[Part]) -> float:
        """Return the chance that a rated caption says nothing false."""
        if self.evidence.form is BLANK:  # Whatever the network says of it is made up.
            return _SURE_OF_BLANK if phrases.as_text(parts) == BLANK.phrase else 1 - _SURE_OF_BLANK
        scores = [score for each in parts for score in each.scores]
        return self.evidence.of_caption(_all_true(parts), fmean(scores or [_USUAL_SCORE]))

    def _role(self, draft: Sequence[Part], at: int) -> Role:
        """Start from a word's usual role, and correct that by its neighbours."""
        before, word, after = (word_at(draft, place) for place in (at - 1, at, at + 1))
        if word in NUMBERS:
            return Role.MODIFIER
        # "A photo of" claims nothing, but "a black and white photo of" does.
        if (
            word in LINKS
            or word in DETERMINERS
            or (word in RELATIONS and after in ("of", "up") and before != "white")
        ):
            return Role.FUNCTION
        role = self.evidence.role(word)
        opens_phrase = not before or before in DETERMINERS
        closes_phrase = not after or (after in LINKS and after not in ("and", "or"))
        if word.endswith(("ing", "ed")) and not opens_phrase and (after in DETERMINERS or role != Role.NOUN):
            return Role.OTHER  # as in "a person surfing a wave"
        if role == Role.MODIFIER and closes_phrase:
            return Role.NOUN  # as in "playing tennis"
        if (
            role == Role.OTHER
            and word in self._names
            and (opens_phrase or self.evidence.role(before) != Role.NOUN)
        ):
            return Role.NOUN
        if role == Role.OTHER and opens_phrase:
            return Role.NOUN if closes_phrase else Role.MODIFIER
        return role

    def _rated(self, part: Part, role: Role) -> Part:
        word, listed = part.word, all_concepts()
        concept = self._names.get(word) or listed.get(word) or listed.get(word.removesuffix("s"))
        if role == Role.NOUN and concept:
            return Part(part.text, part.scores, role, self.evidence.of_name(concept, word), concept)
        is_action = role == Role.OTHER and word not in POSTURES
        return Part(part.text, part.scores, role, self.evidence.of_word(word, is_action))

    def _shortened(self, drafts: Sequence[Sequence[Part]]) -> list[list[Part]]:
        form = self._form
        opening = Part(form.phrase, truth=self.evidence.of_form())
        if not (form.has_subject or self.fixed):
            return [[opening]]
        found = [*map(self._shorten, drafts), [] if self.fixed else self._bare_subject()]
        found = [special_cases.with_subject(each, found[-1]) for each in found]
        ranked = sorted(enumerate(found), key=lambda pair: -_RANK * pair[0] - self._worth(pair[1]))
        found = [parts for _, parts in ranked if parts]
        if form.name == "photo" or self.fixed:
            return found
        depicted = [each for each in map(_as_depicted, found) if each and _all_true(each) > 0.5]
        depicted = [each for each in depicted if not _is_about(each, opening)]  # "A cartoon of a cartoon."
        return [*([opening, Part("of"), *each] for each in depicted), [opening]]

    def _uncut(self, drafts: Sequence[Sequence[Part]]) -> list[list[Part]]:
        return sorted((self._tidied(self._renamed(each)) for each in drafts), key=_all_true, reverse=True)

    def _shorten(self, draft: Sequence[Part]) -> list[Part]:
        parts = whole = self._renamed(draft)
        while (at := self._first_doubt(parts)) is not None:
            parts = phrases.without(parts, at)
        if parts[: self.fixed] != whole[: self.fixed]:
            return []
        return self._tidied(parts)

    def _tidied(self, parts: list[Part]) -> list[Part]:
        written = people.without_judgements(people.without_twins(parts[self.fixed :]))
        return parts[: self.fixed] + phrases.agreeing(written, not self.fixed)

    def _renamed(self, draft: Sequence[Part]) -> list[Part]:
        parts = self.rate(draft)
        if not self.gender:
            parts[self.fixed :] = people.without_gender(parts[self.fixed :], self.evidence.of_word)
        for at in range(self.fixed, len(parts)):
            if parts[at].concept and head_of(parts, at) == at:
                parts[at] = self._best_named(parts[at], {each.concept for each in parts})
        return parts

    def _best_named(self, part: Part, said: set[Concept | None]) -> Part:
        """Call a thing by the name, broader or narrower, that is most worth saying."""
        assert part.concept
        evidence, subject = self.evidence, self.evidence.subject
        is_subject = are_related(part.concept, subject)
        options = {part.concept: part}
        for concept in [*lineage(part.concept), *(lineage(subject) if is_subject else ())]:
            name = concept.plural if part.is_plural and concept.plural else concept.name
            if concept not in said:
                options[concept] = replace(
                    part.reworded(name), truth=evidence.of_name(concept, name), concept=concept
                )
        worths = {concept: worth(concept, each.truth) for concept, each in options.items()}
        best = max(worths, key=worths.__getitem__)
        # "Riding a vehicle" is no better than nothing, so only the subject may become vague.
        return options[best] if is_subject or worths[best] > 0.5 else part

    def _first_doubt(self, parts: Sequence[Part]) -> int | None:
        return next((at for at in range(self.fixed, len(parts)) if not self._may_stay(parts, at)), None)

    def _may_stay(self, parts: Sequence[Part], at: int) -> bool:
        part, head = parts[at], head_of(parts, at)
        if phrases.lacks_partner(parts, at) or special_cases.misplaces_clothing(parts, at):
            return False
        if part.role == Role.FUNCTION:
            return True
        if part.word in NUMBERS or (part.word in COLLECTIVES and word_at(parts, at + 1) == "of"):
            return part.truth >= self._least + _MORE_FOR_NUMBERS and not phrases.counts_one(parts, at)
        if head is not None and head != at:
            is_fit = people.may_describe(part, parts[head]) and not is_same(part, parts[head])
            return is_fit and part.truth >= _LEAST_FOR_ADJECTIVES
        earlier = [each for place, each in enumerate(parts[:at]) if head_of(parts, place) in (None, place)]
        if not people.may_recur(part) and any(is_same(part, each) for each in earlier):
            return False
        if word_at(parts, at - 1) == "of" and head_of(parts, at - 2) == at - 2 and part.needs_article:
            return False  # as in "a bowl of cup"
        if special_cases.goes_without_saying(parts, at) or special_cases.is_said_again(parts, at):
            return False
        if part.concept == self.evidence.subject:
            return True
        is_object = part.concept is not None and part.concept.kind in ("thing", "animal", "food")
        return (
            part.truth
            >= self._least + _MORE_FOR_POSTURES * (part.word in POSTURES) + _MORE_FOR_OBJECTS * is_object
        )

    def _bare_subject(self) -> list[Part]:
        subject = self.evidence.subject
        scores = (math.log(min(1, self.evidence.family_shares[subject])),)
        name = Part(subject.name, scores, Role.NOUN, self.evidence.of_name(subject, subject.name), subject)
        return [Part(subject.article), name] if subject.article else [name]

    def _explained(self, parts: list[Part]) -> list[Part]:
        """Say what a subject is, if its name is little known or mostly means something else."""
        subject = self.evidence.subject
        at = next((at for at, each in enumerate(parts) if each.concept == subject), None)
        if at is None or at < self.fixed or head_of(parts, at) != at or not (kind := everyday_kind(subject)):
            return parts
        gloss = [Part("a"), Part("kind"), Part("of"), Part(kind.name + "," * (at + 1 < len(parts)))]
        return [
            *parts[:at],
            replace(parts[at], text=parts[at].text.rstrip(",") + ","),
            *gloss,
            *parts[at + 1 :],
        ]

    def _worth(self, parts: Sequence[Part]) -> float:
        subject = self.evidence.subject
        details = sum(each.role != Role.FUNCTION for each in parts)
        names_subject = any(each.concept and subject in lineage(each.concept) for each in parts)
        says = (
            _SUBJECT
            * names_subject
            * self.evidence.family_shares[subject]
            * worth(subject, self.evidence.of_concept(subject))
        )
        return says + self.detail_worth * details + _LOG_TRUTH * math.log(_all_true(parts) + 1e-9)

    @property
    def _form(self) -> Form:
        return self.evidence.form

    @cached_property
    def _least(self) -> float:
        """The chance that a word needs. The network joins words less well the stranger the picture is."""
        return float(np.interp(self.evidence.familiarity, [2.0, 2.9], [0.88, 0.58]))

    @cached_property
    def _names(self) -> dict[str, Concept]:
        """The picture's best concepts, by their names and their plurals."""
        concepts = self.evidence.family_shares
        return {each.plural.lower(): each for each in concepts if each.plural} | {
            each.name.lower(): each for each in concepts
        }


def _all_true(parts: Sequence[Part]) -> float:
    return math.prod(part.truth for part in parts)


def _joined(parts: Sequence[Part]) -> Part:
    return Part(phrases.as_text(parts), tuple(score for each in parts for score in each.scores))


def _is_compound_adjective(draft: Sequence[Part], start: int, end: int) -> bool:
    """Whether `draft[start:end]` and the next word describe a noun together, as in "a snow covered hill"."""
    participle = word_at(draft, end)
    if not participle.endswith("ed") or len(participle) <= 4 or word_at(draft, end + 1) in ("", "together"):
        return False
    return not any(
        word_at(draft, at) in LINKS or word_at(draft, at) in DETERMINERS for at in (start, end + 1)
    )


def is_same(one: Part, other: Part) -> bool:
    if one.concept and other.concept and are_related(one.concept, other.concept):
        return True
    names = [SYNONYMS.get(each.word, each.word).removesuffix("s").split() for each in (one, other)]
    return names[0][-1:] == names[1][-1:] or " ".join(names[0]) in names[1]


def _is_about(parts: Sequence[Part], name: Part) -> bool:
    subject = next((each for at, each in enumerate(parts) if head_of(parts, at) == at), None)
    return subject is not None and is_same(subject, name)


def _as_depicted(parts: list[Part]) -> list[Part]:
    """Leave out the draft's own "a picture of", since the form's phrase takes its place."""
    if "of" in (words := [each.word for each in parts[:4]]) and not RELATIONS.isdisjoint(words):
        parts = parts[words.index("of") + 1 :]
    return phrases.agreeing(phrases.as_noun_phrase(parts))
