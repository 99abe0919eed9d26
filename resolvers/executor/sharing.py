"""Executes and encodes a message once for all the readers that would get the same text."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass

_KEPT_BYTES = 24 << 20
_ENTRY_BYTES = 1000
_CURRENT_SECONDS = 0.5
"""A result expires after this long, since some fields, such as `Agent.online`, change while the tree does not."""


@dataclass(slots=True)
class _Entry:
    results: asyncio.Future[Sequence[str] | None]
    version: int | None
    made_at: float
    weight: int = 0


class SharedResults:
    """A cache of encoded messages, bounded in bytes."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, _Entry] = OrderedDict()
        self._weight = 0

    async def get(
        self, key: Hashable, version: int | None, make: Callable[[], Awaitable[Sequence[str]]]
    ) -> Sequence[str]:
        """Returns the cached results, or waits for the reader that is making them, or calls `make`.

        Results from an earlier `version` of the tree are made again. With no version, they never go out of date.
        """
        while (entry := self._entries.get(key)) and _is_current(entry, version):
            results = entry.results.result() if entry.results.done() else await asyncio.shield(entry.results)
            if results is not None:  # Otherwise the reader that was making them failed, or left.
                return results
        self._remove(key)
        entry = self._entries[key] = _Entry(asyncio.get_running_loop().create_future(), version, time.monotonic())
        results = None
        try:
            results = await make()
            return results
        finally:
            entry.results.set_result(results)
            if self._entries.get(key) is entry:
                self._keep(key, entry, results)

    def clear(self) -> None:
        self._entries.clear()
        self._weight = 0

    def _keep(self, key: Hashable, entry: _Entry, results: Sequence[str] | None) -> None:
        if results is None:
            self._remove(key)
            return
        entry.weight = _ENTRY_BYTES + sum(map(len, results))
        self._weight += entry.weight
        while self._weight > _KEPT_BYTES:
            self._remove(next(iter(self._entries)))

    def _remove(self, key: Hashable) -> None:
        if entry := self._entries.pop(key, None):
            self._weight -= entry.weight


def _is_current(entry: _Entry, version: int | None) -> bool:
    if version is None or entry.version is None:
        return True
    return entry.version >= version and time.monotonic() < entry.made_at + _CURRENT_SECONDS
