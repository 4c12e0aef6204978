"""The `--out` folder: the best model, the log, and the state that a run resumes from."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from safetensors.torch import load, save
from torch import nn

from limner.errors import TrainingError, UsageError, first_line
from limner.files import write_atomically
from limner.store.model_folder import recover_model

_STATE_VERSION = 1


@dataclass
class Standing:
    """How far a run has come."""

    step: int = 0
    seconds: float = 0.0
    best_cider: float = -1.0
    best_step: int = 0
    best_network: str = "student"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = path / "model"
        self._state = path / "state.safetensors"
        self._log = path / "log.jsonl"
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
            recover_model(self.model)
            if self.model.exists() and not self._state.exists():
                raise UsageError(f"{self.model}: it exists, with no state to resume; choose another --out")
            for leftover in self.path.glob("." + "[0-9a-f]" * 32 + ".tmp"):  # of a killed write
                leftover.unlink()
            yield
        finally:
            lock.release()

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
        try:
            with safe_open(self._state, framework="pt") as file:
                header = json.loads(file.metadata()["limner"])
        except (SafetensorError, ValueError, KeyError, TypeError) as error:
            raise TrainingError(
                f"{self._state}: damaged ({first_line(error)}); choose another --out"
            ) from None
        if header["version"] > _STATE_VERSION:
            raise TrainingError(f"{self._state}: written by a newer Limner; upgrade to resume it")
        return header[name]

    def save(
        self, networks: nn.Module, optimizer: torch.optim.Optimizer, standing: Standing, **more: Any
    ) -> None:
        tensors = {f"networks.{name}": tensor for name, tensor in networks.state_dict().items()}
        for name, parameter in networks.named_parameters():
            moments = optimizer.state.get(parameter, {})
            tensors |= {f"optimizer.{name}.{kind}": tensor for kind, tensor in moments.items()}
        header = {"version": _STATE_VERSION, "identity": self.identity, "standing": asdict(standing), **more}
        write_atomically(self._state, save(tensors, {"limner": json.dumps(header)}))

    def restore(self, networks: nn.Module, optimizer: torch.optim.Optimizer) -> Standing | None:
        if (standing := self.stored("standing")) is None:
            return None
        parameters, weights = dict(networks.named_parameters()), {}
        for key, tensor in load(self._state.read_bytes()).items():
            part, _, name = key.partition(".")
            if part == "networks":
                weights[name] = tensor
            else:
                name, _, kind = name.rpartition(".")
                optimizer.state[parameters[name]][kind] = tensor.to(parameters[name].device, copy=True)
        networks.load_state_dict(weights)
        return Standing(**standing)

    def log(self, record: Mapping[str, Any]) -> None:
        with self._log.open("ab+") as file:
            if file.tell():
                file.seek(-1, 2)
                if file.read(1) != b"\n":  # a kill tore the last line
                    file.write(b"\n")
            file.write(json.dumps(record).encode() + b"\n")
