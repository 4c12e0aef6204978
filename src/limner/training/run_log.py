"""A run's figures: log.jsonl, TensorBoard if asked for, and a picture of the curves."""

import json
import logging
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from limner.errors import UsageError, install_hint

log = logging.getLogger(__name__)


class RunLog:
    def __init__(self, folder: Path, tensorboard: bool) -> None:
        if tensorboard and not find_spec("tensorboard"):
            raise UsageError(f"train.tensorboard needs an extra: {install_hint('tensorboard')}")
        self._folder, self._path, self._wants_board = folder, folder / "log.jsonl", tensorboard
        self._board: Any = None

    def add(self, record: Mapping[str, Any]) -> None:
        with self._path.open("ab+") as file:
            if file.tell():
                file.seek(-1, 2)
                if file.read(1) != b"\n":  # a kill tore the last line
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

        records = {}  # of a step that was redone after a kill, the last
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            with suppress(ValueError, KeyError, TypeError):
                record = json.loads(line)
                records[record["step"]] = record
        draw_curves([records[step] for step in sorted(records)], self._folder / "curves.png")

    def _add_to_board(self, record: Mapping[str, Any]) -> None:
        if self._board is None:
            from torch.utils.tensorboard import SummaryWriter

            self._board = SummaryWriter(self._folder / "tensorboard", purge_step=record["step"])
        for name, value in record.items():
            if isinstance(value, float):
                self._board.add_scalar(name, value, record["step"])
