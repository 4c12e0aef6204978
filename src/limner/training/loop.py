"""The one training loop."""

import logging
import math
import time
from typing import Any

import torch

from limner.config import ModelConfig
from limner.errors import TrainingError
from limner.progress import track
from limner.store.model_folder import StoredModel, write_model
from limner.store.tokenizer import CaptionTokenizer
from limner.training.batches import Batches, load_features
from limner.training.card import model_card
from limner.training.corpus import Corpus
from limner.training.initial import start_from
from limner.training.networks import Networks
from limner.training.optimizer import build_optimizer, learning_rate
from limner.training.run_folder import RunFolder, Standing
from limner.training.settings import Recipe
from limner.training.signals import deferred_signals
from limner.training.validation import Validator

log = logging.getLogger(__name__)

_CALIBRATION_ITEMS = 2000
_STEPS_BETWEEN_LOG_LINES = 50
_FEWEST_STEPS_TO_VALIDATE = 25  # or a tiny set would be validated at every step


class Trainer:
    def __init__(
        self,
        recipe: Recipe,
        config: ModelConfig,
        corpus: Corpus,
        tokenizer: CaptionTokenizer,
        folder: RunFolder,
        device: torch.device,
        initial: StoredModel | None,
    ) -> None:
        self.recipe, self.settings, self.config = recipe, recipe.train, config
        self.tokenizer, self.folder = tokenizer, folder
        self.batches = Batches(corpus.train, tokenizer, recipe, device)
        self.validator = Validator(corpus.validation, tokenizer, recipe, device)
        self.total_steps = self.settings.max_steps or self.settings.epochs * self.batches.per_epoch

        torch.manual_seed(self.settings.seed)
        self.networks = Networks(config, recipe.teacher).to(device)
        self.optimizer = build_optimizer(self.networks, self.settings)
        restored = folder.restore(self.networks, self.optimizer)
        self.standing = restored or Standing()
        if restored:
            log.info("Resuming at step %d of %d", restored.step, self.total_steps)
            return
        if initial:
            start_from(initial, self.networks)
        else:
            stride = math.ceil(len(corpus.train) / _CALIBRATION_ITEMS)
            self.networks.calibrate(load_features(corpus.train[::stride], recipe, device))
        self._save()  # from here on the folder is this run's, and a model in it has a state

    def run(self) -> Standing:
        standing, losses = self.standing, []
        validate_every = self.settings.validate_every or max(
            self.batches.per_epoch, _FEWEST_STEPS_TO_VALIDATE
        )
        started = time.monotonic() - standing.seconds
        steps = range(standing.step + 1, self.total_steps + 1)
        with deferred_signals() as signals:
            for step in track(steps, "Training", self.total_steps, standing.step):
                losses.append(self._take_step(step))
                standing.step, standing.seconds = step, time.monotonic() - started
                validates = step % validate_every == 0 or step == self.total_steps
                stops = bool(signals)
                saves = validates or stops or step % self.settings.save_every == 0
                if saves or step % _STEPS_BETWEEN_LOG_LINES == 0:
                    record = self._summarize(losses)
                    self.folder.log(record | self._validate() if validates else record)
                    losses.clear()
                if saves:
                    self._save()
                if stops:
                    log.warning("Stopped at step %d and saved; the same command resumes", step)
                    break
        return standing

    def _take_step(self, step: int) -> torch.Tensor:
        # Seeding each step makes dropout the same after a resume, with no random state to store.
        torch.manual_seed((self.settings.seed * 1_000_003 + step) % 2**32)
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate(self.settings, step, self.total_steps)
        loss = self.networks(self.batches.at(step - 1), self.settings.label_smoothing)
        self.optimizer.zero_grad()
        loss.backward()
        if self.settings.clip_norm:
            torch.nn.utils.clip_grad_norm_(self.networks.student.parameters(), self.settings.clip_norm)
        self.optimizer.step()
        self.networks.average(step)
        return loss.detach()

    def _summarize(self, losses: list[torch.Tensor]) -> dict[str, Any]:
        """The log line of the steps since the last. It runs before every save, so none holds a NaN."""
        step, loss = self.standing.step, float(torch.stack(losses).mean())
        weights = torch.stack([parameter.isfinite().all() for parameter in self.networks.parameters()])
        if not (math.isfinite(loss) and weights.all()):
            raise TrainingError(
                f"{self.folder.path}: the loss is no longer finite at step {step}; what was saved before "
                "is kept. Lower train.learning_rate and train into another --out"
            )
        return {
            "step": step,
            "epoch": round(step / self.batches.per_epoch, 3),
            "loss": round(loss, 5),
            "learning_rate": self.optimizer.param_groups[0]["lr"],
            "seconds": round(self.standing.seconds, 1),
        }

    def _validate(self) -> dict[str, float]:
        self.networks.eval()
        scores = {role: self.validator.cider(network) for role, network in self.networks.by_role().items()}
        self.networks.train()
        role, standing = max(scores, key=scores.__getitem__), self.standing
        is_best = scores[role] >= standing.best_cider  # on a tie, the longer training wins
        if is_best:
            standing.best_cider, standing.best_step, standing.best_network = scores[role], standing.step, role
            self._store(role)
        summary = ", ".join(f"{name} {cider:.1f}" for name, cider in scores.items())
        log.info("Step %d of %d: CIDEr %s%s", standing.step, self.total_steps, summary, " (kept)" * is_best)
        return {f"{name}_cider": round(cider, 3) for name, cider in scores.items()}

    def _store(self, role: str) -> None:
        network, dtype = self.networks.by_role()[role], getattr(torch, self.settings.store_dtype)
        weights = {name: tensor.to("cpu", dtype).numpy() for name, tensor in network.state_dict().items()}
        outcome = {
            "step": self.standing.step,
            "steps": self.total_steps,
            "validation_cider": self.standing.best_cider,
        }
        config = self.config.model_copy(update={"network": role, "training": self.config.training | outcome})
        card = model_card(config, self.recipe.description, sum(each.numel() for each in network.parameters()))
        write_model(self.folder.model, config, weights, self.tokenizer, card)

    def _save(self) -> None:
        self.folder.save(self.networks, self.optimizer, self.standing, tokenizer=self.tokenizer.to_json())
