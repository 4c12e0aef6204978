"""The files in a run's `--out` folder: the state that the run resumes from, and its log."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from limner.errors import TrainingError, UsageError, first_line, install_hint
from limner.networks.weight_names import inside_names, load_stored, stable_names, to_store
from limner.store.files import atomic_path, recover_folder, remove_leftovers
from limner.store.migrations import RUN_STEPS, latest, migrate_run
from limner.store.model_folder import GENERAL_MODEL, StoredModel, copy_model, find_model, read_model
from limner.training.learner import Learner
from limner.training.origin import Origin

log = logging.getLogger(__name__)


@dataclass
class TrainingState:
    """How far a run has come. The field names are stored in the state file, so they must not change.

    Attributes:
        step: The number of steps taken, over all stages.
        seconds: The time that those steps took.
        stage: The number of stages that have ended, which is the index of the current one.
        stage_start: The last step of the previous stage.
        start_cider: The score of the weights that this stage began with, or 0 if they were not validated.
        stale: The number of validations since the last gain in this stage.
        stage_best_cider: The best score in this stage.
        best_cider: The score of the stored model.
        best_step: The step at which that model was stored.
        is_cross_validated: Whether the held-out folds of a small set have been scored, as `best_cider`.
    """

    step: int = 0
    seconds: float = 0.0
    stage: int = 0
    stage_start: int = 0
    start_cider: float = 0.0
    stale: int = 0
    stage_best_cider: float = -1.0
    best_cider: float = -1.0
    best_step: int = 0
    is_cross_validated: bool = False


class RunFolder:
    """Saves and restores a run. `identity` holds the settings and digests that a resumed run must match."""

    origin: Origin  # It must be set before the first save.

    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = path / "model"
        self.first_stage_model = path / "model-cross-entropy"
        self._initial_model = path / "model-initial"
        self._state = path / "state.safetensors"
        self._best = path / "best.safetensors"
        self.identity: dict[str, Any] = {}

    @property
    def stored_origin(self) -> Origin | None:
        stored = self.read_header("origin")
        return Origin(**stored) if stored else None

    def find_built_in_model(self, name: str) -> StoredModel | None:
        """Return the built-in model as it was when the saved run began from it, if that is still anywhere."""
        digest = self.read_header("identity")["initial weights"]
        places = filter(Path.is_dir, [self._initial_model, self.model / GENERAL_MODEL, find_model(name)])
        models = (read_model(name, place) for place in places)
        return next((model for model in models if model.digest.startswith(digest)), None)

    def keep_built_in_model(self, model: StoredModel) -> None:
        """Copy it, unless it only stands in for the one that the run began from."""
        if model.digest.startswith(self.identity["initial weights"]) and not self._initial_model.exists():
            with self.writing(), atomic_path(self._initial_model) as new:
                copy_model(model, new)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out, and refuse to write over anything that is not this run's."""
        self.path.mkdir(0o700, parents=True, exist_ok=True)  # A model tells of what it was trained on.
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise TrainingError(f"{self.path}: another run is training here; choose another --out") from None
        try:
            remove_leftovers(self.path)
            for model in (self.model, self.first_stage_model, self._initial_model):
                recover_folder(model)
                if model.exists() and not self._state.exists():
                    raise UsageError(f"{model}: it exists, with no state to resume; choose another --out")
            yield
        finally:
            lock.release()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Report a write that fails inside the block, as on a full disk, as a TrainingError."""
        try:
            yield
        except (OSError, SafetensorError) as error:
            raise TrainingError(
                f"{self.path}: cannot save ({first_line(error).lower()}). What was saved before is whole; "
                "make room, and the same command resumes"
            ) from error

    def check_identity(self, identity: Mapping[str, Any]) -> None:
        """Add entries to this run's identity, and refuse to go on if the saved run has other values."""
        stored = self.read_header("identity") or {}
        self.identity = stored | self.identity | dict(identity)
        for key, value in identity.items():
            if key in stored and stored[key] != value:
                raise UsageError(
                    f"{self.path}: it holds a run with {key} = {stored[key]}, not {value}; "
                    "repeat that run's command to resume it, or choose another --out"
                )

    def read_header(self, name: str) -> Any:
        """Return one entry of the saved state's JSON header, or None if nothing has been saved yet."""
        if not self._state.exists():
            return None
        with self._reading(self._state), safe_open(self._state, framework="pt") as file:
            header = json.loads(file.metadata()["limner"])
            if header["version"] > latest(RUN_STEPS):
                raise TrainingError(f"{self._state}: written by a newer Limner; upgrade to resume it")
            migrate_run(header)
            return header[name]

    def read_bridge(self) -> dict[str, np.ndarray]:
        """Return the arrays of the saved run's `TextBridge`, which are none if it has no such thing."""
        if not self._state.exists():
            return {}
        with self._reading(self._state), safe_open(self._state, framework="numpy") as file:
            keys = [key for key in list(file.keys()) if key.startswith("networks.bridge.")]
            return {key.removeprefix("networks.bridge."): file.get_tensor(key) for key in keys}

    def save(self, learner: Learner, state: TrainingState, tokenizer: str) -> None:
        names = stable_names(learner.networks)
        tensors = {f"networks.{names[name]}": each for name, each in learner.networks.state_dict().items()}
        for name, parameter in learner.networks.named_parameters():
            moments = learner.optimizer.state.get(parameter, {})
            tensors |= {f"optimizer.{names[name]}.{kind}": tensor for kind, tensor in moments.items()}
        header = {
            "version": latest(RUN_STEPS),
            "origin": asdict(self.origin),
            "identity": self.identity,
            "standing": asdict(state),
            "tokenizer": tokenizer,
            "scaler": learner.scaler and learner.scaler.state_dict(),
        }
        self._write(self._state, tensors, {"limner": json.dumps(header)})

    def restore(self, learner: Learner) -> TrainingState | None:
        """Load the saved weights and optimiser into `learner` and return the state, or None for a new run."""
        if (state := self.read_header("standing")) is None:
            return None
        parameters = dict(learner.networks.named_parameters())
        tensors = load_file(self._state)
        weights = {
            key.removeprefix("networks."): tensors.pop(key)
            for key in list(tensors)
            if key.startswith("networks.")
        }
        load_stored(learner.networks, weights)
        ours = inside_names(learner.networks, weights)
        for key, tensor in tensors.items():
            name, _, kind = key.removeprefix("optimizer.").rpartition(".")
            parameter = parameters[ours[name]]
            learner.optimizer.state[parameter][kind] = tensor.to(parameter.device, copy=True)
        if learner.scaler and (scaler := self.read_header("scaler")):
            learner.scaler.load_state_dict(scaler)
        return TrainingState(**state)

    def save_best(self, networks: nn.Module) -> None:
        """Save the exact weights of all networks for the next stage to start from.

        The model folder cannot serve for that: it holds only one network, perhaps rounded to float16.
        """
        self._write(self._best, to_store(networks))

    def restore_best(self, networks: nn.Module) -> None:
        with self._reading(self._best):
            load_stored(networks, load_file(self._best))

    def _write(self, path: Path, tensors: Mapping[str, Tensor], header: dict[str, str] | None = None) -> None:
        """Write straight to the file, so that a large state is not held in memory twice."""
        with atomic_path(path) as temporary:
            save_file({name: each.contiguous() for name, each in tensors.items()}, temporary, header)

    @contextmanager
    def _reading(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (SafetensorError, FileNotFoundError, ValueError, KeyError, TypeError) as error:
            raise TrainingError(f"{path}: damaged ({first_line(error)}); choose another --out") from None


class RunLog:
    """Records a run's metrics in log.jsonl, in TensorBoard if asked, and at the end in a plot."""

    def __init__(self, folder: Path, tensorboard: bool) -> None:
        if tensorboard and not find_spec("tensorboard"):
            raise UsageError(f"train.tensorboard needs an extra: {install_hint('tensorboard')}")
        self._path = folder / "log.jsonl"
        self._wants_board = tensorboard
        self._board: Any = None

    def add(self, record: Mapping[str, Any]) -> None:
        with self._path.open("ab+") as file:
            if file.tell():
                file.seek(-1, 2)
                if file.read(1) != b"\n":  # the run was killed in the middle of a line
                    file.write(b"\n")
            file.write(json.dumps(record).encode() + b"\n")
        if self._wants_board:
            self._add_to_board(record)

    def close(self) -> None:
        if self._board:
            self._board.close()

    def draw(self) -> None:
        if not find_spec("matplotlib"):
            log.info("For a picture of the curves: %s, and repeat the command", install_hint("plots"))
            return
        from limner.reports.curves import draw_curves

        records = {}  # a step that was redone after a kill is logged twice, and its last record wins
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            with suppress(ValueError, KeyError, TypeError):
                record = json.loads(line)
                records[record["step"]] = record
        draw_curves([records[step] for step in sorted(records)], self._path.with_name("curves.png"))

    def _add_to_board(self, record: Mapping[str, Any]) -> None:
        if self._board is None:
            from torch.utils.tensorboard import SummaryWriter

            self._board = SummaryWriter(self._path.with_name("tensorboard"), purge_step=record["step"])
        for name, value in record.items():
            if isinstance(value, float):
                self._board.add_scalar(name, value, record["step"])
