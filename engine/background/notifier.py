"""Sends the stored notifications. Any process may send any of them, and only one tries each at a time."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from consigne.engine import encoding
from consigne.engine.background.supervisor import sleep_unless_woken
from consigne.engine.calls import retry
from consigne.engine.clock import micros_of, to_datetime
from consigne.engine.receiver_errors import Gone, requested_pause
from consigne.engine.rules import notifications
from consigne.engine.storage.batch import Operation
from consigne.engine.storage.changes import Commit
from consigne.engine.storage.store import Store
from consigne.models import Notification, Tree, ids
from consigne.models.db.database import DatabaseError

log = logging.getLogger("consigne")

Notify = Callable[[str, datetime, str, dict[str, Any]], Awaitable[object]]
"""Takes a message's id, time, type and data, and raises unless the receiver accepts it."""

_SENDS_AT_ONCE = 32
_TRY_SECONDS = 15
"""How long the receiver has to answer."""
_POLL_SECONDS = 1
_KEPT_DAYS = 7
_GONE_SECONDS = 3600
"""After an HTTP 410, this process sends nothing more, and postpones each message by this long."""


class Notifier:
    def __init__(self, store: Store, notify: Notify) -> None:
        self._store, self._notify = store, notify
        self._sending: dict[str, asyncio.Task[None]] = {}
        self._wake = asyncio.Event()
        self._failing = False
        """Whether the receiver failed to accept the latest message."""
        self._gone = False
        """Whether the receiver has answered HTTP 410."""
        self._quiet_until = 0
        """The receiver asked for no message before this time."""
        store.committer.last_rule = notifications.enqueue
        store.on_commit(self._committed, Notification)

    def _committed(self, commit: Commit) -> None:
        if not self._failing:  # A receiver that is down is tried at the pace of the poll.
            self._wake.set()

    async def run(self) -> None:
        try:
            while True:
                self._wake.clear()
                with suppress(DatabaseError):
                    await self.take_due()
                await sleep_unless_woken(self._wake, _POLL_SECONDS)
        finally:
            for task in self._sending.values():
                task.cancel()

    async def take_due(self) -> None:
        if (now := self._store.clock.now()) < self._quiet_until:
            return
        for due in await self._store.db.select(Notification, due_at__lte=now, order="due_at", limit=_SENDS_AT_ONCE):
            if due.id not in self._sending and len(self._sending) < _SENDS_AT_ONCE:
                self._sending[due.id] = asyncio.create_task(self._deliver(due.id))

    async def drain(self) -> None:
        """Sends what is due, so that a process which ran one task has reported on it before it exits."""
        with suppress(DatabaseError):
            await self.take_due()
        if self._sending:
            await asyncio.wait(self._sending.values(), timeout=self._store.settings.grace_seconds)

    async def _deliver(self, id: str) -> None:
        store = self._store
        try:
            if taken := await store.write(id, notifications.take, id, _TRY_SECONDS + store.settings.lease_seconds):
                pause = _GONE_SECONDS if self._gone else await self._send(taken)
                if pause is None or self._gives_up(taken):
                    operation = Operation(notifications.drop, (id,))
                else:
                    operation = Operation(notifications.postpone, (id, pause, random.uniform(1, 1.2)))
                operation.locks, operation.persistent = ((Tree, ids.tree_of(id)),), True
                await store.submit(operation)
            if not self._failing:
                self._wake.set()
        except DatabaseError:
            pass  # The notification stays due, so the next poll finds it.
        finally:
            del self._sending[id]

    async def _send(self, notification: Notification) -> float | None:
        """Returns the shortest pause in seconds before another try, or None if no other try is needed."""
        at = to_datetime(notification.created_at)
        try:
            async with asyncio.timeout(_TRY_SECONDS):
                await self._notify(notification.id, at, *encoding.loads(notification.body))
        except Gone as error:
            if not self._gone:
                log.error("%s No notification is sent until a restart. Check CONSIGNE_NOTIFY_URL.", error)
            self._gone = True
            return None
        except Exception as error:
            if not self._failing:
                message = "A notification was not accepted and will be tried again: %s"
                log.warning(message, retry.describe(error), extra={"task_id": ids.task_of(notification.id)})
            self._failing = True
            pause = requested_pause(error) or 0
            self._quiet_until = max(self._quiet_until, self._store.clock.now() + micros_of(pause))
            return pause
        self._failing = False
        return None

    def _gives_up(self, notification: Notification) -> bool:
        if stale := self._store.clock.now() - notification.created_at > micros_of(timedelta(days=_KEPT_DAYS)):
            message = "A notification was dropped after %d days of tries."
            log.error(message, _KEPT_DAYS, extra={"task_id": ids.task_of(notification.id)})
        return stale
