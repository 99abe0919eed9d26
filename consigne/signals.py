"""Turns the first SIGINT or SIGTERM into a graceful stop, for the server and for the commands."""

import asyncio
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_ctrl_c_actions: list[Callable[[], object]] = []


@contextmanager
def on_first_signal(act: Callable[[int], object], *, second_kills: bool = False) -> Iterator[None]:
    """Within the block, the first signal calls `act` on the event loop, with the signal's number.

    Later signals go to the handlers that were there before, such as those of a host's ASGI server. With
    `second_kills`, they end the process as a crash would. Outside the main thread, this does nothing.
    """
    loop = asyncio.get_running_loop()

    def handle(received: int, frame: object) -> None:
        if received == signal.SIGINT and _ctrl_c_actions:
            loop.call_soon_threadsafe(_ctrl_c_actions[-1])
        else:
            remove_handlers(to_default=second_kills)
            loop.call_soon_threadsafe(act, received)

    def remove_handlers(*, to_default: bool) -> None:
        for number, handler in before.items():
            if signal.getsignal(number) is handle:
                signal.signal(number, signal.SIG_DFL if to_default else handler)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.getsignal(number) for number in numbers}
    for number in numbers:
        signal.signal(number, handle)
    try:
        yield
    finally:
        remove_handlers(to_default=False)


@contextmanager
def on_ctrl_c(act: Callable[[], object]) -> Iterator[None]:
    """Within the block, SIGINT calls `act` and does not count as the first signal of `on_first_signal`."""
    _ctrl_c_actions.append(act)
    try:
        yield
    finally:
        _ctrl_c_actions.pop()
