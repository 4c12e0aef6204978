"""Set up a run's device, precision and parallel processes through Accelerate."""

import atexit
import json
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from accelerate.state import AcceleratorState, is_initialized

from limner.errors import UsageError, first_line
from limner.pytorch.inference import pick_device
from limner.training.settings import Recipe

T = TypeVar("T")
_PRECISIONS = {"auto": None, "fp32": "no", "bf16": "bf16", "fp16": "fp16"}  # None lets the launcher choose
_LONGEST_WAIT = timedelta(hours=6)  # a process with cached features may wait hours for one that extracts


class Processes:
    """The processes of a run, as one of them sees them. They must all call each method at the same point."""

    def __init__(self, accelerator: Accelerator, device: torch.device) -> None:
        self.accelerator = accelerator
        self.count: int = accelerator.num_processes
        self.rank: int = accelerator.process_index
        self.is_main = self.rank == 0
        # Each process has a GPU of its own. Accelerate numbers the CPU too, and "cpu:0" would pass for a GPU.
        self.device: torch.device = accelerator.device if self.count > 1 and device.type != "cpu" else device

    def wait(self) -> None:
        self.accelerator.wait_for_everyone()

    def total(self, values: torch.Tensor) -> torch.Tensor:
        return self.accelerator.reduce(values.to(self.device), "sum")

    def any(self, flag: bool) -> bool:
        return bool(self.total(torch.tensor(int(flag)))) if self.count > 1 else flag

    def map(self, work: Callable[[Sequence[T]], Iterable[Any]], inputs: Sequence[T]) -> list[Any]:
        """Run `work` on a share of the inputs in each process, and give every process all results in order.

        The shares interleave, so that a stretch of slow inputs, such as videos, is spread over the processes.
        """
        ours = list(work(inputs[self.rank :: self.count]))
        if self.count == 1:
            return ours
        # Results travel as JSON in a tensor, never as pickles, since unpickling can run a sender's code.
        message = torch.frombuffer(bytearray(json.dumps(ours).encode()), dtype=torch.uint8).to(self.device)
        messages = self.accelerator.gather(self.accelerator.pad_across_processes(message, pad_index=ord(" ")))
        shares = [json.loads(each.tobytes()) for each in messages.cpu().numpy().reshape(self.count, -1)]
        return [shares[index % self.count][index // self.count] for index in range(len(inputs))]


@contextmanager
def start_processes(recipe: Recipe) -> Iterator[Processes]:
    """Set up Accelerate for the block, in which every process but the main one logs only errors.

    The caller's log level and random state are restored afterwards.
    """
    was_set_up = is_initialized()
    logger = logging.getLogger("limner")
    level = logger.level
    try:
        device = pick_device(recipe.train.device)
        processes = Processes(_accelerator(recipe, device), device)
        if not processes.is_main:
            logger.setLevel(logging.ERROR)
        if processes.count > 1:
            atexit.register(processes.accelerator.state.destroy_process_group)
        with torch.random.fork_rng(devices=[processes.device] if device.type == "cuda" else []):
            yield processes
    finally:
        logger.setLevel(level)
        if not was_set_up:  # Accelerate's state is global, and would fix the next run's device and precision
            AcceleratorState._reset_state(reset_partial_state=True)


def _accelerator(recipe: Recipe, device: torch.device) -> Accelerator:
    if recipe.train.precision == "fp16" and device.type == "cpu":
        raise UsageError("train.precision = fp16 needs a GPU; use bf16 or fp32")
    # Unused parts of a backbone get no gradient, nor does an independent teacher in the second stage.
    has_idle_weights = not recipe.backbone.frozen or recipe.teacher.mode == "independent"
    parallel = DistributedDataParallelKwargs(find_unused_parameters=has_idle_weights, broadcast_buffers=False)
    try:
        return Accelerator(
            cpu=device.type == "cpu",
            device_placement=False,
            mixed_precision=_PRECISIONS[recipe.train.precision],
            kwargs_handlers=[parallel, InitProcessGroupKwargs(backend=None, timeout=_LONGEST_WAIT)],
        )
    except ValueError as error:
        raise UsageError(f"train.device and train.precision do not fit here: {first_line(error)}") from None
