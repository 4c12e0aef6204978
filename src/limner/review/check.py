"""Has the reviewer rate a network's drafts, and choose among them and their cuts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple

import numpy as np

from limner.concepts.evidence import Evidence
from limner.concepts.forms import BLANK
from limner.concepts.reviewer import Reviewer
from limner.drafts import Draft, Drafts
from limner.english.phrases import split_parts
from limner.options import CaptionOptions
from limner.review.candidates import Cut, abridged, cuts_of, distinct, plain_names, prepared
from limner.review.measures import measure

_SURE_OF_BLANK = 0.99  # A speck can be lost in shrinking, and a clip is seen in only some of its frames.


class _Rated(NamedTuple):
    cut: Cut
    support: float
    says_enough: float
    worth: float

    def as_draft(self) -> Draft:
        """The confidence is that of the tokens that are left or, if the network wrote none, the support."""
        scores = [score for each in self.cut.parts for score in each.scores]
        confidence = math.exp(fmean(scores)) if scores else self.support
        return Draft(self.cut.parts, confidence, self.support, self.says_enough)


@dataclass(frozen=True)
class Check:
    """The check of one picture's drafts."""

    drafts: Drafts
    evidence: Evidence
    reviewer: Reviewer

    def rated(self) -> list[Draft]:
        """Give each draft its support, and change none."""
        found = [each.divided() for each in self.drafts.found]
        cuts = [Cut(each, place, len(each.parts)) for place, each in enumerate(found) if each.parts]
        rated = self._rate(found, cuts)
        return [replace(each.cut.draft, support=each.support, says_enough=each.says_enough) for each in rated]

    def best(self, options: CaptionOptions) -> list[Draft]:
        """Return the wordings that keep the user's rules, best first. Of samples, the best cut of each."""
        rules = options.word_rules
        if self.evidence.form is BLANK and not self.drafts.fixed and rules.is_kept_by(BLANK.phrase):
            return [Draft(split_parts(BLANK.phrase), _SURE_OF_BLANK, _SURE_OF_BLANK, says_enough=1.0)]
        # The user's own rules come first: with "person" banned, a man stays one.
        for gender in dict.fromkeys([options.gender, True]):
            every = self._rate(*self.candidates(gender, options.sample))
            kept = [each for each in every if not rules.limits_words or rules.is_kept_by(each.cut.text)]
            if any(each.cut.draft.source != "name" for each in kept):
                break
        ranked = sorted(kept, key=lambda each: -each.worth)
        if options.sample:
            best = {each.cut.place: each for each in reversed(ranked)}
            ranked = [best[place] for place in sorted(best)]
        return [each.as_draft() for each in ranked[: options.count]]

    def candidates(self, gender: bool, are_samples: bool = False) -> tuple[list[Draft], list[Cut]]:
        fixed = self.drafts.fixed
        found = prepared(self.drafts.found, self.evidence, gender, fixed)
        found += abridged(found, fixed) if self.drafts.is_long and not are_samples else []
        found += [] if fixed or (are_samples and found) else plain_names(self.evidence)
        return found, cuts_of(found, fixed) if are_samples else distinct(cuts_of(found, fixed))

    def name_subject(self, cuts: Sequence[Cut]) -> np.ndarray:
        """Return whether each cut has the name of the concept that fits the picture best."""
        subject = self.evidence.subject
        names = [f" {each.lower()} " for each in (subject.name, subject.plural) if each]
        return np.array([any(name in f" {each.text.lower()} " for name in names) for each in cuts])

    def _rate(self, found: Sequence[Draft], cuts: Sequence[Cut]) -> list[_Rated]:
        if not cuts:
            return []
        chances = self.reviewer.chances(*measure(found, cuts, self.evidence))
        supports = self.reviewer.support(chances)
        if self.evidence.form is BLANK:  # Whatever the network says of it is made up.
            supports[:] = 1 - _SURE_OF_BLANK
        lengths = np.array([each.length for each in cuts])
        worth = self.reviewer.worth(chances, lengths, self.name_subject(cuts), self.drafts.is_long)
        ratings = np.stack([supports, self.reviewer.says_enough(chances).clip(max=1), worth], axis=1)
        return [_Rated(cut, *rating) for cut, rating in zip(cuts, ratings.tolist(), strict=True)]
