"""Scores pictures against the embeddings of the concepts and of the forms. It needs no text tower."""

import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from limner.concepts.forms import form_prompts
from limner.config import BackboneConfig
from limner.encoder.checkpoints import TINY_RANDOM, find_checkpoint
from limner.encoder.images import unit_length
from limner.encoder.texts import TextEncoder
from limner.english.concepts import Concept, all_concepts

log = logging.getLogger(__name__)

TEMPERATURE = 0.01  # Scores divided by this are logits, as in SigLIP's own training.
_FREQUENCY_WEIGHT = 0.005  # A name that is ten times as common gains this much cosine.
_TYPICAL_WEIGHT = 0.4  # Some names fit every photo a little, so each loses this share of its typical cosine.
_BLOCK, _FEW_PICTURES = 128, 24


class ConceptIndex:
    """The list's embeddings in one backbone's text tower, from the arrays that `embed_concepts` gives."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.concepts = list(all_concepts().values())
        self.places = {each.name: place for place, each in enumerate(self.concepts)}
        kinds = np.array([each.kind for each in self.concepts])
        self._is_animal, self._people = kinds == "animal", np.flatnonzero(kinds == "person")
        self._codes = arrays["codes"]
        self._scales, self._mean, self.forms = arrays["scales"], arrays["mean"], arrays["forms"]
        self.typical = arrays["typical"]  # the mean embedding of some photos
        frequencies = np.array([each.frequency for each in self.concepts], np.float32)
        self._priors = _FREQUENCY_WEIGHT * frequencies - _TYPICAL_WEIGHT * self.cosines(self.typical[None])[0]

    def distinction(self, concept: Concept) -> np.ndarray:
        """Return a concept's embedding, less the mean of them all."""
        return self._codes[self.places[concept.name]] * self._scales

    def embedding(self, concept: Concept) -> np.ndarray:
        return self.distinction(concept) + self._mean

    def cosines(self, pictures: np.ndarray) -> np.ndarray:
        """Compare unit vectors [pictures, width] with every concept."""
        scaled = pictures * self._scales
        # A block fits the processor's cache, and widening all the codes at once would slow the start.
        blocks = (
            self._codes[at : at + _BLOCK].astype(np.float32) for at in range(0, len(self._codes), _BLOCK)
        )
        # A matrix product wakes NumPy's threads, which then spin on the cores that the backbone needs.
        is_few = len(scaled) <= _FEW_PICTURES
        products = [np.vecdot(each, scaled[:, None]) if is_few else scaled @ each.T for each in blocks]
        return np.concatenate(products, axis=1) + np.vecdot(pictures, self._mean)[:, None]

    def scores(self, pictures: np.ndarray) -> np.ndarray:
        """Return [pictures, concepts]: the cosines, corrected for how likely each name is anyway."""
        return self.scores_from(self.cosines(pictures))

    def scores_from(self, cosines: np.ndarray) -> np.ndarray:
        # A person must never be given an animal's name, so an animal has to fit better than any person does.
        is_barred = self._is_animal & (cosines <= cosines[:, self._people].max(axis=1, keepdims=True))
        return np.where(is_barred, -np.inf, cosines + self._priors)

    def offer(self, scores: np.ndarray, count: int) -> tuple[list[list[Concept]], np.ndarray]:
        """Return each picture's best concepts, and the features by which a network reads them.

        The features are [pictures, 1, count, width + 1]: each concept's embedding, and then its logit.
        """
        best = best_places(scores, count)
        meanings = unit_length(self._codes[best] * self._scales) * np.float32(len(self._mean) ** 0.5)
        logits = np.take_along_axis(scores, best, axis=1)[..., None] / TEMPERATURE
        offered = [[self.concepts[place] for place in row] for row in best.tolist()]
        return offered, np.concatenate([meanings, logits], axis=-1, dtype=np.float32)[:, None]


def best_places(scores: np.ndarray, count: int) -> np.ndarray:
    """Return the places of the highest scores along the last axis, best first."""
    count = min(count, scores.shape[-1])
    places = np.sort(np.argpartition(scores, -count)[..., -count:])
    return np.take_along_axis(places, np.argsort(-np.take_along_axis(scores, places, -1), kind="stable"), -1)


def open_index(encoder: TextEncoder) -> ConceptIndex:
    """Read the shipped embeddings or, for another backbone, make them by way of the feature cache."""
    backbone = encoder.config
    if find_checkpoint(backbone.name, backbone.revision) and embeddings_file(backbone).is_file():
        return ConceptIndex(load_file(embeddings_file(backbone)))
    if backbone.name != TINY_RANDOM:
        log.info("No concepts ship for %s. Embedding them takes some minutes, once", backbone.name)
    return ConceptIndex(embed_concepts(encoder))


def embeddings_file(backbone: BackboneConfig) -> Path:
    return Path(__file__).with_name(f"{backbone.name.partition('/')[2]}.safetensors")


def embed_concepts(encoder: TextEncoder, photos: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """Embed the concepts in 8 bits, and the forms. `photos` has the unit vectors of some ordinary photos."""
    vectors = encoder.cached_directions([each.prompt for each in all_concepts().values()])
    forms = np.stack([encoder.cached_directions(each).mean(axis=0) for each in form_prompts()])
    # All texts share a large common direction. Storing it apart leaves the 8 bits for their differences.
    mean = vectors.mean(axis=0)
    scales = np.abs(vectors - mean).max(axis=0) / 127
    codes = ((vectors - mean) / scales).round().astype(np.int8)
    typical = np.zeros_like(mean) if photos is None else photos.mean(axis=0)
    return {"codes": codes, "scales": scales, "mean": mean, "forms": forms, "typical": typical}
