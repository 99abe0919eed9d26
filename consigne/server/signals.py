"""Hears of SIGINT and SIGTERM before whoever runs the process does."""

import asyncio
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def on_first_signal(act: Callable[[int], object]) -> Iterator[None]:
    """Calls `act` on the event loop with the signal's number. Later signals go to the handlers that were there."""
    loop = asyncio.get_running_loop()

    def restore() -> None:
        for number, handler in before.items():
            if signal.getsignal(number) is handle:
                signal.signal(number, handler)

    def handle(number: int, frame: object) -> None:
        restore()
        loop.call_soon_threadsafe(act, number)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.getsignal(number) for number in numbers}
    for number in numbers:
        signal.signal(number, handle)
    try:
        yield
    finally:
        restore()
