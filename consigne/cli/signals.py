"""The first SIGINT or SIGTERM stops a command gracefully. The second ends the process, as a crash would."""

import asyncio
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_NUMBERS = signal.SIGINT, signal.SIGTERM
_on_ctrl_c: list[Callable[[], object]] = []


def on_first_signal(stop: Callable[[], object]) -> None:
    def handle(received: int) -> None:
        if received == signal.SIGINT and _on_ctrl_c:
            _on_ctrl_c[-1]()
            return
        for number in _NUMBERS:
            signal.signal(number, signal.SIG_DFL)
        stop()

    for number in _NUMBERS:
        asyncio.get_running_loop().add_signal_handler(number, handle, number)


@contextmanager
def on_ctrl_c(act: Callable[[], object]) -> Iterator[None]:
    """Within the block, SIGINT calls `act` and does not stop the command."""
    _on_ctrl_c.append(act)
    try:
        yield
    finally:
        _on_ctrl_c.pop()
