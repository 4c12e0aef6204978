"""Reports what a fine-tune does to pictures at large, by stand-ins made from the concepts' embeddings."""

import logging
from pathlib import Path

import numpy as np
import torch

from limner.captions import Caption
from limner.encoder.images import Embedding
from limner.english.concepts import Concept, lineage
from limner.english.wording import split_words
from limner.environment import Engine
from limner.loading.models import Model, concept_index, image_encoder
from limner.options import CaptionOptions
from limner.pipeline import describe
from limner.store.model_folder import TEXT_BRIDGE, StoredModel, open_model
from limner.training.bridge import TextBridge
from limner.training.samples import evenly_spaced
from limner.writers.finetune import OWN

log = logging.getLogger(__name__)

_STAND_INS = 150


def report_on_general_pictures(initial: StoredModel, result: Path, device: str) -> None:
    """Log how often each model names the subject of stand-ins made from the concepts' embeddings."""
    config = initial.config
    if not log.isEnabledFor(logging.INFO):
        return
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
    features["grid"] = torch.zeros(len(concepts), 1, config.backbone.grid**2, config.feature_widths.patch)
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
