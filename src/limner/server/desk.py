"""The queue in front of the models. Images are batched in one lane; slow work has lanes of its own."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from limner.captioner import Captioner
from limner.captions import Caption, CaptionOptions
from limner.errors import MediaError
from limner.media.reader import guess_kind
from limner.server.failures import Refusal
from limner.server.metrics import Metrics
from limner.server.settings import ServerSettings

T = TypeVar("T")
_SLOW_LANES = 2


@dataclass(frozen=True)
class _Waiting:
    batch_key: tuple[Captioner, CaptionOptions]
    source: Path | bytes
    answer: asyncio.Future[Caption]


class Desk:
    """Its methods run on the event loop, so its counts need no lock."""

    def __init__(
        self, captioners: Mapping[str | None, Captioner], settings: ServerSettings, metrics: Metrics
    ) -> None:
        self.captioners, self._settings, self._metrics = captioners, settings, metrics
        self._admitted = self._slow = 0
        self._waiting: list[_Waiting] = []
        self._batching: asyncio.Task[None] | None = None
        self._image_lane, self._slow_lanes = ThreadPoolExecutor(1), ThreadPoolExecutor(_SLOW_LANES)
        metrics.queued.set_function(lambda: self._admitted)

    def captioner(self, model: str | None) -> Captioner:
        """Only ever one that the server was started with."""
        if (captioner := self.captioners.get(model or None)) is None:
            names = ", ".join(filter(None, self.captioners))
            raise Refusal(404, f"the model {model!r:.80} is not served here; ask for {names}")
        return captioner

    @contextmanager
    def admit(self) -> Iterator[None]:
        """A place in the queue, taken before the body is read, so that uploads are bounded too."""
        if self._admitted >= self._settings.queue_size:
            raise _busy()
        self._admitted += 1
        try:
            yield
        finally:
            self._admitted -= 1

    async def caption(self, captioner: Captioner, source: Path | bytes, options: CaptionOptions) -> Caption:
        captioner.check(options)  # now, or it would fail the others in its batch
        if not captioner.is_quick or await asyncio.to_thread(guess_kind, source) == "video":
            return await self.slowly(lambda: captioner.caption(source, options))
        waiting = _Waiting((captioner, options), source, asyncio.get_running_loop().create_future())
        self._waiting.append(waiting)
        if self._batching is None or self._batching.done():
            self._batching = asyncio.create_task(self._run_batches())
        return await waiting.answer

    async def slowly(self, work: Callable[[], T]) -> T:
        """A quarter of the queue is kept from slow work, so that images always get in."""
        if self._slow >= self._settings.queue_size - self._settings.queue_size // 4:
            raise _busy()
        self._slow += 1
        try:
            return await asyncio.wrap_future(self._slow_lanes.submit(work))
        finally:
            self._slow -= 1

    async def _run_batches(self) -> None:
        """A batch is whatever came in during the last one, so a lone request waits for nothing."""
        while self._waiting:
            key = self._waiting[0].batch_key
            batch = [each for each in self._waiting if each.batch_key == key][: self._settings.batch_size]
            self._waiting = [each for each in self._waiting if each not in batch]
            self._metrics.batches.observe(len(batch))
            outcomes: list[Caption | Exception]
            try:
                outcomes = [*await asyncio.wrap_future(self._image_lane.submit(_caption_batch, batch))]
            except Exception as error:
                outcomes = [error] * len(batch)
            for each, outcome in zip(batch, outcomes, strict=True):
                if each.answer.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    each.answer.set_exception(outcome)
                else:
                    each.answer.set_result(outcome)


def _caption_batch(batch: list[_Waiting]) -> list[Caption | MediaError]:
    captioner, options = batch[0].batch_key
    sources = [each.source for each in batch]
    return list(captioner.caption_many(sources, options, batch_size=len(batch), errors="yield"))


def _busy() -> Refusal:
    return Refusal(429, "the queue is full; try again shortly", headers={"Retry-After": "1"})
