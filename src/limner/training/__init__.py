"""Train a model from a recipe and captioned files. Importing this package does not import PyTorch."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from limner.errors import MediaError, require_pytorch
from limner.training.recipes import read_request

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class TrainingResult:
    """What a run produced. It can be used as the model's path: `limner.load(limner.train(...))`.

    Attributes:
        model: The folder that holds the best model of the run.
        cider: That model's CIDEr on the validation items, multiplied by 100 as in the papers. For a
            small set that trained whole, it is that of held-out folds, and NaN if there was one item.
        step: The training step at which that model was saved.
        failed: An error for each file that could not be read and was left out.
        is_held_out: False if there were too few files to hold any out. `cider` is then that of training
            items, and says nothing of new ones.
    """

    model: Path
    cider: float
    step: int
    failed: tuple[MediaError, ...]
    is_held_out: bool = True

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
    """Train a model into `out`, or resume the run that is there.

    Args:
        recipe: The name of a built-in recipe, or the path of a TOML file.
        data: The folder or annotation file of a dataset, or several of them to train on together.
        out: The folder for the run's log and saved state. The best model is kept in `out/model`.
        init: A model whose weights and tokenizer the run starts from, in place of the recipe's `init`.
        overrides: Values that replace the recipe's, by dotted key, such as `{"train.epochs": 5}`.

    Returns:
        The best model's folder, score and step, and the files that were left out.

    Raises:
        UsageError: The recipe is not valid, or `out` holds a different run.
        ModelError: PyTorch is not installed, or the backbone cannot be loaded.
        DataError: The data has nothing to train on.
        TrainingError: The loss is no longer finite, or `out` is in use, damaged or cannot be written.
    """
    require_pytorch("training")
    from limner.training.run import run_training
    from limner.training.run_folder import RunFolder

    changes = {**(overrides or {}), **({"init": os.fspath(init)} if init else {})}
    return run_training(read_request(recipe, changes), data, RunFolder(Path(out).expanduser()))
