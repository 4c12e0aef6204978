"""The `train` call: check everything that can be checked, prepare the data, and run the loop."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from limner.config import BackboneConfig, UatConfig
from limner.datasets import Dataset, read_dataset
from limner.errors import MediaError, UsageError
from limner.runtimes.backbones import describe_backbone, has_class_token
from limner.runtimes.texts import require_text_tower
from limner.store.model_folder import StoredModel, open_model
from limner.training.assembly import assemble
from limner.training.corpus import build_corpus
from limner.training.initial import check_fit
from limner.training.processes import start_processes
from limner.training.recipes import flatten, load_recipe
from limner.training.run_folder import RunFolder
from limner.training.run_log import RunLog
from limner.training.samples import SampleMaker
from limner.training.settings import Recipe

log = logging.getLogger(__name__)

StrPath = str | os.PathLike[str]
_FREE_TO_CHANGE = (
    *("description", "init", "backbone.revision", "backbone.checkpoint_frames"),
    *("train.device", "train.precision", "train.workers", "train.accumulate"),
    *("train.save_every", "train.log_every", "train.tensorboard"),
    *("train.batch_size", "self_critical.batch_size"),  # as long as a step holds as much
)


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
    `init` is a model whose weights and tokenizer the run starts from.
    """
    settings = load_recipe(recipe, {**(overrides or {}), **({"init": os.fspath(init)} if init else {})})
    initial = open_model(settings.init) if settings.init else None
    folder = RunFolder(Path(out).expanduser())
    run_log = RunLog(folder.path, settings.train.tensorboard)
    datasets = [read_dataset(each) for each in ([data] if isinstance(data, str | os.PathLike) else data)]
    _check_sources(settings, datasets, initial)

    with start_processes(settings) as processes, folder.claimed() if processes.is_main else nullcontext():
        processes.wait()  # until the folder is claimed
        folder.require(
            _identity(settings, processes.count) | {"initial weights": initial and initial.digest[:12]}
        )
        backbone = _pin_backbone(settings, folder)
        settings = _fit_to_backbone(settings, backbone)
        if initial:
            check_fit(initial, settings, backbone)
            backbone = initial.config.backbone
        if any(dataset.captions_only for dataset in datasets):
            require_text_tower(backbone)
        maker = SampleMaker(settings, backbone, initial.folder if initial else None, processes)
        corpus = build_corpus(datasets, maker)
        folder.require(corpus.fingerprint())
        with closing(run_log):
            standing = assemble(corpus, maker, initial, folder, run_log).run()
        if processes.is_main:
            run_log.draw()
    return TrainingResult(folder.model, standing.best_cider, standing.best_step, tuple(corpus.failed))


def _check_sources(recipe: Recipe, datasets: Sequence[Dataset], initial: StoredModel | None) -> None:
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
    styles = {*recipe.data.styles, *(initial.tokenizer.styles if initial else ())}
    if recipe.decoding.style not in {None, *styles}:
        raise UsageError(f"decoding.style = {recipe.decoding.style} is not among data.styles")
    for dataset in datasets:
        if dataset.captions_only and (not recipe.backbone.frozen or "grid" in recipe.model.inputs):
            raise UsageError(
                f"{dataset.source}: it names no media files, and captions alone need backbone.frozen = true "
                "and, for MFEAM, model.features = pooled"
            )


def _identity(recipe: Recipe, processes: int) -> dict[str, Any]:
    keys = {
        key: value for key, value in flatten(recipe.model_dump(mode="json")) if key not in _FREE_TO_CHANGE
    }
    for table, stage in {"train": recipe.train, "self_critical": recipe.self_critical}.items():
        if stage.runs:
            whole = stage.batch_size * recipe.train.accumulate * processes
            keys[f"{table}.batch_size * train.accumulate * processes"] = whole
    return keys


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
