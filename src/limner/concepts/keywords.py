"""Chooses keywords for an embedding, from the shipped list of concepts or from a user's own vocabulary."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from limner.concepts.index import ConceptIndex, best_places
from limner.encoder.images import Embedding
from limner.encoder.texts import TextEncoder, has_text_tower
from limner.english.concepts import all_concepts
from limner.errors import UsageError

_MARGIN = 0.04  # A keyword's score must be this close to the best one's.


class KeywordPicker:
    """Picks keywords for one backbone's embeddings. The text tower is loaded only for a user's vocabulary."""

    def __init__(self, text_encoder: TextEncoder, index: Callable[[], ConceptIndex]) -> None:
        self._backbone, self._index = text_encoder.config, index
        self._vocabulary_vectors = lru_cache(maxsize=8)(text_encoder.cached_directions)

    def check(self) -> None:
        """Raise UsageError unless the backbone can give keywords."""
        if self._backbone.tuned or not has_text_tower(self._backbone):
            raise UsageError(
                f"keywords need a frozen SigLIP backbone, and this model's is {self._backbone.name}"
            )

    def pick(self, embedding: Embedding, count: int, vocabulary: Sequence[str]) -> tuple[str, ...]:
        """Return at most `count` keywords, best first. Any that fit far worse than the best are left out."""
        if embedding.is_blank and not vocabulary:
            return ()
        names = vocabulary or list(all_concepts())
        if vocabulary:
            scores = self._vocabulary_vectors(tuple(vocabulary)) @ embedding.vector
        else:
            [scores] = self._index().scores(embedding.vector[None])
        best = best_places(scores, count)
        return tuple(names[place] for place in best if scores[place] >= scores[best[0]] - _MARGIN)
