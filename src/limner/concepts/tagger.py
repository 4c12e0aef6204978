"""Chooses keywords, by two small networks that `scripts/fit_tagger.py` fits to verdicts.

One rates listed names, and the other any text, such as the entries of a user's vocabulary.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from limner.concepts.evidence import Evidence, sigmoid
from limner.concepts.forms import BLANK
from limner.concepts.matching import Aim
from limner.concepts.reviewer import table_rows
from limner.english.concepts import LIST, are_related, concepts_by_name
from limner.english.wording import split_words

_CONCEPTS_RATED, _EXACT_NAMES = 16, 5


class Tagger:
    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._weights = {name: values.astype(np.float32) for name, values in arrays.items()}
        self.places = table_rows(arrays["names"])
        self._least, self._least_for_subject = self._weights["least"].tolist()

    def keywords(self, evidence: Evidence, count: int) -> tuple[str, ...]:
        """Return at most `count` names that are likely to be true, and say no thing twice."""
        if evidence.form is BLANK:
            return ()
        names = listed_names(evidence)
        chances = dict(zip(names, self.chances(evidence, names).tolist(), strict=True))
        # A name that fits many pictures, as "white" does, says less of this one.
        ranked = sorted(names, key=lambda each: evidence.usual(each) - chances[each])
        # The exact name of the subject is worth more than any other keyword, so it need not be as sure.
        exact = [
            each.name
            for each in list(evidence.shares)[:_EXACT_NAMES]
            if chances[each.name] >= self._least_for_subject
        ]
        chosen: list[str] = []
        for name in [*exact, *(each for each in ranked if chances[each] >= self._least)]:
            if len(chosen) < count and _adds_to(chosen, name):
                chosen.append(name)
        return tuple(chosen or ranked[:1])

    def own_keywords(
        self,
        evidence: Evidence,
        lines: Sequence[Sequence[str]],
        directions: np.ndarray,
        aims: Sequence[Aim],
        count: int,
        always_best: bool,
    ) -> tuple[str, ...]:
        """Choose at most one entry of each line, and none that is in doubt. Each has a direction and an aim.

        The network is sure only of common English words, such as "outdoors". So an entry also counts if a
        search for it would find the picture, which holds for rare names and in other languages.
        """
        entries = [entry for line in lines for entry in line]
        chances = sigmoid(self._logits("own", entries, own_features(evidence, entries, directions)))
        margins = np.array([each.margin(evidence.match.vector) for each in aims])
        is_given = ((margins >= 0) | (chances >= self._least)) & (evidence.form is not BLANK)
        is_given[margins.argmax()] |= always_best
        chosen: list[str] = []
        for entry in (entries[at] for at in np.argsort(-margins, kind="stable") if is_given[at]):
            if len(chosen) == count:
                break
            if not any(entry in line and not set(line).isdisjoint(chosen) for line in lines):
                chosen.append(entry)
        return tuple(chosen)

    def chances(self, evidence: Evidence, names: Sequence[str]) -> np.ndarray:
        """Return each name's chance of being true of the picture."""
        return sigmoid(self._logits("listed", names, listed_features(evidence, names)))

    def _logits(self, network: str, names: Sequence[str], features: np.ndarray) -> np.ndarray:
        rows = [self.places.get(each.lower(), 0) for each in names]
        return forward(self._weights, network, rows, features).mean(axis=0)


def forward(weights: Mapping[str, Any], network: str, rows: Any, features: Any) -> Any:
    """Return logits [members, names] of an ensemble, in NumPy or, for fitting, in PyTorch."""
    hidden = (features @ weights[f"{network}_in"] + weights[f"{network}_table"][:, rows]).clip(min=0)
    return (hidden @ weights[f"{network}_out"])[..., 0]


def listed_names(evidence: Evidence) -> list[str]:
    """Return the best concepts, their ancestors, and the tags that the probe expects."""
    families = sorted(evidence.family_shares, key=evidence.family_shares.__getitem__, reverse=True)
    concepts = [
        *list(evidence.shares)[:_EXACT_NAMES],
        *(each for each in families[:_CONCEPTS_RATED] if each.parent),
    ]
    tags = (_tags()[term] for term in evidence.expected if term in _tags())
    return list(dict.fromkeys([*(each.name for each in concepts), *tags]))


def listed_features(evidence: Evidence, names: Sequence[str]) -> np.ndarray:
    rows = []
    for name in names:
        concept = concepts_by_name().get(name.lower())
        words = split_words(name) or [name]
        rows.append(
            [*evidence.of_words(words), *evidence.of_concept(concept), len(words) > 1, *evidence.of_picture]
        )
    return np.array(rows, np.float32)


def own_features(evidence: Evidence, entries: Sequence[str], directions: np.ndarray) -> np.ndarray:
    rows = [[*evidence.of_words(split_words(each) or [each]), *evidence.of_picture] for each in entries]
    return np.concatenate([rows, evidence.of_directions(directions)], axis=1, dtype=np.float32)


def _adds_to(chosen: Sequence[str], name: str) -> bool:
    """A concept may join one broader or narrower name. Any other keyword must bring a word of its own."""
    concepts = concepts_by_name()
    others = [concepts[each.lower()] for each in chosen if each.lower() in concepts]
    if (concept := concepts.get(name.lower())) and (
        relatives := [each for each in others if are_related(concept, each)]
    ):
        return len(relatives) == 1 and concept not in relatives
    return not any(_stems(name) <= _stems(each) for each in chosen)


def _stems(name: str) -> set[str]:
    return {word.removesuffix("s") for word in split_words(name)}


@cache
def _tags() -> dict[str, str]:
    """Map each of the probe's terms that makes a keyword to that keyword."""
    lines = LIST.with_name("tags.txt").read_text(encoding="utf-8").splitlines()
    rows = [line.split(", ") for line in lines if line and not line.startswith("#")]
    return {term.replace(" ", "+"): row[0] for row in rows for term in row}
