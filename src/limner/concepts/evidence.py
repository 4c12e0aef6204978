"""What one picture supports: its form, its subject, and the chance that a concept or a word is true of it.

The weights of the logistic formulas come from model-labelled pictures, as docs/reference/check.md describes.
"""

import math
from collections import defaultdict
from functools import cached_property

import numpy as np

from limner.concepts.index import TEMPERATURE, best_places
from limner.concepts.match import Match
from limner.concepts.word_probe import WordProbe
from limner.english.concepts import Concept, family_sizes, lineage
from limner.english.words import Role

_CONCEPTS_WEIGHED = 40  # The rest hold next to none of the probability.
_SUBJECTS_WEIGHED = 4
_OTHER_KIND = 0.3  # A concept of another kind may be in the picture as well, so it is less of a rival.
_COMMON = 3.6  # On the Zipf scale. A rare name is often wrong, but beyond this a name gains no more.

_COST_OF_A_FALSE_NAME = 1.0  # A true and exact one is worth 1.
_VAGUENESS = 0.07  # A name loses this much worth for each e-fold of the concepts that it covers.


class Evidence:
    """Without a `probe`, it knows nothing of words."""

    def __init__(self, match: Match, probe: WordProbe | None = None) -> None:
        self.match, self.probe = match, probe
        self.index, self.form, self.scores = match.index, match.form, match.depicted_scores
        self._of_concepts: dict[Concept, float] = {}

    @cached_property
    def shares(self) -> dict[Concept, float]:
        """The best concepts, best first, each with its share of the probability."""
        best = best_places(self.scores, _CONCEPTS_WEIGHED)
        weights = np.exp((self.scores[best] - self.scores[best[0]]) / TEMPERATURE)
        return dict(
            zip((self.index.concepts[at] for at in best), (weights / weights.sum()).tolist(), strict=True)
        )

    @cached_property
    def family_shares(self) -> dict[Concept, float]:
        """Each concept's share, with those of all the narrower ones added."""
        totals: dict[Concept, float] = {}
        for concept, share in self.shares.items():
            for each in lineage(concept):
                totals[each] = totals.get(each, 0) + share
        return totals

    @cached_property
    def subject(self) -> Concept:
        """The name that is most worth saying. Where relatives share the score, it is their ancestor."""
        first, *others = list(self.shares)[:_SUBJECTS_WEIGHED]
        broader = [each for concept in others for each in lineage(concept) if self.family_shares[each] > 0.5]
        return max([*lineage(first), *others, *broader], key=lambda each: worth(each, self.of_concept(each)))

    @cached_property
    def familiarity(self) -> float:
        """How like the training pictures this one is: 3 is typical of them, and 2 of others."""
        return min(float(np.sort(self._word_logits)[-5:].mean()), 3.5)

    def of_concept(self, concept: Concept) -> float:
        if concept not in self._of_concepts:
            self._of_concepts[concept] = self._weigh(concept)
        return self._of_concepts[concept]

    def _weigh(self, concept: Concept) -> float:
        own, same_kind = self.family_shares.get(concept, 0), self._kind_shares[concept.kind]
        broader = sum(self.shares.get(each, 0) for each in lineage(concept)[1:])
        # A relative may be of another kind, as a fruit is of a plant, so the difference can be below 0.
        rivals = max(0, same_kind - own - broader) + _OTHER_KIND * (1 - same_kind)
        return sigmoid(
            1.19
            + 0.68 * math.log((own + 0.003) / (rivals + 0.02))
            + 2.34 * (min(concept.frequency, _COMMON) - 3) * (1 - own)  # A rare name needs a clear lead.
            + 0.53 * (concept == next(iter(self.shares)))
            - 1.76 * (concept.kind == "activity")
            - 0.46 * self.match.is_drawn
        )

    def of_word(self, word: str, is_action: bool = False) -> float:
        """People leave much unsaid, above all about actions, so words are more often true than used."""
        if not self.probe or word not in self.probe.places:
            return 0.0
        used = float(self._word_logits[self.probe.places[word]])
        return sigmoid(0.4 + 0.9 * used + 0.3 * self.familiarity + 0.5 * is_action)

    def of_name(self, concept: Concept, name: str) -> float:
        """Weigh a concept both as such and as a word, where `name` is its singular or its plural."""
        as_concept, as_word = self.of_concept(concept), min(map(self.of_word, name.lower().split()))
        if concept.kind == "animal":  # The probe knows few animals, and would call a wolf a dog.
            is_barred = self.scores[self.index.places[concept.name]] == -np.inf
            if not is_barred and next(iter(self.shares)).kind == "animal":
                as_word = min(as_word, 2 * as_concept)
        return max(as_concept, as_word)

    def of_form(self) -> float:
        return sigmoid(0.5 + 100 * self.form.lead)

    def of_caption(self, all_words: float, log_confidence: float) -> float:
        """Correct the product of a caption's words' chances, by how sure the network is and by the form."""
        all_words = min(max(all_words, 1e-6), 0.9999)
        other_form = 50 * self.form.best_other - 3 if self.form.has_subject else 0
        return sigmoid(
            0.67 + 0.68 * math.log(all_words / (1 - all_words)) + 0.41 * log_confidence - 0.32 * other_form
        )

    def role(self, word: str) -> Role:
        return self.probe.role(word) if self.probe else Role.OTHER

    @cached_property
    def _kind_shares(self) -> dict[str, float]:
        totals: dict[str, float] = defaultdict(float)
        for concept, share in self.shares.items():
            totals[concept.kind] += share
        return totals

    @cached_property
    def _word_logits(self) -> np.ndarray:
        return self.probe.logits(self.match.depicted) if self.probe else np.zeros(1)


def worth(concept: Concept, truth: float) -> float:
    """A narrower name says more if it is true, and any name costs the same if it is false."""
    says = 1 - _VAGUENESS * math.log(family_sizes()[concept.name])
    if concept.kind in ("person", "activity"):  # "A person." and "Walking." say little by themselves.
        says /= 2
    return truth * says - (1 - truth) * _COST_OF_A_FALSE_NAME


def sigmoid(logit: float) -> float:
    return (1 + math.tanh(logit / 2)) / 2
