"""Chooses keywords for an embedding, from the shipped list of concepts or from a user's own vocabulary."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from limner.config import BackboneConfig
from limner.encoder.checkpoints import find_checkpoint
from limner.encoder.images import Embedding, unit_length
from limner.encoder.texts import TextEncoder, has_text_tower
from limner.errors import UsageError
from limner.progress import track
from limner.store.feature_cache import read_features

# Each line has a name, its kind and its Zipf frequency. scripts/build_concepts.py writes it.
CONCEPTS = Path(__file__).with_name("concepts.tsv")

_FREQUENCY_WEIGHT = 0.006  # A name that is ten times as common gains this much cosine.
_MARGIN = 0.04  # A keyword's score must be this close to the best one's.
_SMALL_VOCABULARY = 256  # A longer one is kept in the feature cache, because it takes long to embed.


def embeddings_file(backbone: BackboneConfig) -> Path:
    return CONCEPTS.with_name(f"{backbone.name.partition('/')[2]}.safetensors")


class Concepts:
    """The shipped list, with its embeddings in one backbone's text tower."""

    def __init__(self, backbone: BackboneConfig) -> None:
        rows = [line.split("\t") for line in CONCEPTS.read_text(encoding="utf-8").splitlines()]
        self.names, kinds, frequencies = zip(*rows, strict=True)
        self._is_animal = np.array(kinds) == "animal"
        self._is_person = np.array(kinds) == "person"
        self._priors = _FREQUENCY_WEIGHT * np.array(frequencies, np.float32)
        stored = load_file(embeddings_file(backbone))
        self._vectors = stored["codes"] * stored["scales"] + stored["mean"]

    def scores(self, vector: np.ndarray) -> np.ndarray:
        """Score each name against a picture's unit vector. A name that must not be offered gets -inf."""
        scores = self._vectors @ vector + self._priors
        # A person must never be given an animal's name, so an animal has to fit better than any person does.
        scores[self._is_animal & (scores <= scores[self._is_person].max())] = -np.inf
        return scores


class KeywordPicker:
    """Picks keywords for one backbone's embeddings. The text tower is loaded only for a user's vocabulary."""

    def __init__(self, text_encoder: TextEncoder) -> None:
        self._text_encoder = text_encoder
        self._vocabulary_vectors = lru_cache(maxsize=8)(self._embed)

    def check(self, vocabulary: Sequence[str]) -> None:
        """Raise UsageError unless the backbone can give keywords, from `vocabulary` if there is one."""
        backbone = self._text_encoder.config
        if backbone.tuned or not has_text_tower(backbone):
            raise UsageError(f"keywords need a frozen SigLIP backbone, and this model's is {backbone.name}")
        is_shipped = find_checkpoint(backbone.name, backbone.revision) and embeddings_file(backbone).is_file()
        if not (vocabulary or is_shipped):
            raise UsageError(f"no list of keywords ships for {backbone.name}; give your own as --vocabulary")

    def pick(self, embedding: Embedding, count: int, vocabulary: Sequence[str]) -> tuple[str, ...]:
        """Return at most `count` keywords, best first. Any that fit far worse than the best are left out."""
        names = vocabulary or self._concepts.names
        if vocabulary:
            scores = self._vocabulary_vectors(tuple(vocabulary)) @ embedding.vector
        else:
            scores = self._concepts.scores(embedding.vector)
        best = np.argsort(-scores, kind="stable")[:count]
        return tuple(names[place] for place in best if scores[place] >= scores[best[0]] - _MARGIN)

    @cached_property
    def _concepts(self) -> Concepts:
        return Concepts(self._text_encoder.config)

    def _embed(self, vocabulary: tuple[str, ...]) -> np.ndarray:
        if len(vocabulary) <= _SMALL_VOCABULARY:
            return self._text_encoder.directions(vocabulary)
        entries = track(self._text_encoder.cache_texts(vocabulary), "Vocabulary", len(vocabulary))
        return unit_length(np.stack([read_features(entry, ["text"])["text"] for entry in entries]))
