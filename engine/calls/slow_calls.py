"""Tells when a call has run for a tenth of a second.

Only then does it need timers of its own, for its timeout and to be shown as running. Until then all the calls on an
event loop share one timer, because making and cancelling their own would be a large part of a quick call's cost.
"""

from asyncio import AbstractEventLoop
from collections.abc import Callable
from contextvars import Context
from itertools import takewhile
from weakref import WeakKeyDictionary

SLOW_SECONDS = 0.1
_TIMER_RESOLUTION = 0.001


class SlowCalls:
    def __init__(self) -> None:
        self._slow_at: dict[Callable[[], None], float] = {}
        """The loop's time at which each callback is due, earliest first."""
        self._has_timer = False

    def watch(self, loop: AbstractEventLoop, on_slow: Callable[[], None]) -> None:
        """Calls `on_slow` after `SLOW_SECONDS`, unless it is given to `forget` first."""
        self._slow_at[on_slow] = slow_at = loop.time() + SLOW_SECONDS
        if not self._has_timer:
            self._has_timer = True
            loop.call_at(slow_at, self._call_those_due, loop, context=Context())

    def forget(self, on_slow: Callable[[], None]) -> None:
        self._slow_at.pop(on_slow, None)

    def _call_those_due(self, loop: AbstractEventLoop) -> None:
        now = loop.time() + _TIMER_RESOLUTION
        due = list(takewhile(lambda on_slow: self._slow_at[on_slow] <= now, self._slow_at))
        for on_slow in due:
            del self._slow_at[on_slow]
        self._has_timer = bool(self._slow_at)
        if self._has_timer:
            loop.call_at(next(iter(self._slow_at.values())), self._call_those_due, loop)
        for on_slow in due:
            on_slow()


_by_loop: WeakKeyDictionary[AbstractEventLoop, SlowCalls] = WeakKeyDictionary()


def slow_calls_on(loop: AbstractEventLoop) -> SlowCalls:
    return _by_loop.get(loop) or _by_loop.setdefault(loop, SlowCalls())
