"""Gets the permit that a call with a rate or concurrency limit needs.

The call first waits in memory, for up to `SHORT_HOLD_SECONDS`. After that it opens a wait, which holds no worker.
"""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from consigne.engine.input.call_limits import CallLimit
from consigne.engine.replay.run import Run
from consigne.engine.storage.changes import Commit
from consigne.engine.storage.store import Store
from consigne.models import Throttle
from consigne.models.slots import Slot

T = TypeVar("T")

SHORT_HOLD_SECONDS = 2.0
_POLL_SECONDS = 0.05
"""How soon the first in line notices that another process has given a permit back."""

_lines: "WeakValueDictionary[tuple[Store, str], asyncio.Lock]" = WeakValueDictionary()
"""For each throttle, the calls of this process that are held in memory. Only the first of them asks again."""
current: ContextVar["Permit | None"] = ContextVar("consigne_permit", default=None)
"""The permit of the try that is about to run its tool."""


class Permit:
    def __init__(self, run: Run, limit: CallLimit, slot: Slot) -> None:
        self._store, self._writer, self._limit = run.store, run.writer, limit
        self._id = run.writer.permit_id(slot)
        self._held = True

    def spend_on(self, run: Run, work: Coroutine[Any, Any, T], *, interruptible: bool) -> asyncio.Task[T]:
        """Starts one try of the call, and gives the permit back when that try is over."""
        token = current.set(self)
        running = run.track(work, interruptible=interruptible)
        current.reset(token)
        running.add_done_callback(lambda _: self.give_back())
        return running

    def start(self) -> None:
        if self._limit.calls:
            self._writer.start_permit(self._limit, self._id)
            self._held = self._limit.concurrency is not None

    def give_back(self) -> None:
        if self._held:
            self._held = False
            self._writer.give_back_permit(self._limit, self._id)

    async def take(self) -> bool:
        """Returns whether the permit was granted within `SHORT_HOLD_SECONDS`."""
        if (granted := self._is_granted(await self._ask())) is not None:
            return granted
        line = _lines.setdefault((self._store, self._limit.id), asyncio.Lock())
        with suppress(TimeoutError):
            async with asyncio.timeout(SHORT_HOLD_SECONDS), line:
                while (granted := self._is_granted(await self._ask())) is None:
                    await self._await_change()
                return granted
        return bool(self._is_granted(await self._ask()))  # The timeout may have cut off a grant.

    def _ask(self) -> asyncio.Future[Throttle]:
        return self._writer.take_permit(self._limit, self._id)

    def _is_granted(self, throttle: Throttle) -> bool | None:
        """Whether the permit was granted, or None if it may be soon."""
        if self._id in throttle.permits:
            return True
        now = self._store.clock.now()
        rate_is_spent = sum(count for _, count in throttle.starts) >= (throttle.calls or float("inf"))
        eases_at = self._writer.rate_eases_at(throttle) if rate_is_spent else None
        return False if throttle.waiting or (eases_at or now) - now > SHORT_HOLD_SECONDS * 1e6 else None

    async def _await_change(self) -> None:
        changed = asyncio.Event()

        def committed(commit: Commit) -> None:
            if any(throttle.id == self._limit.id for throttle in commit.of(Throttle)):
                changed.set()

        self._store.on_commit(committed, Throttle)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await changed.wait()
        finally:
            self._store.stop_calling(committed)


async def acquire(run: Run, limit: CallLimit, call: Slot) -> Permit:
    slot = call.throttle_wait
    while True:
        recorded = run.journal.waits.get(slot)
        in_line = recorded is not None and recorded.closed_at is None
        if not in_line and (permit := await _take(run, limit, slot)):
            return permit
        await run.wait(slot, lambda slot: run.writer.await_permit(slot, limit), afresh=not in_line)


async def _take(run: Run, limit: CallLimit, slot: Slot) -> Permit | None:
    permit = Permit(run, limit, slot)
    taking = run.track(permit.take(), interruptible=True)
    try:
        return permit if await run.loop.await_host(taking) else None
    except BaseException:
        taking.cancel()
        permit.give_back()
        raise
