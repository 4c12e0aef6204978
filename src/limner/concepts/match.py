"""One picture's embedding against every concept and form. This is the only large product for a picture."""

from functools import cached_property

import numpy as np

from limner.concepts.forms import BLANK, find_form
from limner.concepts.index import ConceptIndex
from limner.encoder.images import unit_length


class Match:
    """Takes the picture's unit vector."""

    def __init__(self, vector: np.ndarray, index: ConceptIndex, is_blank: bool = False) -> None:
        self.vector, self.index = vector, index
        [self.cosines] = index.cosines(vector[None])
        self.form = BLANK if is_blank else find_form(index.forms @ vector, float(self.cosines.max()))
        self.is_drawn = self.form.has_subject and self.form.name != "photo"

    @cached_property
    def scores(self) -> np.ndarray:
        return self.index.scores_from(self.cosines[None])[0]

    @cached_property
    def depicted(self) -> np.ndarray:
        """The vector without its style, so that a cartoon of a dog matches "dog" and not "clip art"."""
        if not self.is_drawn:
            return self.vector
        style = unit_length(self.index.forms[self.form.row] - self.index.forms[0])
        return unit_length(self.vector - (self.vector @ style) * style)

    @cached_property
    def depicted_scores(self) -> np.ndarray:
        return self.index.scores(self.depicted[None])[0] if self.is_drawn else self.scores
