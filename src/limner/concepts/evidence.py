"""Measures how far one picture bears out a name. The reviewer and the tagger learn what that is worth."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from limner.concepts.index import TEMPERATURE, best_places
from limner.concepts.match import Match
from limner.concepts.word_probe import WordProbe
from limner.english.concepts import Concept, family_sizes, lineage

_CONCEPTS_WEIGHED = 40  # The rest hold next to none of the probability.
_TINY_SHARE = 1e-3


class Evidence:
    """Without a `probe`, it knows nothing of words. Stored weights depend on the order of the measures."""

    def __init__(self, match: Match, probe: WordProbe | None = None) -> None:
        self.match, self.probe = match, probe
        self.index, self.form = match.index, match.form

    @cached_property
    def shares(self) -> dict[Concept, float]:
        """The best concepts, best first, each with its share of the probability."""
        scores = self.match.scores
        best = best_places(scores, _CONCEPTS_WEIGHED)
        weights = np.exp((scores[best] - scores[best[0]]) / TEMPERATURE)
        concepts = (self.index.concepts[at] for at in best)
        return dict(zip(concepts, (weights / weights.sum()).tolist(), strict=True))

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
        return next(iter(self.shares))

    @cached_property
    def logits(self) -> np.ndarray:
        """The probe's log odds for each of its terms."""
        return self.probe.logits(self.match.vector) if self.probe else np.zeros(0, np.float32)

    @cached_property
    def expected(self) -> dict[str, float]:
        """The probe's likeliest terms, likeliest first, with their chances of being used."""
        if not self.probe:
            return {}
        best = best_places(self.logits, _CONCEPTS_WEIGHED)
        return dict(
            zip((self.probe.terms[at] for at in best), sigmoid(self.logits[best]).tolist(), strict=True)
        )

    @cached_property
    def of_picture(self) -> list[float]:
        """How clear the picture is: to the concepts, to the probe, and in its form."""
        expected = list(self.expected.values())
        return [
            self.shares[self.subject],
            20 * self._best_cosine - 2,
            sum(expected[:10]) / 10,
            self.form.name == "photo",
            self.form.has_subject,
            20 * (self.form.best_other - self._best_cosine),
            self.subject.kind == "person",
        ]

    def of_term(self, term: str) -> list[float]:
        """Whether the probe knows a term, how likely it is here, and how much likelier than usual."""
        if not self.probe or (place := self.probe.places.get(term)) is None:
            return [0, 0, 0]
        logit = float(self.logits[place])
        return [1, logit / 3, (logit - float(self.probe.bias[place])) / 3]

    def usual(self, name: str) -> float:
        """Return the share of pictures whose captions use a name, or 0 if the probe does not know it."""
        place = self.probe.places.get(name.replace(" ", "+")) if self.probe else None
        return float(sigmoid(self.probe.bias[place])) if self.probe and place is not None else 0.0

    def of_words(self, words: Sequence[str]) -> list[float]:
        """Measure a name by its least likely word, and by its last two words together."""
        return [*min(map(self.of_term, words)), *self.of_term("+".join(words[-2:]))]

    def of_concept(self, concept: Concept | None) -> list[float]:
        if concept is None:
            return [0] * 10
        own, family = self.shares.get(concept, 0), self.family_shares.get(concept, 0)
        return [
            1,
            own,
            family,
            math.log(family + _TINY_SHARE) / 4,
            20 * (float(self.match.cosines[self.index.places[concept.name]]) - self._best_cosine),
            concept.frequency - 4,
            math.log(family_sizes()[concept.name]) / 4,
            concept.kind == "person",
            concept.kind in ("animal", "plant"),
            concept.kind in ("place", "activity"),
        ]

    def of_directions(self, directions: np.ndarray) -> np.ndarray:
        """Measure any texts, by their unit vectors, against the concepts and against a typical photo."""
        cosines, others = np.vecdot(directions, self.match.vector), self.match.cosines
        leads = cosines, cosines - self._best_cosine, cosines - np.vecdot(directions, self.index.typical)
        return np.stack(
            [*(20 * each for each in leads), (cosines - others.mean()) / others.std() / 3], axis=1
        )

    @cached_property
    def _best_cosine(self) -> float:
        return float(self.match.cosines.max())


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(logits / 2)) / 2
