"""Finds which pictures a fine-tuned model is to caption itself, and reports what it does with the others."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from limner.captions import Caption
from limner.encoder.images import Embedding
from limner.english.concepts import Concept, lineage
from limner.english.wording import split_words
from limner.english.words import DETERMINERS
from limner.environment import Engine
from limner.loading.models import Model, concept_index, image_encoder
from limner.options import CaptionOptions
from limner.pipeline import describe
from limner.store.feature_cache import read_features
from limner.store.model_folder import TEXT_BRIDGE, StoredModel, open_model
from limner.training.bridge import TextBridge
from limner.training.samples import Sample, evenly_spaced
from limner.training.settings import Recipe
from limner.writers.finetune import OWN, direction

log = logging.getLogger(__name__)

_MOST_ITEMS = 2000
_MARGIN = 0.1  # A new picture may be this much less like the training items than they are like each other.
_FEW_ITEMS = 200  # Fewer than this cannot teach pictures at large, however varied they are.
_LEAST_FOR_FEW = 0.55  # Photos of one kind of scene are about this alike, and those of one pet 0.8.
_STAND_INS = 150


def fit_scope(
    samples: Sequence[Sample], recipe: Recipe, initial: StoredModel
) -> dict[str, np.ndarray] | None:
    """Return the arrays of a `FinetuneWriter`, or None if the new model is to caption every picture."""
    if not recipe.train.keep_init:
        return None
    if not recipe.backbone.frozen or any(sample.kind == "text" for sample in samples):
        log.info("With captions alone or a backbone that trains, the new model captions every picture")
        return None
    name = recipe.model.inputs[0]
    mean = initial.read_weights()[f"inputs.{name}.mean"].astype(np.float32)
    distinct = evenly_spaced(list({sample.digest: sample for sample in samples}.values()), _MOST_ITEMS)
    items = np.stack([direction(read_features(each.file, [name])[name], mean) for each in distinct])
    cosines = items @ items.T - 2 * np.eye(len(items))
    least = np.percentile(cosines.max(axis=1), 5) - _MARGIN
    is_few = len(items) < _FEW_ITEMS
    return {
        "mean": mean,
        "items": items.astype(np.float16),
        "least_cosine": np.array([max(least, _LEAST_FOR_FEW) if is_few else least], np.float32),
        "has_names": np.array([is_few and _are_sentences_with_names(samples, initial)]),
    }


def _are_sentences_with_names(samples: Sequence[Sample], initial: StoredModel) -> bool:
    """Whether most captions are English sentences that name their subject, as "Rex the dog on a bed" does."""
    captions = [caption for sample in samples for caption in sample.captions]
    in_lower_case = {word for caption in captions for word in caption.split() if word.islower()} | DETERMINERS
    count = 0
    for caption in captions:
        words = split_words(caption)
        known = sum(len(tokens) == 1 for tokens in initial.tokenizer.encode(words))
        is_english = known > len(words) / 2 and not DETERMINERS.isdisjoint(words)
        count += is_english and any(word.lower() not in in_lower_case for word in caption.split()[:3])
    return count > len(captions) / 2


def report_on_general_pictures(initial: StoredModel, result: Path, device: str) -> None:
    """Log how often each model names the subject of stand-ins made from the concepts' embeddings."""
    config = initial.config
    if not (config.model.concepts and (initial.folder / TEXT_BRIDGE).is_file() and result.is_dir()):
        return
    tuned = open_model(result)
    if tuned.config.backbone != config.backbone:
        return
    engine = Engine(device, "torch", "fp32")
    index = concept_index(config.backbone, Engine(device).resolved())
    concepts = evenly_spaced([each for each in index.concepts if each.frequency >= 3], _STAND_INS)
    bridge = TextBridge(initial.read_weights(TEXT_BRIDGE), config.model.inputs, config.model.frames)
    features = bridge(torch.from_numpy(np.stack([index.embedding(each) for each in concepts])), noise=0)
    embeddings = [
        Embedding(
            {name: each[row].numpy() for name, each in features.items()},
            config.backbone,
            config.model.kind,
            None,
            row,
        )
        for row in range(len(concepts))
    ]

    def share_named(model: StoredModel, style: str | None = None) -> str:
        opened = Model(model, image_encoder(config.backbone, engine))
        captions = describe(opened, embeddings, CaptionOptions(style=style))
        texts = [each.text if isinstance(each, Caption) else "" for each in captions]
        return f"{np.mean(list(map(_names, texts, concepts))):.0%}"

    log.info(
        "Of %d stand-ins for general pictures, the subject was named for %s before, and is for %s now%s",
        len(concepts),
        share_named(initial),
        share_named(tuned),
        f" ({share_named(tuned, OWN)} with --style {OWN})" if tuned.general else "",
    )


def _names(caption: str, concept: Concept) -> bool:
    text = f" {' '.join(split_words(caption))} "
    return any(
        f" {name.lower()} " in text for each in lineage(concept) for name in (each.name, each.plural) if name
    )
