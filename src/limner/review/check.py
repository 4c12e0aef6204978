"""Has the reviewer rate a network's drafts, and choose among them and their cuts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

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
        return [replace(each.draft, support=support) for each, support in self._rate(found, cuts)[0]]

    def best(self, options: CaptionOptions) -> list[Draft]:
        """Return the wordings that keep the user's rules, best first. Of samples, the best cut of each."""
        rules = options.word_rules
        if self.evidence.form is BLANK and not self.drafts.fixed and rules.is_kept_by(BLANK.phrase):
            return [Draft(split_parts(BLANK.phrase), _SURE_OF_BLANK, _SURE_OF_BLANK)]
        # The user's own rules come first: with "person" banned, a man stays one.
        for gender in dict.fromkeys([options.gender, True]):
            every = self._ranked(gender, options.sample)
            ranked = [each for each in every if not rules.limits_words or rules.is_kept_by(each[0].text)]
            if any(cut.draft.source != "name" for cut, _ in ranked):
                break
        if options.sample:
            ranked = sorted(
                {each[0].place: each for each in ranked[::-1]}.values(), key=lambda each: each[0].place
            )
        return [_as_draft(*each) for each in ranked[: options.count]]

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

    def _ranked(self, gender: bool, are_samples: bool) -> list[tuple[Cut, float]]:
        found, cuts = self.candidates(gender, are_samples)
        rated, worth = self._rate(found, cuts)
        return [rated[at] for at in np.argsort(-worth, kind="stable")]

    def _rate(
        self, found: Sequence[Draft], cuts: Sequence[Cut]
    ) -> tuple[list[tuple[Cut, float]], np.ndarray]:
        """Return each cut with its support, and what each is worth."""
        if not cuts:
            return [], np.zeros(0)
        chances = self.reviewer.chances(*measure(found, cuts, self.evidence))
        supports = self.reviewer.support(chances)
        if self.evidence.form is BLANK:  # Whatever the network says of it is made up.
            supports[:] = 1 - _SURE_OF_BLANK
        lengths = np.array([each.length for each in cuts])
        worth = self.reviewer.worth(chances, lengths, self.name_subject(cuts), self.drafts.is_long)
        return list(zip(cuts, supports.tolist(), strict=True)), worth


def _as_draft(cut: Cut, support: float) -> Draft:
    """The confidence is that of the tokens that are left or, if the network wrote none, the support."""
    scores = [score for each in cut.parts for score in each.scores]
    return Draft(cut.parts, math.exp(fmean(scores)) if scores else support, support)
