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
    is_fleeting: Callable[[Given], bool] = lambda _: False,
) -> Iterator[Made]:
    """`read` of each source, in order, with at most `ahead` taken before their turn.

    A fleeting source is read before the next is asked for.
    """
    pool = ThreadPoolExecutor(threads)
    coming: deque[Future[Made]] = deque()
    try:
        for source in sources:
            coming.append(pool.submit(read, source))
            if is_fleeting(source):
                coming[-1].exception()  # waits
            if len(coming) > ahead:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
