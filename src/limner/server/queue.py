"""The queue in front of the models. Images are batched on one thread, and slow work has its own threads."""

import asyncio
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from limner.captioner import Captioner
from limner.captions import Caption
from limner.encoder.texts import has_text_tower
from limner.errors import MediaError
from limner.media.reader import Source, guess_kind
from limner.options import CaptionOptions
from limner.server.errors import HTTPError
from limner.server.middleware import Metrics
from limner.server.settings import ServerSettings
from limner.server.uploads import Place

T = TypeVar("T")
_SLOW_THREADS = 2
_MOST_STREAMS = 3  # Each takes a process, and up to a core.
_NICENESS = 5


@dataclass(frozen=True)
class _ImageRequest:
    batch_key: tuple[Captioner, CaptionOptions]
    source: Source
    answer: asyncio.Future[Caption]


class RequestQueue:
    """Limits and schedules the models' work. Its methods run on the event loop, so it needs no lock."""

    def __init__(
        self, captioners: Mapping[str | None, Captioner], settings: ServerSettings, metrics: Metrics
    ) -> None:
        self.captioners = captioners
        self._settings = settings
        self._metrics = metrics
        self._places: set[Place] = set()
        self._slow_requests = self._streams = 0
        self._waiting: list[_ImageRequest] = []
        self._batching: asyncio.Task[None] | None = None
        self._image_thread = ThreadPoolExecutor(1, initializer=_yield_to_searches)
        self._slow_threads = ThreadPoolExecutor(_SLOW_THREADS, initializer=_yield_to_searches)
        metrics.queued.set_function(lambda: len(self._places))

    def captioner(self, model: str | None) -> Captioner:
        """Return a model that the server was started with. A request can never load another."""
        if (captioner := self.captioners.get(model or None)) is None:
            names = ", ".join(filter(None, self.captioners))
            raise HTTPError(404, f"the model {model!r:.80} is not served here; ask for {names}")
        return captioner

    @contextmanager
    def admit(self) -> Iterator[Place]:
        """Hold a place in the queue. Take it before reading the body, so that uploads are limited too.

        In a full queue, an upload that only trickles gives its place up.
        """
        if len(self._places) >= self._settings.queue_size:
            if not (trickling := [each for each in self._places if each.is_trickling]):
                raise _queue_full()
            self._places.remove(slowest := min(trickling, key=lambda each: each.rate))
            slowest.give_up()
        self._places.add(place := Place())
        try:
            yield place
        finally:
            self._places.discard(place)

    @contextmanager
    def admit_stream(self) -> Iterator[None]:
        """Hold a place for a video that is encoded while it is sent."""
        if self._streams >= _MOST_STREAMS:
            raise _queue_full()
        with self.admit():
            self._streams += 1
            try:
                yield
            finally:
                self._streams -= 1

    async def caption(self, captioner: Captioner, source: Source, options: CaptionOptions) -> Caption:
        captioner.models.check(options)  # Check now, so that bad options cannot fail a whole batch.
        # A new vocabulary must be embedded first, and a page of text takes seconds to read.
        is_slow = not captioner.models.is_quick or options.vocabulary or options.read
        if is_slow or await asyncio.to_thread(guess_kind, source) == "video":
            return await self.run_slow(lambda: captioner.caption(source, options))
        request = _ImageRequest((captioner, options), source, asyncio.get_running_loop().create_future())
        self._waiting.append(request)
        if self._batching is None or self._batching.done():
            self._batching = asyncio.create_task(self._run_batches())
        return await request.answer

    async def run_slow(self, work: Callable[[], T]) -> T:
        """Run slow work on a thread. It may fill only three quarters of the queue, so images get in."""
        if self._slow_requests >= self._settings.queue_size - self._settings.queue_size // 4:
            raise _queue_full()
        self._slow_requests += 1
        try:
            return await asyncio.wrap_future(self._slow_threads.submit(work))
        finally:
            self._slow_requests -= 1

    async def _run_batches(self) -> None:
        """Batch the images that arrived during the previous batch, so that a single request never waits."""
        while waiting := [each for each in self._waiting if not each.answer.cancelled()]:
            key = waiting[0].batch_key
            batch = [each for each in waiting if each.batch_key == key][: self._settings.batch_size]
            self._waiting = [each for each in waiting if each not in batch]
            self._metrics.batches.observe(len(batch))
            outcomes: list[Caption | Exception]
            try:
                outcomes = [*await asyncio.wrap_future(self._image_thread.submit(_caption_batch, batch))]
            except Exception as error:
                outcomes = [error] * len(batch)
            for each, outcome in zip(batch, outcomes, strict=True):
                if each.answer.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    each.answer.set_exception(outcome)
                else:
                    each.answer.set_result(outcome)


def gives_keywords(captioner: Captioner) -> bool:
    """Whether its backbone has a text tower that still matches the image tower."""
    backbone = captioner.models.backbone
    return backbone is not None and not backbone.tuned and has_text_tower(backbone)


def _caption_batch(batch: list[_ImageRequest]) -> list[Caption | MediaError]:
    captioner, options = batch[0].batch_key
    sources = [each.source for each in batch]
    return list(captioner.caption_many(sources, options, batch_size=len(batch), errors="yield"))


def _yield_to_searches() -> None:
    """On Linux a thread has a priority of its own, which the threads that it starts inherit."""
    if sys.platform == "linux":
        os.nice(_NICENESS)


def _queue_full() -> HTTPError:
    return HTTPError(429, "the queue is full; try again shortly", headers={"Retry-After": "1"})
