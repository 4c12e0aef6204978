"""One picture's embedding against every concept and form. This is the only large product for a picture."""

from functools import cached_property

import numpy as np

from limner.concepts.forms import BLANK, find_form
from limner.concepts.index import ConceptIndex


class Match:
    """Takes the picture's unit vector."""

    def __init__(self, vector: np.ndarray, index: ConceptIndex, is_blank: bool = False) -> None:
        self.vector, self.index = vector, index
        [self.cosines] = index.cosines(vector[None])
        self.form = BLANK if is_blank else find_form(index.forms @ vector, float(self.cosines.max()))

    @cached_property
    def scores(self) -> np.ndarray:
        return self.index.scores_from(self.cosines[None])[0]
