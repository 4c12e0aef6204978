"""Turns a query into a direction to search along, and the least score at which a picture matches it well.

No one cosine can be that limit. Letters that mean nothing are a little like every picture, a word such as
"water" is seldom what a picture is mostly about, and a large library has more chance likenesses. So the limit
is a linear function of the query and of the library's size, which scripts/fit_matching.py fits.
"""

import json
import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from limner.concepts.index import ConceptIndex
from limner.concepts.word_probe import WordProbe, terms_of
from limner.english.wording import split_words
from limner.english.words import DETERMINERS

WEIGHTS = Path(__file__).with_suffix(".json")
# The word probe's log odds count for this much cosine, from this many on.
PROBE_SHARE, _USUAL_LOG_ODDS = 0.012, -1.5
_GOOD_FOR_PICTURE = 0.75  # One random pair of photos in a hundred has this cosine.
GOOD_IF_UNFITTED = 0.1  # for another backbone
TAGGING_AS_AMONG = 30  # A vocabulary's entry must match as well as in a search among so many pictures.
LARGEST_FITTED = 1000  # Among more pictures, those of one subject are no less like its name.


class Aim(NamedTuple):
    """A picture's score is the product of its unit vector with `direction`, plus `offset`."""

    direction: np.ndarray
    offset: float = 0.0
    least_good: float = _GOOD_FOR_PICTURE

    def margin(self, pictures: np.ndarray) -> np.ndarray:
        """Return how far each unit vector lies above the limit of a good match."""
        return np.vecdot(pictures, self.direction) + self.offset - self.least_good


def fitted_aim(vector: np.ndarray, text: str, probe: WordProbe, index: ConceptIndex, pictures: int) -> Aim:
    """Return the aim of a text with this embedding, for a library of so many pictures."""
    aim, kind = with_probe(vector, text, probe)
    return aim._replace(least_good=float(np.dot(_weights()[kind], features_of(vector, index, pictures))))


def with_probe(vector: np.ndarray, text: str, probe: WordProbe) -> tuple[Aim, str]:
    """The probe knows when people use a common word of a picture, even for what is in the background."""
    words = [word for word in split_words(text) if word not in DETERMINERS]
    term = "+".join(words)
    if term not in terms_of(words) or term not in probe.places:
        return Aim(vector), "text"
    slope, intercept = probe.line(term)
    return Aim(vector + PROBE_SHARE * slope, PROBE_SHARE * (intercept - _USUAL_LOG_ODDS)), "word"


def features_of(vector: np.ndarray, index: ConceptIndex, pictures: int) -> list[float]:
    """How like a typical photo a query is, how like all names, and the nearest, and the library's size."""
    [cosines] = index.cosines(vector[None])
    size = math.log(min(max(pictures, 10), LARGEST_FITTED))
    return [float(vector @ index.typical), float(cosines.mean()), float(cosines.max()), size, 1]


@cache
def _weights() -> dict[str, list[float]]:
    return json.loads(WEIGHTS.read_text(encoding="utf-8"))
