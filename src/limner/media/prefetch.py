"""Work on what comes next while the caller is busy with what came before."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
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
        for future, source in _submitted(pool, read, sources):
            coming.append(future)
            if must_wait and source is not None and must_wait(source):
                future.exception()  # This waits for the read, and leaves any error for the source's turn.
            if len(coming) > ahead:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def map_overlapping(work: Callable[[Given], Made], sources: Iterable[Given], at_once: int) -> Iterator[Made]:
    """Like `map`, but with up to `at_once` calls running.

    The first runs alone and in the caller's thread, where Ctrl-C can stop any download that it starts.
    """
    remaining = iter(sources)
    yield from map(work, islice(remaining, 1 if at_once > 1 else None))
    yield from map_ahead(work, remaining, threads=at_once, ahead=at_once - 1)


def _submitted(
    pool: ThreadPoolExecutor, read: Callable[[Given], Made], sources: Iterable[Given]
) -> Iterator[tuple[Future[Made], Given | None]]:
    """Start each source's work. If the sources break off, the error waits for its turn like a result."""
    try:
        for source in sources:
            yield pool.submit(read, source), source
    except Exception as error:
        failure: Future[Made] = Future()
        failure.set_exception(error)
        yield failure, None
