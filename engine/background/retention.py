"""Erases what no longer has to be kept. Every process does this once a minute."""

import asyncio
from typing import Any

from consigne.engine.background.supervisor import Supervisor
from consigne.engine.clock import micros_of
from consigne.engine.errors import Refusal
from consigne.engine.rules import deletion, registration
from consigne.engine.storage.store import Store
from consigne.models import IdempotencyKey, Process, Row, Task, Tombstone, ids
from consigne.models.values import FINISHED_STATES, TaskState

_PERIOD_SECONDS = 60
_ERASED_AT_ONCE = 20
_TOMBSTONE_AGE = micros_of(3600)
_SHORTEST_RECEIPT_LIFE = micros_of(7 * 86_400)
"""However short the retention, a client has this long to repeat a change whose reply it lost."""


class Retention:
    def __init__(self, store: Store) -> None:
        self._store = store

    def start(self, supervisor: Supervisor) -> None:
        supervisor.every(_PERIOD_SECONDS, "retention", self.erase_expired, first_after=1)

    async def erase_expired(self) -> None:
        """Erases the rows of dead processes, old tombstones, and the finished trees that are past retention."""
        store, now = self._store, self._store.clock.now()
        long_ago = now - registration.FORGOTTEN_AFTER
        await self._erase_rows(Process, online_until__lt=long_ago, id__ne=store.committer.process.id)
        await self._erase_rows(Tombstone, changed_at__lt=now - _TOMBSTONE_AGE)
        if store.settings.retention_days:
            before = now - micros_of(store.settings.retention_days * 86_400)
            for state in FINISHED_STATES:
                await self._erase_trees(state, before)
            await self._erase_rows(IdempotencyKey, received_at__lt=min(before, now - _SHORTEST_RECEIPT_LIFE))

    async def _erase_rows(self, model: type[Row], **where: Any) -> None:
        while stale := await self._store.db.select(model, limit=200, **where):
            await self._store.write(None, registration.forget, stale)

    async def _erase_trees(self, state: TaskState, before: int) -> None:
        after = ""
        while roots := await self._store.db.select(
            Task,
            state=state,
            place__gt=after,
            place__lt=ids.place(max(before, 0), ""),
            parent_id=None,
            finished_at__lt=before,
            order="place",
            limit=_ERASED_AT_ONCE,
        ):
            after = roots[-1].place
            writes = [self._store.write(root.id, deletion.retire, root.id, before) for root in roots]
            for error in await asyncio.gather(*writes, return_exceptions=True):
                if isinstance(error, Exception) and not isinstance(error, Refusal):
                    raise error
