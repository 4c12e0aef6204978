"""The one training loop: step, validate, keep the best, save, and go on to the next stage."""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from limner.errors import TrainingError
from limner.progress import track
from limner.training.keeper import Keeper
from limner.training.learner import Learner
from limner.training.run_folder import RunFolder, Standing
from limner.training.run_log import RunLog
from limner.training.signals import deferred_signals
from limner.training.stage import Stage
from limner.training.validation import Validator

log = logging.getLogger(__name__)


@dataclass
class Trainer:
    """Every process runs the loop and reaches the same decisions; only the main one writes."""

    learner: Learner
    stages: Sequence[Stage]
    validator: Validator
    keeper: Keeper
    folder: RunFolder
    run_log: RunLog
    standing: Standing = field(default_factory=Standing)

    def __post_init__(self) -> None:
        self.networks, self.processes = self.learner.networks, self.learner.processes
        self.recipe = self.networks.recipe

    def begin(self) -> None:
        """From here on the folder is this run's, and a model in it has a state."""
        self.processes.wait()  # until all have seen that there is none yet
        with self.folder.writing():
            self._save()

    def run(self) -> Standing:
        with deferred_signals() as signals, self.folder.writing():
            while self.standing.stage < len(self.stages):
                if not self._run_stage(self.stages[self.standing.stage], signals):
                    log.warning("Stopped at step %d and saved; the same command resumes", self.standing.step)
                    break
            self.processes.wait()  # a launcher kills the others as soon as one process ends
        return self.standing

    def _run_stage(self, stage: Stage, signals: list[int]) -> bool:
        """False if a signal stopped it."""
        standing, settings, means = self.standing, self.recipe.train, []
        if standing.step == standing.stage == 0 and self.recipe.init and self._validate_initial(stage):
            return True
        started, done = time.monotonic() - standing.seconds, standing.step - standing.stage_start
        for step, batches in enumerate(
            track(stage.batches(done), stage.name.capitalize(), stage.steps, done), done + 1
        ):
            standing.step += 1
            means.append(self.learner.learn(stage, batches, standing.step, step))
            standing.seconds = time.monotonic() - started
            validates = step % stage.validate_every == 0 or step == stage.steps
            stops, ends = self.processes.any(bool(signals)), False
            saves = validates or stops or standing.step % settings.save_every == 0
            if saves or standing.step % settings.log_every == 0:
                record = self._summarize(stage, step, means)
                means.clear()
                if validates:
                    cider = self._validate(stage, record, may_keep=True)
                    ends = step == stage.steps or self._gives_up(stage, cider)
                self._log(record)
            if ends:
                self._end_stage()
            if saves:
                self._save()
            if stops or ends:
                return not stops
        raise AssertionError("the last step ends a stage")

    def _validate_initial(self, stage: Stage) -> bool:
        """The score to beat. It is a candidate only if the stage has no steps, which this returns."""
        record = {"step": 0, "stage": stage.name}
        self.standing.start_cider = self._validate(stage, record, may_keep=not stage.steps)
        self._log(record)
        if not stage.steps:
            self._end_stage()
            self._save()
        return not stage.steps

    def _summarize(self, stage: Stage, step: int, means: list[dict[str, Tensor]]) -> dict[str, Any]:
        """The log line of the steps since the last. It runs before every save, so none holds a NaN."""
        totals = self.processes.total(torch.stack([torch.stack(list(each.values())) for each in means]))
        figures = dict(zip(means[0], totals.mean(dim=0).tolist(), strict=True))
        weights = torch.stack([parameter.isfinite().all() for parameter in self.networks.parameters()])
        if not (math.isfinite(figures["loss"]) and weights.all()):
            raise TrainingError(
                f"{self.folder.path}: the loss is no longer finite at step {self.standing.step}; the last "
                f"save is kept. Lower the {stage.name} stage's learning_rate and train into another --out"
            )
        return {
            "step": self.standing.step,
            "stage": stage.name,
            "epoch": round(step / stage.order.steps_per_epoch, 3),
            **{name: round(value, 5) for name, value in figures.items()},
            "learning_rate": self.learner.optimizer.param_groups[0]["lr"],
            "seconds": round(self.standing.seconds, 1),
        }

    def _validate(self, stage: Stage, record: dict[str, Any], may_keep: bool) -> float:
        """Add the scores to `record`, keep the better network if it is the best yet, and give its score."""
        verdicts, standing = self.validator.judge(self.networks), self.standing
        role = max(verdicts, key=lambda each: verdicts[each].cider)
        best = verdicts[role]
        record |= {f"{name}_cider": round(verdict.cider, 3) for name, verdict in verdicts.items()}
        record |= {f"source_{source + 1}_cider": round(cider, 3) for source, cider in best.by_source.items()}
        record["function_word_endings"] = round(best.function_word_endings, 4)
        keeps = may_keep and best.cider >= standing.best_cider  # on a tie, the longer training wins
        if keeps:
            standing.best_cider, standing.best_step = best.cider, standing.step
            self._keep(stage, role)
        summary = ", ".join(f"{name} {verdict.cider:.1f}" for name, verdict in verdicts.items())
        log.info("Step %d, %s: CIDEr %s%s", standing.step, stage.name, summary, " (kept)" * keeps)
        return best.cider

    def _gives_up(self, stage: Stage, cider: float) -> bool:
        standing = self.standing
        # A score of 0 is a model that has not begun to learn, not one that has stopped.
        standing.stale = (
            0 if cider > standing.stage_best_cider or not standing.best_cider else standing.stale + 1
        )
        standing.stage_best_cider = max(standing.stage_best_cider, cider)
        if standing.stage and cider < standing.start_cider * (1 - self.recipe.self_critical.collapse):
            log.warning(
                "Validation CIDEr collapsed from %.1f to %.1f, so the run ends with the model of step %d; "
                "try a lower self_critical.learning_rate",
                standing.start_cider,
                cider,
                standing.best_step,
            )
            return True
        if standing.stale == stage.settings.patience:
            log.info("No gain in %d validations, so the %s stage ends", standing.stale, stage.name)
        return standing.stale == stage.settings.patience

    def _keep(self, stage: Stage, role: str) -> None:
        if not self.processes.is_main:
            return
        standing = self.standing
        outcome = {
            "step": standing.step,
            "stage": stage.name,
            "seconds": round(standing.seconds),
            "validation_cider": standing.best_cider,
        }
        self.keeper.store(self.folder.model, self.networks, role, outcome)
        if stage is not self.stages[-1]:
            self.keeper.store(self.folder.first_stage_model, self.networks, role, outcome)
            self.folder.save_best(self.networks)

    def _end_stage(self) -> None:
        standing = self.standing
        if standing.best_cider < standing.start_cider:
            log.warning(
                "CIDEr is %.1f, below the initial model's %.1f", standing.best_cider, standing.start_cider
            )
        standing.stage, standing.stage_start, standing.start_cider = (
            standing.stage + 1,
            standing.step,
            standing.best_cider,
        )
        standing.stale, standing.stage_best_cider = 0, -1.0
        self.learner.optimizer.state.clear()
        if standing.stage < len(self.stages):
            self.processes.wait()
            self.folder.restore_best(self.networks)

    def _log(self, record: dict[str, Any]) -> None:
        if self.processes.is_main:
            self.run_log.add(record)

    def _save(self) -> None:
        if self.processes.is_main:
            self.folder.save(self.learner, self.standing, self.keeper.tokenizer.to_json())
