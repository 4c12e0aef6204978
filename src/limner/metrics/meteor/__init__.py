"""METEOR 1.5 for English (Denkowski and Lavie 2014), with the official scorer's word lists and no Java."""

from limner.metrics.meteor.lexicon import meteor_folder, meteor_is_installed
from limner.metrics.meteor.scorer import meteor_from, meteor_statistics

__all__ = ["meteor_folder", "meteor_from", "meteor_is_installed", "meteor_statistics"]
