"""Run a training from start to end: check the request, prepare the data, build the parts, and loop."""

import logging
import os
from collections.abc import Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from limner import __version__
from limner.config import START, BackboneConfig, Decoding, FeatureWidths, ModelConfig, UatConfig
from limner.datasets import Dataset, read_dataset
from limner.encoder.checkpoints import backbone_family
from limner.encoder.texts import has_text_tower
from limner.english.wording import find_names
from limner.environment import Engine
from limner.errors import UsageError
from limner.loading.models import concept_index, text_encoder
from limner.networks.backbones import Backbone
from limner.networks.pretrained import describe_backbone, load_backbone
from limner.pytorch.inference import load_network
from limner.store.feature_cache import read_features
from limner.store.model_folder import StoredModel, open_model
from limner.store.tokenizer import BAR, CaptionTokenizer
from limner.training import StrPath, TrainingResult
from limner.training.best_model import BestModelSaver
from limner.training.bridge import TextBridge, build_bridge
from limner.training.copying import CopyTrainer
from limner.training.corpus import Corpus, build_corpus
from limner.training.folds import cross_validate
from limner.training.learner import Learner
from limner.training.loop import Trainer
from limner.training.networks import Networks
from limner.training.origin import Origin
from limner.training.processes import start_processes
from limner.training.recipes import Request, flatten
from limner.training.run_folder import RunFolder, RunLog, TrainingState
from limner.training.samples import InputReader, Sample, SampleBuilder, evenly_spaced, training_captions
from limner.training.scope import Scope, has_scope
from limner.training.settings import MAY_CHANGE_ON_RESUME, NO_STYLE, Recipe
from limner.training.stages import CrossEntropy, SelfCritical, Stage, TrainingContext
from limner.training.stand_ins import report_on_general_pictures
from limner.training.validation import FinetuneValidator, Validator
from limner.training.word_probe import fit_word_probe
from limner.training.word_vectors import start_from_meanings

log = logging.getLogger(__name__)

# No weights depend on these model keys, so a recipe may set them differently from its initial model.
_WEIGHTLESS_KEYS = (
    "dropout",
    "feature_noise",
    "grid_dropout",
    "self_enhanced",
    "gamma",
    "sliding_window",
    "enhance_student",
)
_CALIBRATION_ITEMS = 2000
_CALIBRATION_ITEMS_END_TO_END = 16  # these are few because each costs a pass through the backbone


def run_training(request: Request, data: StrPath | Sequence[StrPath], folder: RunFolder) -> TrainingResult:
    """Do the work of `limner.training.train`, checking the request before the slow steps begin."""
    stored = folder.stored_origin
    folder.origin = origin = stored or Origin.of(request)
    recipe = origin.resolve(request)
    initial = open_model(recipe.init) if recipe.init else None
    run_log = RunLog(folder.path, recipe.train.tensorboard)
    datasets = [
        read_dataset(
            each,
            media_column=recipe.data.media_column,
            caption_column=recipe.data.caption_column,
            moments=origin.moments,
        )
        for each in ([data] if isinstance(data, str | os.PathLike) else data)
    ]
    _check_sources(recipe, datasets)
    if not stored:
        _check_style(recipe, initial)

    with start_processes(recipe) as processes, folder.locked() if processes.is_main else nullcontext():
        processes.wait()  # no process may read the folder before the main one has locked it
        folder.check_identity(_identity(recipe, processes.count))
        if stored and stored.model and stored.model == recipe.init:
            initial = folder.find_built_in_model(stored.model)
        else:
            folder.check_identity({"initial weights": initial and initial.digest[:12]})
        backbone = _pin_backbone(recipe, folder)
        recipe = _adapt_to_backbone(recipe, backbone)
        if initial:
            _check_initial_model(initial, recipe, backbone)
            backbone = initial.config.backbone
        elif recipe.init:
            initial = _stand_in(open_model(recipe.init), recipe, backbone)
        if any(dataset.captions_only for dataset in datasets) and not has_text_tower(backbone):
            raise UsageError(f"{backbone.name}: captions without media need a SigLIP backbone's text tower")
        for key, is_set in {
            "model.concepts": recipe.model.concepts,
            "text.meanings": recipe.text.meanings,
        }.items():
            if is_set and not has_text_tower(backbone):
                raise UsageError(f"{backbone.name}: {key} needs a SigLIP backbone's text tower")
        builder = SampleBuilder(recipe, backbone, initial, processes)
        corpus = build_corpus(datasets, builder)
        folder.check_identity(corpus.fingerprint())
        scope = None
        if initial and has_scope(corpus.train + corpus.validation, recipe):
            scope = Scope(corpus.train, recipe, initial, str(processes.device))
        with closing(run_log):
            trainer = _build_trainer(corpus, builder, scope, folder, run_log)
            if processes.is_main and initial and origin.model:
                folder.keep_built_in_model(initial)
            state = trainer.run()
        if state.stage == len(trainer.stages) and not (corpus.validation or state.is_cross_validated):
            trainer.record_folds(_score_folds(trainer, corpus.train, scope) if scope else None)
        if processes.is_main:
            run_log.draw()
            if initial:
                report_on_general_pictures(initial, folder.model, str(processes.device))
    return TrainingResult(
        folder.model, state.best_cider, state.best_step, tuple(corpus.failed), corpus.validation_is_held_out
    )


def _check_sources(recipe: Recipe, datasets: Sequence[Dataset]) -> None:
    if not datasets:
        raise UsageError("training needs at least one source of data")
    lists: dict[str, Sequence[object]] = {
        "data.weights": recipe.data.weights,
        "data.styles": recipe.data.styles,
        "self_critical.weights": recipe.self_critical.weights,
    }
    for key, values in lists.items():
        if values and len(values) != len(datasets):
            raise UsageError(f"{key} has {len(values)} values for {len(datasets)} sources; give one for each")
    for dataset in datasets:
        if dataset.captions_only and (not recipe.backbone.frozen or "pooled" not in recipe.model.inputs):
            raise UsageError(
                f"{dataset.source}: it names no media files, and captions alone need backbone.frozen = true "
                "and, for MFEAM, model.features = pooled or both"
            )


def _check_style(recipe: Recipe, initial: StoredModel | None) -> None:
    styles = {*recipe.data.styles, *(initial.tokenizer.styles if initial else ())}
    decoding = recipe.decoding
    named = {
        "style": [decoding.style],
        "long_style": [decoding.long_style],
        "draft_styles": decoding.draft_styles,
    }
    for key, values in named.items():
        if unknown := [each for each in values if each and each not in styles - {NO_STYLE}]:
            raise UsageError(f"decoding.{key} = {unknown[0]} is not among data.styles")


def _identity(recipe: Recipe, processes: int) -> dict[str, Any]:
    """Return the settings that decide a run's result, which a resumed run must therefore repeat."""
    settings = flatten(recipe.model_dump(mode="json"))
    keys = {key: value for key, value in settings if key not in MAY_CHANGE_ON_RESUME}
    for table, stage in {"train": recipe.train, "self_critical": recipe.self_critical}.items():
        if stage.runs:
            whole = stage.batch_size * recipe.train.accumulate * processes
            keys[f"{table}.batch_size * train.accumulate * processes"] = whole
    return keys


def _pin_backbone(recipe: Recipe, folder: RunFolder) -> BackboneConfig:
    """Keep a resumed run on the backbone commit that it started with, even if a newer one exists."""
    revision = recipe.backbone.revision or (folder.read_header("identity") or {}).get("backbone.revision")
    backbone = describe_backbone(recipe.backbone.name, revision, recipe.backbone.grid)
    folder.check_identity({"backbone.revision": backbone.revision})
    return backbone


def _adapt_to_backbone(recipe: Recipe, backbone: BackboneConfig) -> Recipe:
    is_resnet = backbone_family(backbone.name, backbone.revision) == "resnet"
    if isinstance(recipe.model, UatConfig) and recipe.model.gate and is_resnet:
        log.info("%s has no class token, so the feature gate is off", backbone.name)
        return recipe.model_copy(update={"model": recipe.model.model_copy(update={"gate": False})})
    return recipe


def _check_initial_model(initial: StoredModel, recipe: Recipe, backbone: BackboneConfig) -> None:
    """Refuse a recipe whose sizes or backbone do not fit the initial model's weights."""
    stored = {"model": initial.config.model, "backbone": initial.config.backbone}
    for table, settings in {"model": recipe.model, "backbone": backbone}.items():
        theirs = stored[table].model_dump()
        for key, ours in settings.model_dump(exclude={*_WEIGHTLESS_KEYS, "tuned"}).items():
            if ours != theirs[key]:
                raise UsageError(
                    f"{initial.name}: it has {table}.{key} = {theirs[key]}, and the recipe {ours}; "
                    f"use {recipe.model.architecture}-finetune, which takes the model's own"
                )


def _stand_in(todays: StoredModel, recipe: Recipe, backbone: BackboneConfig) -> StoredModel | None:
    """The built-in model that the run began from is gone. Today's serves if it reads the same features."""
    theirs, ours = todays.config.model, recipe.model
    if (todays.config.backbone, theirs.inputs[0], theirs.frames) == (backbone, ours.inputs[0], ours.frames):
        return replace(todays, config=todays.config.model_copy(update={"training": {}}))
    if recipe.train.keep_init:
        log.warning(
            "The %s that this run began from is gone, so the new model captions every picture", todays.name
        )
    return None


def _build_trainer(
    corpus: Corpus, builder: SampleBuilder, scope: Scope | None, folder: RunFolder, run_log: RunLog
) -> Trainer:
    """Build the parts of a run. The weights are the saved ones, the initial model's, or random."""
    recipe, initial, processes = builder.recipe, builder.initial, builder.processes
    tokenizer = _tokenizer(corpus, recipe, initial, folder)
    reader = InputReader(recipe, builder.backbone.preprocessing)
    index = (
        concept_index(builder.backbone, Engine(str(processes.device)).resolved())
        if recipe.model.concepts
        else None
    )
    context = TrainingContext(recipe, tokenizer, reader, processes, CopyTrainer(recipe, tokenizer, index))
    backbone = (
        None
        if recipe.backbone.frozen
        else load_backbone(builder.backbone, initial.folder if initial else None)
    )
    has_text = any(sample.kind == "text" for sample in corpus.train + corpus.validation)
    bridge = None
    if saved := folder.read_bridge():
        bridge = TextBridge(saved, recipe.model.inputs, recipe.model.frames)
    elif has_text:
        bridge = build_bridge(corpus.train, builder, initial)
    device = processes.device
    config = ModelConfig(
        model=recipe.model,
        backbone=builder.backbone,
        feature_widths=initial.config.feature_widths if initial else _widths(corpus, builder, backbone),
        vocabulary=len(tokenizer),
        decoding=_with_names(recipe, corpus, initial),
        has_general=scope is not None,
        subjects=scope.subjects if scope else (),
        training={
            "limner_version": __version__,
            "recipe": recipe.model_dump(mode="json", exclude_none=True, exclude={"init"}),
            "data": corpus.sources,
            "validation_is_held_out": corpus.validation_is_held_out,
            "processes": processes.count,
            "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
            **({"init": initial.config.training} if initial else {}),
        },
    )
    stages = _stages(context, corpus.train)
    torch.manual_seed(recipe.train.seed)
    networks = Networks(config, recipe, backbone, bridge).to(device)
    learner = Learner(networks, processes)
    validator: Validator | None = None
    if corpus.validation and scope:
        validator = _finetune_validator(context, corpus.validation, scope, config)
    elif corpus.validation:
        validator = Validator(context, corpus.validation)
    needs_probe = recipe.decoding.check and processes.is_main
    probe = fit_word_probe(corpus.train, reader, networks) if needs_probe else None
    saver = BestModelSaver(config, tokenizer, initial, probe, scope.arrays if scope else None)
    state = folder.restore(learner)
    trainer = Trainer(learner, stages, validator, saver, folder, run_log, state or TrainingState())
    if state:
        log.info("%s at step %d", "Resuming" if state.stage < len(stages) else "The run ended", state.step)
        return trainer
    if initial:
        _load_initial_weights(initial, networks, tokenizer)
    else:
        media = [sample for sample in corpus.train if sample.kind != "text"] or corpus.train
        most = _CALIBRATION_ITEMS_END_TO_END if backbone else _CALIBRATION_ITEMS
        networks.calibrate(reader.read(evenly_spaced(media, most)))
        if recipe.text.meanings:
            encoder = text_encoder(builder.backbone, Engine(str(device)).resolved())
            start_from_meanings(networks, tokenizer, encoder)
    trainer.save_initial_state()
    return trainer


def _stages(context: TrainingContext, samples: Sequence[Sample]) -> list[Stage]:
    first = CrossEntropy(context, samples)
    return [first, SelfCritical(context, samples, first)] if context.recipe.self_critical.runs else [first]


def _finetune_validator(
    context: TrainingContext, samples: Sequence[Sample], scope: Scope, config: ModelConfig
) -> FinetuneValidator:
    return FinetuneValidator(context, samples, scope, StoredModel("", Path(), config, context.tokenizer))


def _score_folds(trainer: Trainer, samples: Sequence[Sample], scope: Scope) -> float | None:
    validator = _finetune_validator(trainer.stages[0].context, samples, scope, trainer.saver.config)
    return cross_validate(validator, partial(_train_fold, trainer, scope.general.stored))


def _train_fold(trainer: Trainer, initial: StoredModel, samples: list[Sample]) -> Networks:
    """Train as the run did, on some of its samples, and save nothing."""
    context = trainer.stages[0].context
    networks = Networks(trainer.saver.config, context.recipe, None, None).to(context.processes.device)
    _load_initial_weights(initial, networks, context.tokenizer)
    learner = Learner(networks, context.processes)
    for stage in _stages(context, samples):
        for step, batches in enumerate(stage.batches(0), 1):
            learner.step(stage, batches, step, step)
        learner.optimizer.state.clear()
    context.processes.accelerator.free_memory()  # Accelerate would hold on to every fold's weights.
    return networks


def _with_names(recipe: Recipe, corpus: Corpus, initial: StoredModel | None) -> Decoding:
    if not recipe.text.normalize:
        return recipe.decoding
    names = find_names([caption for sample in corpus.train for caption in sample.captions])
    known = initial.config.decoding.names if initial else ()
    return recipe.decoding.model_copy(
        update={"names": tuple(dict.fromkeys(known + names + recipe.decoding.names))}
    )


def _tokenizer(
    corpus: Corpus, recipe: Recipe, initial: StoredModel | None, folder: RunFolder
) -> CaptionTokenizer:
    """Return the saved run's tokenizer, or else extend the initial model's, or else learn a new one."""
    if stored := folder.read_header("tokenizer"):
        return CaptionTokenizer.from_json(stored)
    captions, phrases = training_captions(corpus.train, recipe), recipe.text.phrases
    captions = [each.replace(BAR, " ") for each in captions] if phrases else captions
    styles = [each for each in dict.fromkeys(recipe.data.styles) if each != NO_STYLE]
    if initial:
        return initial.tokenizer.extended(captions, recipe.text.new_words, styles, phrases)
    return CaptionTokenizer.learn(captions, recipe.text.vocabulary, styles, phrases)


def _widths(corpus: Corpus, builder: SampleBuilder, backbone: Backbone | None) -> FeatureWidths:
    """Read the feature widths from a cache entry or, if there is none, from a blank picture's features."""
    media = next((sample for sample in corpus.train if sample.kind != "text"), None)
    if media and not backbone:
        features = read_features(media.file, ["pooled", "mean"])
    else:
        size = builder.backbone.preprocessing.size
        blank = torch.zeros(1, size, size, 3, dtype=torch.uint8)
        with torch.no_grad():
            features = (backbone or load_backbone(builder.backbone))(blank)
    return FeatureWidths(pooled=features["pooled"].shape[-1], patch=features["mean"].shape[-1])


def _load_initial_weights(initial: StoredModel, networks: Networks, tokenizer: CaptionTokenizer) -> None:
    """Copy the initial model into the student and the teacher, giving each new word its pieces' mean.

    The feature statistics are copied too and not measured again, because the weights were learned with them.
    """
    weights = load_network(initial, torch.device("cpu")).state_dict()
    new_tokens = range(len(initial.tokenizer), len(tokenizer))
    pieces = [_old_pieces(token, tokenizer, initial) for token in new_tokens]
    for name in ("vocabulary.table", "vocabulary.bias"):
        old = weights[name]
        weights[name] = torch.cat([old, *(old[each].mean(dim=0, keepdim=True) for each in pieces)])
    for network in networks.by_role().values():
        network.load_state_dict(weights)


def _old_pieces(token: int, tokenizer: CaptionTokenizer, initial: StoredModel) -> list[int]:
    """Spell a new token in the initial model's tokens, in lower case if that takes fewer of them.

    So "Dog" starts as "dog" in a model that knew only the latter. A token with no text starts as START.
    """
    word = tokenizer.decode([token])
    return min(initial.tokenizer.encode([word, word.lower()]), key=len) if word else [START]
