"""Caption metrics, in Python and NumPy."""

from limner.metrics.cider import CiderD
from limner.metrics.ptb import tokenize
from limner.metrics.scoring import Scores, choose_metrics, score

__all__ = ["CiderD", "Scores", "choose_metrics", "score", "tokenize"]
