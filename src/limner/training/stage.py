"""What the loop needs from a stage of training, and what the two stages share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from limner.config import PAD
from limner.media.prefetch import map_ahead
from limner.store.tokenizer import CaptionTokenizer
from limner.training.inputs import InputReader, Inputs
from limner.training.networks import Networks
from limner.training.order import Order
from limner.training.processes import Processes
from limner.training.samples import Sample
from limner.training.settings import Recipe, StageSettings

# Or a tiny set would be validated at every step, and could keep a model that has yet to learn its new words.
_FEWEST_STEPS_TO_VALIDATE = 50


@dataclass(frozen=True)
class Setting:
    """What every stage of a run works with."""

    recipe: Recipe
    tokenizer: CaptionTokenizer
    reader: InputReader
    processes: Processes


@dataclass(frozen=True)
class Batch:
    """As much of a step as one process holds at a time."""

    examples: np.ndarray
    inputs: Inputs
    epoch: int
    share: float  # of the step's loss


class Stage:
    """Each example is a sample with a size: its weight in the loss, by which batches are sorted too."""

    name: str

    def __init__(
        self,
        setting: Setting,
        settings: StageSettings,
        samples: Sequence[Sample],
        sizes: np.ndarray,
        weights: tuple[float, ...],
    ) -> None:
        self.setting, self.settings, self.samples, self.sizes = setting, settings, samples, sizes
        recipe = self.recipe = setting.recipe
        self._parts = setting.processes.count * recipe.train.accumulate
        sources = np.array([sample.source for sample in samples])
        self.order = Order(sources, sizes, weights, settings.batch_size * self._parts, recipe.train.seed)
        per_epoch = self.order.steps_per_epoch
        self.steps = settings.epochs * per_epoch if settings.max_steps is None else settings.max_steps
        self.validate_every = settings.validate_every or max(per_epoch, _FEWEST_STEPS_TO_VALIDATE)

    def measure(self, batch: Batch, networks: Networks) -> dict[str, Tensor]:
        """The batch's mean `loss`, and any other mean worth a place in the log."""
        raise NotImplementedError

    def batches(self, done: int) -> Iterator[list[Batch]]:
        """This process's batches for each step that is left. Workers read the coming steps' meanwhile."""
        steps, workers = range(done, self.steps), self.recipe.train.workers
        if not workers:
            yield from map(self._read_step, steps)
            return
        # Threads, not processes: decoders release the GIL, and a signal to the job cannot kill them first.
        yield from map_ahead(self._read_step, steps, threads=workers, ahead=workers)

    def _read_step(self, step: int) -> list[Batch]:
        examples, processes, batches = self.order.at(step), self.setting.processes, []
        for part in np.array_split(examples, self._parts)[processes.rank :: processes.count]:
            share = float(self.sizes[part].sum() / self.sizes[examples].sum())
            part = part if len(part) else examples[:1]  # every process must take part, if for nothing
            inputs = self.setting.reader.read([self.samples[example] for example in part])
            batches.append(Batch(part, inputs, step // self.order.steps_per_epoch, share))
        return batches


def pad(sequences: Sequence[Sequence[int]], device: torch.device) -> Tensor:
    padded = np.full((len(sequences), max(map(len, sequences))), PAD)
    for row, sequence in zip(padded, sequences, strict=True):
        row[: len(sequence)] = sequence
    return torch.from_numpy(padded).to(device)


def distillation_loss(student: Tensor, teacher: Tensor, is_word: Tensor, target: str) -> Tensor:
    """MFEAM's eq. 12: the squared error between logits [captions, length, vocabulary], over real words."""
    student, teacher = student.float(), teacher.detach().float()
    if target == "probabilities":
        errors = (student.softmax(dim=-1) - teacher.softmax(dim=-1)).square().sum(dim=-1)
    else:
        errors = (student - teacher).square().mean(dim=-1)
    return (errors * is_word).sum() / is_word.sum()
