"""Says how like a query a picture must be to match it well."""

import numpy as np

from limner.encoder.texts import TextEncoder

GOOD_FOR_PICTURE = 0.75  # One random pair of photos in a hundred has this cosine.


def least_good(encoder: TextEncoder, query: np.ndarray) -> float:
    return 0.1
