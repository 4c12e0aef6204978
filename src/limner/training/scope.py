"""Finds which pictures get a name from a fine-tuned model, and which its own network is to caption."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from limner.concepts.subjects import Space
from limner.config import BackboneConfig, Subject
from limner.encoder.images import FEATURE_NAMES, Embedding, unit_length
from limner.english.names import Names, find_subjects
from limner.english.wording import split_words
from limner.english.words import DETERMINERS
from limner.environment import Engine
from limner.errors import UsageError
from limner.loading.models import Model, concept_index, image_encoder
from limner.observation import Observation
from limner.options import CaptionOptions
from limner.store.feature_cache import read_blank, read_features
from limner.store.model_folder import BUILT_IN, TEXT_BRIDGE, StoredModel, open_model
from limner.text import name_some
from limner.training import subjects
from limner.training.corpus import FEW_ITEMS
from limner.training.samples import Sample, evenly_spaced
from limner.training.settings import Recipe
from limner.writers.finetune import FinetuneWriter

log = logging.getLogger(__name__)

_MOST_ITEMS = 2000
_MARGIN = 0.1  # A new picture may be this much less like the training items than they are like each other.
# Few items cannot teach pictures at large, however varied they are. Photos of one kind of scene are about
# this alike. Whitening parts them further, but clips keep more in common.
_LEAST_FOR_FEW, _LEAST_FOR_FEW_WHITENED_IMAGES = 0.55, 0.37
_LEAST_FOR_ENGLISH = 0.3  # Below this, the general model says it better, and in the same language.
_MOST_WHITENED = 0.6  # Photos from one sitting are so alike that a new place would fall outside the margin.
_SHRINKAGE = 0.3  # of the mean variance; it keeps the whitening from blowing up noise
_PHOTOS_TO_DESCRIBE = 8


def has_scope(samples: Sequence[Sample], recipe: Recipe) -> bool:
    """Whether the initial model is to go on captioning the pictures that are unlike these."""
    is_possible = recipe.backbone.frozen and all(sample.kind != "text" for sample in samples)
    if recipe.train.keep_init and not is_possible:
        log.info("With captions alone or a backbone that trains, the new model captions every picture")
    return recipe.train.keep_init and is_possible


class Scope:
    """Studies the training samples once, and fits a `FinetuneWriter`'s arrays to all of them or to some."""

    def __init__(self, samples: Sequence[Sample], recipe: Recipe, initial: StoredModel, device: str) -> None:
        self.general = Model(initial, image_encoder(initial.config.backbone, Engine(device, "torch", "fp32")))
        self._backbone, self._first = initial.config.backbone, _first_model(initial)
        writer = self.general.writer
        self._first_writer = writer.first if isinstance(writer, FinetuneWriter) else writer
        self._samples = list({sample.digest: sample for sample in samples}.values())
        self._numbers = {sample.digest: number for number, sample in enumerate(self._samples)}
        self._captions: list[list[str]] = [[] for _ in self._samples]
        for sample in samples:
            self._captions[self._numbers[sample.digest]] += sample.captions
        self._is_few = len(self._samples) < FEW_ITEMS

        self._feature = recipe.model.inputs[0]
        self._space = _space(initial, self._feature)
        self._directions: dict[int, np.ndarray] = {}
        self._names = self._find_names(recipe)
        self.subjects = tuple(map(self._describe, self._names.mentions))
        self._has_names = self._is_few and (
            self._names.are_english if self.subjects else _open_with_names(self._captions, initial)
        )
        if self.subjects:
            log.info("Subjects: %s", name_some([each.mention for each in self.subjects], 20))
            groups = self._groups(range(len(self._samples)))
            subjects.warn_of_weak_subjects({k: self._photos(v) for k, v in groups.items()}, self.subjects)
        self.arrays = self.fit(self._samples)

    def names_of(self, sample: Sample) -> tuple[str, ...]:
        return self._names.by_picture[self._numbers[sample.digest]]

    def observe(self, samples: Sequence[Sample]) -> list[Observation]:
        return self.general.observe([_embedding(each, self._backbone) for each in samples])

    def fit(self, samples: Sequence[Sample]) -> dict[str, np.ndarray]:
        numbers = list(dict.fromkeys(self._numbers[sample.digest] for sample in samples))
        groups = self._groups(numbers)
        # From a few photos a network can only recite their settings, so the general model writes of those.
        if self._is_few and self._names.are_english:
            numbers = [each for each in numbers if not self._names.by_picture[each]]
        items = self._photos(evenly_spaced(numbers, _MOST_ITEMS))
        arrays = {
            "mean": self._space.mean,
            "items": items.astype(np.float16),
            "least_cosine": np.array([self._least_cosine(items)], np.float32),
            "has_names": np.array([self._has_names]),
        }
        if self._space.whitening is not None:
            arrays["whitening"] = self._space.whitening.astype(np.float16)
        if groups:
            arrays |= subjects.fit_recogniser(
                {names: self._photos(members) for names, members in groups.items()},
                {names: self._grids(members) for names, members in groups.items()},
                list(self._names.mentions),
            )
        return arrays

    def _least_cosine(self, items: np.ndarray) -> float:
        is_whitened = self._space.whitening is not None
        floor = _LEAST_FOR_ENGLISH if self._names.are_english and is_whitened else -1.0
        if len(items) < FEW_ITEMS:
            is_lower = is_whitened and self.general.kind == "image"
            floor = _LEAST_FOR_FEW_WHITENED_IMAGES if is_lower else _LEAST_FOR_FEW
        nearest = (items @ items.T - 2 * np.eye(len(items))).max(axis=1, initial=-1)
        ceiling = _MOST_WHITENED if is_whitened else 1.0
        return float(np.clip(np.percentile(nearest, 5) - _MARGIN, floor, ceiling)) if len(items) else 1.0

    def _find_names(self, recipe: Recipe) -> Names:
        """The limits for likeness are those of the built-in backbone, and a checked model must write."""
        given, none = recipe.text.names, Names({}, [()] * len(self._samples), False)
        is_built_in = self._backbone == open_model(BUILT_IN["image"]).config.backbone
        if not (is_built_in and self._first.config.decoding.check and self._feature == "pooled"):
            if given:
                raise UsageError("text.names needs a built-in model to start from, or a fine-tune of one")
            return none

        def shows(number: int, word: str) -> bool:
            return self.observe([self._samples[number]])[0].is_likely(word)

        found = find_subjects(self._captions, subjects.lexicon_of(self._first), shows, given)
        none = replace(none, are_english=found.are_english)
        if given:
            if missing := found.lacks(given):
                raise UsageError(
                    f"text.names: no training caption has {name_some(missing)}; check the spelling"
                )
            return found
        # A large set is about its names only if many pictures have one. Any set has the odd "Nike".
        named = [number for number, names in enumerate(found.by_picture) if names]
        if not recipe.text.find_names or (not self._is_few and 4 * len(named) < len(self._samples)):
            return none
        # A word that marks every picture, whatever it shows, is a trigger word.
        is_everywhere = len(found.mentions) == 1 and len(named) == len(self._samples) > 3
        photos = self._photos(evenly_spaced(named, subjects.MOST_PHOTOS))
        return none if is_everywhere and not subjects.hang_together(photos) else found

    def _describe(self, name: str) -> Subject:
        numbers = [number for number, names in enumerate(self._names.by_picture) if name in names]
        alone = [each for each in numbers if len(self._names.by_picture[each]) == 1]
        chosen = evenly_spaced(alone or numbers, _PHOTOS_TO_DESCRIBE)
        seen = self.observe([self._samples[each] for each in chosen])
        captions = [caption for each in chosen for caption in self._captions[each]]
        written = self._first_writer.write(seen, CaptionOptions(check=False))
        drafts = [each.found[0] for each in written if each.found]
        return subjects.describe_subject(self._names.mentions[name], seen, captions, drafts)

    def _groups(self, numbers: Sequence[int]) -> dict[tuple[str, ...], list[int]]:
        groups = defaultdict(list)
        for each in numbers:
            if names := self._names.by_picture[each]:
                groups[names].append(each)
        return {names: evenly_spaced(members, subjects.MOST_PHOTOS) for names, members in groups.items()}

    def _photos(self, numbers: Sequence[int]) -> np.ndarray:
        for each in set(numbers) - set(self._directions):
            features = read_features(self._samples[each].file, [self._feature])
            self._directions[each] = self._space.direction(features[self._feature])
        return np.array([self._directions[each] for each in numbers]).reshape(-1, len(self._space.mean))

    def _grids(self, numbers: Sequence[int]) -> list[np.ndarray]:
        chosen = evenly_spaced(numbers, _PHOTOS_TO_DESCRIBE)
        return [read_features(self._samples[each].file, ["grid"])["grid"] for each in chosen]


def _first_model(model: StoredModel) -> StoredModel:
    return _first_model(model.general) if model.general else model


def _embedding(sample: Sample, backbone: BackboneConfig) -> Embedding:
    assert isinstance(sample.file, Path) and sample.kind != "text"
    features = read_features(sample.file, FEATURE_NAMES)
    return Embedding(features, backbone, sample.kind, None, 0, bool(read_blank(sample.file)))


def _space(initial: StoredModel, feature: str) -> Space:
    """Learn how ordinary pictures vary from a text bridge, which makes one up for each concept."""
    config, first = initial.config, _first_model(initial)
    mean = initial.read_weights()[f"inputs.{feature}.mean"].astype(np.float32)
    if not (feature == "pooled" and config.model.concepts and (first.folder / TEXT_BRIDGE).is_file()):
        return Space(mean)
    if config.backbone.tuned:
        return Space(mean)
    bridge = {name: values.astype(np.float32) for name, values in first.read_weights(TEXT_BRIDGE).items()}
    index = concept_index(config.backbone, Engine("cpu").resolved())
    texts = unit_length(np.stack([index.embedding(each) for each in index.concepts]))
    pictures = unit_length(texts @ bridge["pooled_weight"] + bridge["pooled_bias"])
    between = np.cov(pictures.T)
    within = bridge["pooled_item_noise"].T @ bridge["pooled_item_noise"]
    # Clips share a look, of blur and blocks, that more or less of each has. It says nothing of the subject.
    look = pictures.mean(axis=0) - mean
    covariance = between + within * np.trace(between) / np.trace(within) + np.outer(look, look)
    variances, axes = np.linalg.eigh(covariance)
    whitening = (axes / np.sqrt(variances.clip(min=0) / variances.mean() + _SHRINKAGE)).T
    return Space(pictures.mean(axis=0), np.ascontiguousarray(whitening, np.float16).astype(np.float32))


def _open_with_names(pictures: Sequence[Sequence[str]], initial: StoredModel) -> bool:
    """Whether most captions are English sentences that open on a word of their own, as "sks dog on a bed"."""
    captions = [caption for each in pictures for caption in each]
    in_lower_case = {word for caption in captions for word in caption.split() if word.islower()} | DETERMINERS
    count = 0
    for caption in captions:
        words = split_words(caption)
        known = sum(len(tokens) == 1 for tokens in initial.tokenizer.encode(words))
        is_english = known > len(words) / 2 and not DETERMINERS.isdisjoint(words)
        count += is_english and any(word.lower() not in in_lower_case for word in caption.split()[:3])
    return count > len(captions) / 2
