"""The first SIGINT or SIGTERM stops a command gracefully. The second ends the process, as a crash would."""

import asyncio
import signal
from collections.abc import Callable

_NUMBERS = signal.SIGINT, signal.SIGTERM


def on_first_signal(stop: Callable[[], object]) -> None:
    def handle() -> None:
        for number in _NUMBERS:
            signal.signal(number, signal.SIG_DFL)
        stop()

    for number in _NUMBERS:
        asyncio.get_running_loop().add_signal_handler(number, handle)
