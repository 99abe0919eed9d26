"""Tells a run's branches when the waits that they await have closed."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from consigne.engine.replay.journal import Journal
from consigne.models import Wait
from consigne.models.slots import Slot


class OpenWaits:
    """`Task.wakes` counts the task's closed waits. If it is above the run's own count, the run has missed a closing."""

    def __init__(self, journal: Journal, wakes: int) -> None:
        self.wakes = wakes
        """The run knows of every closing up to this count."""
        self.on_their_way = 0
        """How many branches await a wait that has closed, and have yet to be resumed."""
        self._journal = journal
        self._latest_wakes = wakes
        self._awaited: dict[Slot, list[asyncio.Future[Wait]]] = {}
        self._opening: defaultdict[Slot, int] = defaultdict(int)

    @property
    def behind(self) -> bool:
        """Whether the run has to read from the database what has closed."""
        return self._latest_wakes > self.wakes

    def expect(self, wakes: int) -> None:
        """Notes that the task's stored count has reached this number."""
        self._latest_wakes = max(self._latest_wakes, wakes)

    def observe(self, wakes: int, changed: list[Wait]) -> None:
        """Takes in the waits that one commit changed, unless the run has missed an earlier commit's."""
        self.expect(wakes)
        closed = [wait for wait in changed if (wait.wake or 0) > self.wakes]
        if closed and self.wakes + len(closed) == wakes:
            self.learn(closed, wakes)

    def learn(self, closed: list[Wait], wakes: int) -> None:
        """Resumes the branches that await these waits, which must include all that closed up to the count `wakes`."""
        for wait in sorted(closed, key=lambda wait: wait.wake or 0):
            known = self._journal.waits.get(wait.slot)
            if (wait.wake or 0) > self.wakes and (known is None or known.wake != wait.wake):
                self._journal.waits[wait.slot] = wait = wait.copy()
                for future in self._awaited.get(wait.slot, ()):
                    if not future.done():
                        future.set_result(wait)
                        self.on_their_way += 1
        self.wakes = max(self.wakes, wakes)

    def is_awaited(self, slot: Slot) -> bool:
        return slot in self._awaited or slot in self._opening

    @contextmanager
    def opening(self, slot: Slot) -> Iterator[None]:
        """Counts the slot as awaited while its wait commits, so that a branch which shares it cannot withdraw it."""
        self._opening[slot] += 1
        try:
            yield
        finally:
            self._opening[slot] -= 1
            if not self._opening[slot]:
                del self._opening[slot]

    @contextmanager
    def closing(self, slot: Slot, host: asyncio.AbstractEventLoop) -> Iterator[asyncio.Future[Wait]]:
        """Gives a future that gets the wait in this slot once it has closed."""
        future = host.create_future()
        futures = self._awaited.setdefault(slot, [])
        futures.append(future)
        try:
            yield future
        finally:
            self.on_their_way -= future.done() and not future.cancelled()
            futures.remove(future)
            if not futures:
                del self._awaited[slot]
