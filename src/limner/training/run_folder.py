"""The `--out` folder: the best model, and the state that a run resumes from."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from limner.errors import TrainingError, UsageError, first_line
from limner.store.model_folder import recover_model
from limner.training.learner import Learner

_STATE_VERSION = 1


@dataclass
class Standing:
    """How far a run has come."""

    step: int = 0
    seconds: float = 0.0
    stage: int = 0  # how many stages have ended
    stage_start: int = 0  # the last step of the stage before
    start_cider: float = 0.0  # of the weights that this stage began with, if they were validated
    stale: int = 0  # validations since the last gain in this stage
    stage_best_cider: float = -1.0
    best_cider: float = -1.0
    best_step: int = 0


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = path / "model"
        self.first_stage_model = path / "model-cross-entropy"
        self._state = path / "state.safetensors"
        self._best = path / "best.safetensors"
        self._scratch = path / ".saving"
        self.identity: dict[str, Any] = {}  # what a resumed run must share with this one

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other runs out, and refuse to write over anything that is not this run's."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise TrainingError(f"{self.path}: another run is training here; choose another --out") from None
        try:
            for model in (self.model, self.first_stage_model):
                recover_model(model)
                if model.exists() and not self._state.exists():
                    raise UsageError(f"{model}: it exists, with no state to resume; choose another --out")
            yield
        finally:
            shutil.rmtree(self._scratch, ignore_errors=True)
            lock.release()

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, SafetensorError) as error:
            raise TrainingError(
                f"{self.path}: cannot save ({first_line(error).lower()}). What was saved before is whole; "
                "make room, and the same command resumes"
            ) from error

    def require(self, identity: Mapping[str, Any]) -> None:
        """Add to this run's identity, refusing if the stored run differs."""
        self.identity |= identity
        stored = self.stored("identity") or {}
        for key, value in identity.items():
            if key in stored and stored[key] != value:
                raise UsageError(
                    f"{self.path}: it holds a run with {key} = {stored[key]}, not {value}; "
                    "repeat that run's command to resume it, or choose another --out"
                )

    def stored(self, name: str) -> Any:
        """One part of the saved state's header, or None for a new run."""
        if not self._state.exists():
            return None
        with self._reading(self._state), safe_open(self._state, framework="pt") as file:
            header = json.loads(file.metadata()["limner"])
        if header["version"] > _STATE_VERSION:
            raise TrainingError(f"{self._state}: written by a newer Limner; upgrade to resume it")
        return header[name]

    def save(self, learner: Learner, standing: Standing, tokenizer: str) -> None:
        tensors = {f"networks.{name}": tensor for name, tensor in learner.networks.state_dict().items()}
        for name, parameter in learner.networks.named_parameters():
            moments = learner.optimizer.state.get(parameter, {})
            tensors |= {f"optimizer.{name}.{kind}": tensor for kind, tensor in moments.items()}
        header = {
            "version": _STATE_VERSION,
            "identity": self.identity,
            "standing": asdict(standing),
            "tokenizer": tokenizer,
            "scaler": learner.scaler and learner.scaler.state_dict(),
        }
        self._write(self._state, tensors, {"limner": json.dumps(header)})

    def restore(self, learner: Learner) -> Standing | None:
        if (standing := self.stored("standing")) is None:
            return None
        parameters, weights = dict(learner.networks.named_parameters()), {}
        for key, tensor in load_file(self._state).items():
            part, _, name = key.partition(".")
            if part == "networks":
                weights[name] = tensor
            else:
                name, _, kind = name.rpartition(".")
                learner.optimizer.state[parameters[name]][kind] = tensor.to(
                    parameters[name].device, copy=True
                )
        learner.networks.load_state_dict(weights)
        if learner.scaler and (scaler := self.stored("scaler")):
            learner.scaler.load_state_dict(scaler)
        return Standing(**standing)

    def save_best(self, networks: nn.Module) -> None:
        """The next stage starts from these: a model folder has only one network, perhaps rounded."""
        self._write(self._best, networks.state_dict())

    def restore_best(self, networks: nn.Module) -> None:
        with self._reading(self._best):
            networks.load_state_dict(load_file(self._best))

    def _write(self, path: Path, tensors: Mapping[str, Tensor], header: dict[str, str] | None = None) -> None:
        """Straight to a file, so that a large state is not held twice; a rename then puts it in place."""
        shutil.rmtree(self._scratch, ignore_errors=True)
        self._scratch.mkdir()
        save_file(
            {name: each.contiguous() for name, each in tensors.items()}, self._scratch / path.name, header
        )
        with (self._scratch / path.name).open("rb+") as file:
            os.fsync(file.fileno())
        (self._scratch / path.name).replace(path)

    @contextmanager
    def _reading(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (SafetensorError, FileNotFoundError, ValueError, KeyError, TypeError) as error:
            raise TrainingError(f"{path}: damaged ({first_line(error)}); choose another --out") from None
