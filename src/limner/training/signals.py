"""Let a run save before it stops."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Hold Ctrl-C and SIGTERM back until the block ends. A second one takes effect at once."""
    received: list[int] = []
    previous: dict[int, Any] = {}

    def release() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def hold(number: int, _frame: object) -> None:
        received.append(number)
        release()

    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) != signal.SIG_IGN:
                previous[number] = signal.signal(number, hold)
    try:
        yield received
    finally:
        release()
    if received:
        signal.raise_signal(received[0])
