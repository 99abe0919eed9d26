"""Wakes the calls that wait in line for a rate or concurrency limit, oldest first, as room appears."""

import asyncio
from contextlib import suppress

from consigne.engine.background.supervisor import sleep_unless_woken
from consigne.engine.clock import micros_of
from consigne.engine.rules import throttles
from consigne.engine.storage.batch import Operation
from consigne.engine.storage.changes import Commit
from consigne.engine.storage.store import Store
from consigne.models import Attempt, Throttle, Tree, Wait, ids
from consigne.models.db.database import DatabaseError
from consigne.models.values import AttemptState

_POLL = micros_of(1)
_SHORTEST_PAUSE = micros_of(0.001)
_RESERVED_FOR = micros_of(10)
"""How long a permit is reserved for a task that was woken. If the task has not used it by then, it is freed."""
_WOKEN_AT_ONCE = 200


class ThrottleLines:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._changed = asyncio.Event()
        self._next_check_at = 0
        store.on_commit(self._committed, Throttle)

    def _committed(self, commit: Commit) -> None:
        if any(throttle.waiting for throttle in commit.of(Throttle)):
            self._changed.set()

    async def run(self) -> None:
        while True:
            self._changed.clear()
            with suppress(DatabaseError):  # The committer reports an outage.
                await self.advance()
            pause = min(max(self._next_check_at - self._store.clock.now(), _SHORTEST_PAUSE), _POLL)
            await sleep_unless_woken(self._changed, pause / 1e6)

    async def advance(self) -> bool:
        """Returns whether any call was woken or any permit freed."""
        self._next_check_at = self._store.clock.now() + _POLL
        return any([await self._advance(row) for row in await self._store.db.select(Throttle, waiting__gt=0)])

    async def _advance(self, throttle: Throttle) -> bool:
        store, now, lock = self._store, self._store.clock.now(), (Throttle, throttle.id)
        self._next_check_at = min(self._next_check_at, throttles.next_easing(throttle, now) or self._next_check_at)
        if not (room := throttles.room_in(throttle, now)):
            return await self._take_back_lost_permits(throttle, now)
        line = await store.db.select(Wait, open_for=throttle.id, order="place", limit=min(room, _WOKEN_AT_ONCE))
        if not line:
            await store.submit(Operation(throttles.end_line, (throttle.id, throttle.waiting), (lock,)))
            return True
        locks = (*((Tree, ids.tree_of(wait.id)) for wait in line), lock)
        await store.submit(Operation(throttles.admit, (throttle.id, [wait.id for wait in line]), locks))
        return True

    async def _take_back_lost_permits(self, throttle: Throttle, now: int) -> bool:
        """Frees the permits of attempts that have ended, as when a worker dies, and reserved ones that went unused."""
        holders = {permit.attempt_id for permit in throttle.permits.values() if permit.attempt_id}
        states = await self._store.db.select_column(Attempt, "state", holders) if holders else {}
        lost = [
            Operation(throttles.give_back, (throttle.id, id, holder, holder is not None), ((Throttle, throttle.id),))
            for id, (since, holder, _) in throttle.permits.items()
            if (states.get(holder) is not AttemptState.RUNNING if holder else since + _RESERVED_FOR < now)
        ]
        await asyncio.gather(*map(self._store.submit, lost))
        return bool(lost)
