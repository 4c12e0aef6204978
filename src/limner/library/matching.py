"""Turns a query into a direction to search along, and the least score at which a picture matches it well.

No one cosine can be that limit. Letters that mean nothing are a little like every picture, a word such as
"water" is seldom what a picture is mostly about, and a large library has more chance likenesses. So the limit
is a linear function of the query and of the library's size, which scripts/fit_matching.py fits.
"""

import json
import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from limner.concepts.index import ConceptIndex
from limner.concepts.word_probe import WordProbe, terms_of
from limner.encoder.texts import TextEncoder
from limner.english.wording import split_words
from limner.english.words import DETERMINERS
from limner.loading.judges import open_tagger
from limner.loading.models import concept_index

WEIGHTS = Path(__file__).with_suffix(".json")
# The word probe's log odds count for this much cosine, from this many on.
PROBE_SHARE, _USUAL_LOG_ODDS = 0.012, -1.5
_GOOD_FOR_PICTURE = 0.75  # One random pair of photos in a hundred has this cosine.
_GOOD_IF_UNFITTED = 0.1  # for another backbone
LARGEST_FITTED = 1000  # Among more pictures, those of one subject are no less like its name.


class Aim(NamedTuple):
    """A picture's score is the product of its unit vector with `direction`, plus `offset`."""

    direction: np.ndarray
    offset: float = 0.0
    least_good: float = _GOOD_FOR_PICTURE


def aims_at(encoder: TextEncoder, texts: Sequence[str], pictures: int) -> list[Aim]:
    """Return the aim of each text, for a library of so many pictures."""
    vectors = encoder.cached_directions(texts)
    if (probe := open_tagger(encoder.config)[1]) is None:
        return [Aim(each, least_good=_GOOD_IF_UNFITTED) for each in vectors]
    index, aims = concept_index(encoder.config, encoder.engine), []
    for text, vector in zip(texts, vectors, strict=True):
        aim, kind = with_probe(vector, text, probe)
        aims.append(
            aim._replace(least_good=float(np.dot(_weights()[kind], features_of(vector, index, pictures))))
        )
    return aims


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
