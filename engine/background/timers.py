"""Acts on what falls due with time: waits, leases, retries, cycles of Goals and unused uploads.

Every process runs these timers, and the rules make sure that each thing happens once.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from consigne.engine.background.supervisor import Supervisor, sleep_unless_woken
from consigne.engine.clock import micros_of
from consigne.engine.rules import attempts, blobs, deliveries, delivery_retries, goals, waits
from consigne.engine.storage.batch import Operation
from consigne.engine.storage.changes import Commit
from consigne.engine.storage.store import CATALOG, Store
from consigne.engine.storage.transaction import Transaction
from consigne.models import Attempt, Blob, Delivery, Goal, Row, Wait
from consigne.models.db.database import DatabaseError


class _Timer(NamedTuple):
    """When the time in `column` comes, `rule` is run with the row's id."""

    model: type[Row]
    column: str
    rule: Callable[[Transaction, str], None]
    rows_at_once: int


_LEASES = (
    _Timer(Attempt, "lease_expires_at", attempts.abandon, 500),
    _Timer(Delivery, "lease_expires_at", deliveries.expire_lease, 500),
)
_DEADLINES = (
    _Timer(Delivery, "retry_at", delivery_retries.resume, 500),
    _Timer(Wait, "due_at", waits.close_if_due, 500),
    _Timer(Goal, "due_at", goals.start_due, 100),
    _Timer(Blob, "expires_at", blobs.expire, 4),
)
_PERIOD = micros_of(0.5)
_SHORTEST_PAUSE = micros_of(0.001)
_LOCKED_PAUSE = micros_of(0.05)


class Timers:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._wake = asyncio.Event()
        self._next_check_at = 0
        self._last_due: set[str] = set()
        self._catalog_is_stale = False
        store.on_commit(self._committed, Delivery, Wait, Goal, Blob)
        store.notice_listeners.append(self._heard)

    def _committed(self, commit: Commit) -> None:
        for model, column, _, _ in _DEADLINES:  # A lease never expires soon after the commit that sets it.
            if any((getattr(row, column) or self._next_check_at) < self._next_check_at for row in commit.of(model)):
                self._wake.set()

    def _heard(self, notices: list[str] | None) -> None:
        if notices and CATALOG in notices:
            self._catalog_is_stale = True
            self._wake.set()

    def start(self, supervisor: Supervisor) -> None:
        supervisor.start("timers", self._run_forever)
        supervisor.every(1, "poll", self._poll)

    async def _run_forever(self) -> None:
        while True:
            self._wake.clear()
            with suppress(DatabaseError):  # The committer reports an outage.
                await self.run_due()
            pause = min(max(self._next_check_at - self._store.clock.now(), _SHORTEST_PAUSE), _PERIOD)
            await sleep_unless_woken(self._wake, pause / 1e6)

    async def run_due(self) -> bool:
        """Deals with what is due now, and says whether anything was."""
        store, now = self._store, self._store.clock.now()
        self._next_check_at = now + _PERIOD
        if self._catalog_is_stale:
            self._catalog_is_stale = False
            await store.catalog.refresh(store.db)
        due = {}
        for model, column, rule, limit in (*_LEASES, *_DEADLINES):
            where: dict[str, Any] = {f"{column}__lte": now + _PERIOD}
            for row in await store.db.select(model, order=column, limit=limit, **where):
                if getattr(row, column) > now:
                    self._next_check_at = min(self._next_check_at, getattr(row, column))
                    break
                due[row.id] = rule
        # An optional operation is skipped if its row is locked, so processes do not queue up to do the same thing.
        writes = [store.submit(Operation(rule, (id,), optional=True)) for id, rule in due.items()]
        failures = [
            error for error in await asyncio.gather(*writes, return_exceptions=True) if isinstance(error, Exception)
        ]
        if failures:
            raise failures[0]
        if writes:  # If the same rows are still due, another process holds their locks.
            self._next_check_at = min(self._next_check_at, now + _LOCKED_PAUSE if due.keys() == self._last_due else now)
        self._last_due = set(due)
        return bool(writes)

    async def _poll(self) -> None:
        """A notice from another process can be lost, so this makes every listener look for itself."""
        self._store.hear(None)
