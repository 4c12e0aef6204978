"""Progress with rate and time left, on standard error: a bar on a terminal, log lines elsewhere."""

import logging
import sys
from collections.abc import Iterable, Iterator
from datetime import timedelta
from time import monotonic
from typing import TypeVar

log = logging.getLogger(__name__)

T = TypeVar("T")
_SECONDS_BETWEEN_LINES = 30


def _as_rate(per_second: float) -> str:
    return f"{per_second:.1f} a second" if per_second >= 1 else f"{1 / per_second:.1f} s each"


def track(items: Iterable[T], label: str, total: int, done: int = 0) -> Iterator[T]:
    """Yield `items` and show progress, if INFO is logged. `done` of the `total` were finished earlier."""
    if log.isEnabledFor(logging.INFO) and sys.stderr.isatty():
        yield from _with_bar(items, label, total, done)
        return
    reported, counted = monotonic(), done
    for count, item in enumerate(items, done + 1):
        yield item
        now = monotonic()
        if count == done + 1:  # The first item may have waited for a model to load, so it is not timed.
            reported, counted = now, count
        elif now - reported >= _SECONDS_BETWEEN_LINES:
            # Use only the recent rate, because earlier items may have come from a cache.
            rate = (count - counted) / (now - reported)
            left = timedelta(seconds=round((total - count) / rate))
            log.info("%s: %d of %d, %s, %s left", label, count, total, _as_rate(rate), left)
            reported, counted = now, count


def _with_bar(items: Iterable[T], label: str, total: int, done: int) -> Iterator[T]:
    from rich.console import Console  # It is slow to import, and one photo's caption needs no bar.
    from rich.progress import MofNCompleteColumn, Progress, ProgressColumn, Task
    from rich.text import Text

    class RateColumn(ProgressColumn):
        def render(self, task: Task) -> Text:
            return Text(_as_rate(task.speed) if task.speed else "")

    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), RateColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        yield from bar.track(items, total, completed=done, description=label)
