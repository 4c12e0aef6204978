"""One picture's embedding against every concept and form. This is the only large product for a picture."""

from functools import cached_property

import numpy as np

from limner.concepts.forms import BLANK, find_form
from limner.concepts.index import ConceptIndex


class Match:
    """Takes the picture's unit vector, and its `cosines` if they were computed with a batch's."""

    def __init__(
        self,
        vector: np.ndarray,
        index: ConceptIndex,
        is_blank: bool = False,
        cosines: np.ndarray | None = None,
    ) -> None:
        self.vector, self.index = vector, index
        self.cosines = index.cosines(vector[None])[0] if cosines is None else cosines
        self.form = BLANK if is_blank else find_form(index.forms @ vector, float(self.cosines.max()))

    @cached_property
    def scores(self) -> np.ndarray:
        return self.index.scores_from(self.cosines[None])[0]
