"""Build a run's parts from its corpus: new, from an initial model, or as they were saved."""

import logging

import torch

from limner import __version__
from limner.config import FeatureWidths, ModelConfig
from limner.networks.backbones import Backbone
from limner.runtimes.backbones import load_backbone
from limner.store.feature_cache import read_features
from limner.store.model_folder import StoredModel
from limner.store.tokenizer import CaptionTokenizer
from limner.training.bridge import build_bridge
from limner.training.corpus import Corpus
from limner.training.cross_entropy import CrossEntropy, training_captions
from limner.training.initial import start_from
from limner.training.inputs import InputReader
from limner.training.keeper import Keeper
from limner.training.learner import Learner
from limner.training.loop import Trainer
from limner.training.networks import Networks
from limner.training.run_folder import RunFolder
from limner.training.run_log import RunLog
from limner.training.samples import SampleMaker, spread
from limner.training.self_critical import SelfCritical
from limner.training.settings import Recipe
from limner.training.stage import Setting, Stage
from limner.training.validation import Validator

log = logging.getLogger(__name__)

_CALIBRATION_ITEMS = 2000
_CALIBRATION_ITEMS_END_TO_END = 16  # each costs a pass through the backbone


def assemble(
    corpus: Corpus, maker: SampleMaker, initial: StoredModel | None, folder: RunFolder, run_log: RunLog
) -> Trainer:
    recipe, processes = maker.recipe, maker.processes
    tokenizer = _tokenizer(corpus, recipe, initial, folder)
    setting = Setting(recipe, tokenizer, InputReader(recipe, maker.backbone.preprocessing), processes)
    backbone = None if recipe.backbone.frozen else load_backbone(maker.backbone, maker.initial_folder)
    has_text = any(sample.kind == "text" for sample in corpus.train + corpus.validation)
    bridge = build_bridge(corpus.train, maker, initial) if has_text else None
    config = ModelConfig(
        model=recipe.model,
        backbone=maker.backbone,
        feature_widths=initial.config.feature_widths if initial else _widths(corpus, maker, backbone),
        vocabulary=len(tokenizer),
        decoding=recipe.decoding,
        training={
            "limner_version": __version__,
            "recipe": recipe.model_dump(mode="json", exclude_none=True, exclude={"init"}),
            "data": corpus.sources,
            "validation_is_held_out": corpus.validation_is_held_out,
            "processes": processes.count,
            "device": torch.cuda.get_device_name(processes.device)
            if processes.device.type == "cuda"
            else processes.device.type,
            **({"init": initial.config.training} if initial else {}),
        },
    )
    stages: list[Stage] = [CrossEntropy(setting, corpus.train)]
    if recipe.self_critical.runs:
        stages.append(SelfCritical(setting, corpus.train))

    torch.manual_seed(recipe.train.seed)
    networks = Networks(config, recipe, backbone, bridge).to(processes.device)
    learner, keeper = Learner(networks, processes), Keeper(config, tokenizer, initial)
    trainer = Trainer(learner, stages, Validator(setting, corpus.validation), keeper, folder, run_log)
    if standing := folder.restore(learner):
        log.info(
            "Resuming at step %d" if standing.stage < len(stages) else "The run ended at step %d",
            standing.step,
        )
        trainer.standing = standing
        return trainer
    if initial:
        start_from(initial, networks, tokenizer)
    else:
        media = [sample for sample in corpus.train if sample.kind != "text"] or corpus.train
        most = _CALIBRATION_ITEMS_END_TO_END if backbone else _CALIBRATION_ITEMS
        networks.calibrate(setting.reader.read(spread(media, most)))
    trainer.begin()
    return trainer


def _tokenizer(
    corpus: Corpus, recipe: Recipe, initial: StoredModel | None, folder: RunFolder
) -> CaptionTokenizer:
    if stored := folder.stored("tokenizer"):
        return CaptionTokenizer.from_json(stored)
    captions, styles = training_captions(corpus.train, recipe), list(dict.fromkeys(recipe.data.styles))
    if initial:
        return initial.tokenizer.extended(captions, recipe.text.new_words, styles)
    return CaptionTokenizer.learn(captions, recipe.text.vocabulary, styles)


def _widths(corpus: Corpus, maker: SampleMaker, backbone: Backbone | None) -> FeatureWidths:
    media = next((sample for sample in corpus.train if sample.kind != "text"), None)
    if media and not backbone:
        shapes = {name: each.shape for name, each in read_features(media.file, ["pooled", "mean"]).items()}
    else:
        size = maker.backbone.preprocessing.size
        with torch.no_grad():
            features = (backbone or load_backbone(maker.backbone))(
                torch.zeros(1, size, size, 3, dtype=torch.uint8)
            )
        shapes = {name: each.shape for name, each in features.items()}
    return FeatureWidths(pooled=shapes["pooled"][-1], patch=shapes["mean"][-1])
