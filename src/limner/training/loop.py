"""The training loop: take steps, validate, keep the best model, save, and go on to the next stage."""

import logging
import math
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from limner.errors import TrainingError
from limner.progress import track
from limner.store.model_folder import CONFIG
from limner.training.best_model import BestModelSaver
from limner.training.learner import Learner
from limner.training.run_folder import RunFolder, RunLog, TrainingState
from limner.training.stages import Stage
from limner.training.validation import Validator

log = logging.getLogger(__name__)


@dataclass
class Trainer:
    """Runs the stages. Every process runs the loop and decides alike, but only the main one writes files."""

    learner: Learner
    stages: Sequence[Stage]
    validator: Validator | None  # Without one, the latest step is the one to keep.
    saver: BestModelSaver
    folder: RunFolder
    run_log: RunLog
    state: TrainingState

    def __post_init__(self) -> None:
        self.networks = self.learner.networks
        self.processes = self.learner.processes
        self.recipe = self.networks.recipe

    def save_initial_state(self) -> None:
        """Save before the first step, so that a model in the folder always has a state to resume from."""
        self.processes.wait()  # every process must have seen that there is no state before one appears
        with self.folder.writing():
            self._save_state()

    def run(self) -> TrainingState:
        """Train to the end of the last stage. Ctrl-C and SIGTERM take effect once the state is saved."""
        with _deferred_signals() as signals, self.folder.writing():
            if self.recipe.init and self.state.step == self.state.stage == 0:
                self._validate_initial_model(self.stages[0])
            if self.state.best_cider != -1 and not (self.folder.model / CONFIG).is_file():
                self._replace_lost_model()
            while self.state.stage < len(self.stages):
                if not self._run_stage(self.stages[self.state.stage], signals):
                    log.warning("Stopped at step %d and saved; the same command resumes", self.state.step)
                    break
            self.processes.wait()  # a launcher kills the other processes as soon as one of them ends
        return self.state

    def record_folds(self, cider: float | None) -> None:
        """Store the finished model again, with the score of those that trained on parts of its set."""
        self.state.best_cider, self.state.is_cross_validated = math.nan if cider is None else cider, True
        with self.folder.writing():
            self._save_best_model(self.stages[-1], self.networks.final_role)
            self._save_state()

    def _run_stage(self, stage: Stage, signals: list[int]) -> bool:
        """Take the stage's remaining steps. Return False if a signal stopped the run."""
        state = self.state
        started = time.monotonic() - state.seconds
        done = state.step - state.stage_start
        metrics = []
        progress = track(stage.batches(done), stage.name.capitalize(), stage.steps, done)
        for step, batches in enumerate(progress, done + 1):
            state.step += 1
            metrics.append(self.learner.step(stage, batches, state.step, step))
            state.seconds = time.monotonic() - started
            interrupted = self.processes.any(bool(signals))
            finished = step == stage.steps
            should_validate = finished or step % stage.validate_every == 0
            should_save = should_validate or interrupted or state.step % self.recipe.train.save_every == 0
            if should_save or state.step % self.recipe.train.log_every == 0:
                record = self._summarize(stage, step, metrics)
                metrics.clear()
                if should_validate:
                    cider = self._validate(stage, record, may_keep=True)
                    finished = finished or self._should_stop_early(stage, cider)
                self._log(record)
            if finished:
                self._end_stage()
            if should_save:
                self._save_state()
            if interrupted or finished:
                return not interrupted
        raise AssertionError("the last step ends a stage")

    def _validate_initial_model(self, stage: Stage) -> None:
        """Record the score that fine-tuning has to beat.

        If the first stage has no steps, the initial model is kept as its result and the stage ends here.
        """
        record = {"step": 0, "stage": stage.name}
        self.state.start_cider = self._validate(stage, record, may_keep=not stage.steps)
        if self.validator:
            self._log(record)
        if not stage.steps:
            self._end_stage()
            self._save_state()

    def _replace_lost_model(self) -> None:
        """The best model was deleted. The saved state holds only the last step, so that takes its place."""
        state = self.state
        log.warning(
            "%s is gone. It had step %d; step %d takes its place",
            self.folder.model,
            state.best_step,
            state.step,
        )
        state.best_cider, state.is_cross_validated = -1.0, False
        self._validate(self.stages[min(state.stage, len(self.stages) - 1)], {}, may_keep=True)
        self._save_state()

    def _summarize(self, stage: Stage, step: int, metrics: list[dict[str, Tensor]]) -> dict[str, Any]:
        """Average the metrics since the last log record into a new one, and check that training is sound.

        This runs before every save, so a saved state never holds weights that are not finite.
        """
        totals = self.processes.total(torch.stack([torch.stack(list(each.values())) for each in metrics]))
        means = dict(zip(metrics[0], totals.mean(dim=0).tolist(), strict=True))
        is_finite = torch.stack([parameter.isfinite().all() for parameter in self.networks.parameters()])
        if not (math.isfinite(means["loss"]) and is_finite.all()):
            raise TrainingError(
                f"{self.folder.path}: the loss is no longer finite at step {self.state.step}; the last "
                f"save is kept. Lower the {stage.name} stage's learning_rate and train into another --out"
            )
        return {
            "step": self.state.step,
            "stage": stage.name,
            "epoch": round(step / stage.sampler.steps_per_epoch, 3),
            **{name: round(value, 5) for name, value in means.items()},
            "learning_rate": self.learner.optimizer.param_groups[0]["lr"],
            "seconds": round(self.state.seconds, 1),
        }

    def _validate(self, stage: Stage, record: dict[str, Any], may_keep: bool) -> float:
        """Add validation scores to `record`, and return the CIDEr of the student or teacher that did best.

        With `may_keep`, that network is stored as the model if it is the best of the run so far.
        """
        if self.validator is None:
            if may_keep:
                self.state.best_cider, self.state.best_step = 0.0, self.state.step
                self._save_best_model(stage, self.networks.final_role)
            return 0.0
        scores = self.validator.evaluate(self.networks)
        role = max(scores, key=lambda each: scores[each].cider)
        best = scores[role]
        record |= {f"{name}_cider": round(each.cider, 3) for name, each in scores.items()}
        record |= {f"source_{source + 1}_cider": round(cider, 3) for source, cider in best.by_source.items()}
        record["function_word_endings"] = round(best.function_word_endings, 4)
        is_kept = may_keep and best.cider >= self.state.best_cider  # on a tie, the longer training wins
        if is_kept:
            self.state.best_cider = best.cider
            self.state.best_step = self.state.step
            self._save_best_model(stage, role)
        summary = ", ".join(f"{name} {each.cider:.1f}" for name, each in scores.items())
        log.info("Step %d, %s: CIDEr %s%s", self.state.step, stage.name, summary, " (kept)" * is_kept)
        return best.cider

    def _should_stop_early(self, stage: Stage, cider: float) -> bool:
        """Record a validation score, and say whether the stage has collapsed or run out of patience."""
        state = self.state
        # A model that has only ever scored 0 has not begun to learn, so it does not use up patience.
        state.stale = 0 if cider > state.stage_best_cider or not state.best_cider else state.stale + 1
        state.stage_best_cider = max(state.stage_best_cider, cider)
        if state.stage and cider < state.start_cider * (1 - self.recipe.self_critical.collapse):
            log.warning(
                "Validation CIDEr collapsed from %.1f to %.1f, so the run ends with the model of step %d; "
                "try a lower self_critical.learning_rate",
                state.start_cider,
                cider,
                state.best_step,
            )
            return True
        if state.stale == stage.settings.patience:
            log.info("No gain in %d validations, so the %s stage ends", state.stale, stage.name)
        return state.stale == stage.settings.patience

    def _save_best_model(self, stage: Stage, role: str) -> None:
        """Store the model. If another stage follows, also keep a copy of it and the weights to start from."""
        if not self.processes.is_main:
            return
        cider = self.state.best_cider
        has_score = (self.validator or self.state.is_cross_validated) and not math.isnan(cider)
        outcome = {
            "step": self.state.step,
            "stage": stage.name,
            "seconds": round(self.state.seconds),
            "validation_cider": cider if has_score else None,
        }
        if stage is self.stages[-1]:
            self.saver.save([self.folder.model], self.networks, role, outcome)
        else:
            self.saver.save([self.folder.model, self.folder.first_stage_model], self.networks, role, outcome)
            self.folder.save_best(self.networks)

    def _end_stage(self) -> None:
        """Move on to the next stage, which starts from the best weights so far with a fresh optimiser."""
        state = self.state
        if state.best_cider < state.start_cider:
            log.warning("CIDEr is %.1f, below the initial model's %.1f", state.best_cider, state.start_cider)
        state.stage += 1
        state.stage_start = state.step
        state.start_cider = state.best_cider
        state.stale = 0
        state.stage_best_cider = -1.0
        self.learner.optimizer.state.clear()
        if state.stage < len(self.stages):
            self.processes.wait()  # the main process may still be writing the best weights
            self.folder.restore_best(self.networks)

    def _log(self, record: dict[str, Any]) -> None:
        if self.processes.is_main:
            self.run_log.add(record)

    def _save_state(self) -> None:
        if self.processes.is_main:
            self.folder.save(self.learner, self.state, self.saver.tokenizer.to_json())


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Hold Ctrl-C and SIGTERM back until the block ends, so that the run can save first.

    The block gets a list of the signals received. A second signal takes effect at once.
    """
    received: list[int] = []
    previous: dict[int, Any] = {}

    def release() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def hold(number: int, _frame: object) -> None:
        received.append(number)
        release()

    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) != signal.SIG_IGN:
                previous[number] = signal.signal(number, hold)
    try:
        yield received
    finally:
        release()
    if received:
        signal.raise_signal(received[0])
