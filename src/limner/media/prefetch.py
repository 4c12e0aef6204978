"""Read what comes next while the model works on what came before."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Given = TypeVar("Given")
Made = TypeVar("Made")


def map_ahead(
    read: Callable[[Given], Made],
    sources: Iterable[Given],
    *,
    threads: int,
    ahead: int,
    must_wait: Callable[[Given], bool] | None = None,
) -> Iterator[Made]:
    """Like `map`, but threads work on up to `ahead` sources before their turn.

    A source for which `must_wait` is true is read to its end before the next one is asked for.
    """
    pool = ThreadPoolExecutor(threads)
    coming: deque[Future[Made]] = deque()
    try:
        for source in sources:
            coming.append(pool.submit(read, source))
            if must_wait and must_wait(source):
                coming[-1].exception()  # This waits for the read, and leaves any error for the source's turn.
            if len(coming) > ahead:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
