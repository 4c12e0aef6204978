"""What the scripts that fit share."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import limner
from limner.errors import MediaError
from limner.loading.models import Model
from limner.media.moments import Moment
from limner.observation import Observation

WEIGHT_DECAY = 0.3


def source_of(row: dict, data: Path) -> Path | Moment:
    """A name may end with a stretch of its video, as in a.mp4#t=2,3.5."""
    name, _, span = row["file_name"].partition("#t=")
    return Moment(data / name, tuple(map(float, span.split(",")))) if span else data / name


def observe(folder: Path | str, paths: Sequence[Path | Moment]) -> tuple[Model, list[Observation]]:
    """Open a model, and embed the files by way of the feature cache."""
    model = limner.load(folder).models.own("image", "has no check")
    embeddings = list(model.encoder.embed_cached(paths, model.frames))
    for each in embeddings:
        if isinstance(each, MediaError):
            raise SystemExit(str(each))
    return model, model.observe(embeddings)


def random_weights(shapes: Mapping[str, tuple[int, int]], members: int) -> dict[str, Tensor]:
    torch.manual_seed(0)
    return {name: torch.randn(members, *shape) * 0.5 / shape[0] ** 0.5 for name, shape in shapes.items()}


def train(
    weights: Mapping[str, Tensor],
    loss: Callable[[list[int]], Tensor],
    examples: int,
    epochs: int,
    batch_size: int,
    rate: float,
) -> None:
    parameters = [each.requires_grad_() for each in weights.values()]
    optimizer = torch.optim.AdamW(parameters, rate, weight_decay=WEIGHT_DECAY, fused=True)
    batches = [batch for _ in range(epochs) for batch in torch.randperm(examples).split(batch_size)]
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(batches))
    for batch in batches:
        loss(batch.tolist()).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()


def auc(scores: np.ndarray, is_true: np.ndarray) -> float:
    """Return the chance that a true item scores above a false one."""
    false = np.sort(scores[~is_true])
    return float(np.searchsorted(false, scores[is_true]).mean() / max(len(false), 1))
