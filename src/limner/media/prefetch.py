"""Decode the coming files while the model works on the ones before."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from limner.environment import usable_cores
from limner.media.reader import Source

T = TypeVar("T")
_MOST_THREADS = 8  # each may hold a picture at its full size


def read_ahead(read: Callable[[Source], T], sources: Iterable[Source], ahead: int) -> Iterator[T]:
    """`read` of each source, in order, with at most `ahead` taken before their turn."""
    pool = ThreadPoolExecutor(min(usable_cores(), _MOST_THREADS))
    coming: deque[Future[T]] = deque()
    try:
        for source in sources:
            coming.append(pool.submit(read, source))
            if not isinstance(source, str | os.PathLike | bytes):
                coming[-1].exception()  # wait: its owner may reuse the buffer for the next frame
            if len(coming) > ahead:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
