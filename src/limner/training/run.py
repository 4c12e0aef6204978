"""Set a run up: the recipe, the data, the features and the tokenizer."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from limner import __version__
from limner.config import BackboneConfig, FeatureWidths, ModelConfig, UatConfig
from limner.datasets import read_dataset
from limner.errors import MediaError, UsageError
from limner.runtimes.backbones import describe_backbone, has_class_token
from limner.runtimes.devices import pick_device
from limner.runtimes.features import FeatureExtractor
from limner.store.feature_cache import read_features
from limner.store.model_folder import open_model
from limner.store.tokenizer import CaptionTokenizer
from limner.training.batches import training_captions
from limner.training.corpus import Corpus, build_corpus
from limner.training.initial import check_fit, weights_digest
from limner.training.loop import Trainer
from limner.training.recipes import flatten, load_recipe
from limner.training.run_folder import RunFolder
from limner.training.settings import Recipe

log = logging.getLogger(__name__)

StrPath = str | os.PathLike[str]
_FREE_TO_CHANGE = ("description", "backbone.revision", "train.device", "train.save_every")


@dataclass(frozen=True)
class TrainingResult:
    """It can stand for the model's path: `limner.load(limner.train(...))`."""

    model: Path
    cider: float  # on the validation items
    step: int  # at which the stored model was taken
    failed: tuple[MediaError, ...]  # files that could not be read and were left out

    def __fspath__(self) -> str:
        return str(self.model)


def train(
    recipe: StrPath,
    data: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    init: StrPath | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> TrainingResult:
    """Train into `out`, or resume the run that is there. The best model is kept in `out/model`.

    `recipe` is a built-in name or a TOML file. `overrides` sets its keys: {"train.epochs": 5}.
    `init` is a model, of the recipe's sizes, whose weights and tokenizer the run starts from.
    """
    settings = load_recipe(recipe, overrides)
    device = pick_device(settings.train.device)
    sources = [data] if isinstance(data, str | os.PathLike) else list(data)
    if not sources:
        raise UsageError("training needs at least one source of data")
    initial = open_model(init) if init is not None else None
    datasets = [read_dataset(source) for source in sources]

    folder = RunFolder(Path(out).expanduser())
    with folder.claimed(), torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        folder.require(
            {key: value for key, value in flatten(settings.model_dump()) if key not in _FREE_TO_CHANGE}
        )
        backbone = _pin_backbone(settings, folder)
        settings = _fit_to_backbone(settings, backbone)
        if initial:
            check_fit(initial, settings, backbone)
        folder.require({"initial weights": weights_digest(initial)})
        corpus = build_corpus(datasets, FeatureExtractor(backbone, device), settings.model.frames)
        folder.require(corpus.fingerprint())
        if stored := folder.stored("tokenizer"):
            tokenizer = CaptionTokenizer.from_json(stored)
        elif initial:
            tokenizer = initial.tokenizer
        else:
            tokenizer = CaptionTokenizer.learn(
                training_captions(corpus.train, settings), settings.text.vocabulary
            )
        config = _model_config(settings, backbone, corpus, tokenizer)
        if initial:
            config.training["init"] = initial.config.training
        standing = Trainer(settings, config, corpus, tokenizer, folder, device, initial).run()
    return TrainingResult(folder.model, standing.best_cider, standing.best_step, tuple(corpus.failed))


def _pin_backbone(recipe: Recipe, folder: RunFolder) -> BackboneConfig:
    """A resumed run stays on the commit that it started with, even if the repository has moved on."""
    revision = recipe.backbone.revision or (folder.stored("identity") or {}).get("backbone.revision")
    backbone = describe_backbone(recipe.backbone.name, revision, recipe.backbone.grid)
    folder.require({"backbone.revision": backbone.revision})
    return backbone


def _fit_to_backbone(recipe: Recipe, backbone: BackboneConfig) -> Recipe:
    if isinstance(recipe.model, UatConfig) and recipe.model.gate and not has_class_token(backbone):
        log.info("%s has no class token, so the feature gate is off", backbone.name)
        return recipe.model_copy(update={"model": recipe.model.model_copy(update={"gate": False})})
    return recipe


def _model_config(
    recipe: Recipe, backbone: BackboneConfig, corpus: Corpus, tokenizer: CaptionTokenizer
) -> ModelConfig:
    features = read_features(corpus.train[0].entry, ["pooled", "mean"])
    return ModelConfig(
        model=recipe.model,
        backbone=backbone,
        feature_widths=FeatureWidths(pooled=features["pooled"].shape[-1], patch=features["mean"].shape[-1]),
        vocabulary=len(tokenizer),
        decoding=recipe.decoding,
        training={
            "limner_version": __version__,
            "recipe": recipe.model_dump(exclude_none=True),
            "data": corpus.sources,
            "validation_is_held_out": corpus.validation_is_held_out,
        },
    )
