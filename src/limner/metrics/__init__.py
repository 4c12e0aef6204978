"""Caption metrics that equal the official COCO scorer's, in Python and NumPy."""

from limner.metrics.cider import CiderD
from limner.metrics.ptb import tokenize
from limner.metrics.scores import Comparison, Scores
from limner.metrics.scoring import score

__all__ = ["CiderD", "Comparison", "Scores", "score", "tokenize"]
