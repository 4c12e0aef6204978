"""Chooses keywords for a picture, from the shipped list of concepts or from a user's own vocabulary."""

from collections.abc import Sequence

import numpy as np

from limner.concepts.forms import BLANK
from limner.concepts.index import best_places
from limner.concepts.match import Match
from limner.english.concepts import all_concepts

_MARGIN = 0.04  # A keyword's score must be this close to the best one's.


def listed_keywords(match: Match, count: int) -> tuple[str, ...]:
    return () if match.form is BLANK else best_keywords(list(all_concepts()), match.scores, count)


def best_keywords(names: Sequence[str], scores: np.ndarray, count: int) -> tuple[str, ...]:
    """Return at most `count` names, best first. Any that fit far worse than the best are left out."""
    best = best_places(scores, count)
    return tuple(names[place] for place in best if scores[place] >= scores[best[0]] - _MARGIN)
