"""Sends stored files through transports. A send needs no agent and no attempt, so it can outlive its task."""

import asyncio
import logging
import random
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import Any

from consigne.engine import encoding, tracing
from consigne.engine.calls import retry, threads
from consigne.engine.calls.invoke import invoke, unawaited_work
from consigne.engine.catalog import Catalog
from consigne.engine.clock import micros_of, to_datetime
from consigne.engine.errors import Refusal, Rejected
from consigne.engine.input import validation
from consigne.engine.receiver_errors import requested_pause
from consigne.engine.rules import deliveries, delivery_retries
from consigne.engine.rules.deliveries import Send
from consigne.engine.sdk import files
from consigne.engine.sdk.current_call import CurrentCall, running_call
from consigne.engine.sdk.definitions import Registry, timeout_of
from consigne.engine.sdk.files import File, ReadableFiles
from consigne.engine.storage.batch import Operation
from consigne.engine.storage.changes import Commit
from consigne.engine.storage.store import WORK, Store
from consigne.models import Delivery, Entry, Tree, ids
from consigne.models.db.database import DatabaseError
from consigne.models.db.row import unreadable_columns
from consigne.models.values import CallState, Effect

log = logging.getLogger("consigne")

_SENDS_AT_ONCE = 16
"""The limit is for each transport, so a transport that hangs delays no other."""
_RECEIPT_LENGTH = 4000
_BRIEF_PAUSE = 2.0
"""In seconds. The sender sleeps through a pause up to this long. `Timers` resumes a delivery after a longer one."""
_CLOCK_SLACK = 0.1
"""In seconds. That sleep may end this much before the stored time, which follows the database's clock."""


class CurrentSend(CurrentCall):
    """What `current_call()` returns inside a transport."""

    def __init__(self, send: Send) -> None:
        super().__init__(send.entry.key or "", send.entry.task_id, send.file.owner)
        self.file_stored_at = to_datetime(send.file.created_at)


class DeliverySender:
    def __init__(self, store: Store, registry: Registry) -> None:
        self._store = store
        self._transports = dict(registry.transports)
        self._own_catalog = Catalog()
        """This process's own transports. Others may have registered the same names with other recipients."""
        self._own_catalog.transports = {name: transport.row() for name, transport in self._transports.items()}
        self._sending: dict[str, asyncio.Task[None]] = {}
        self._sends_by_transport: Counter[str] = Counter()
        """How many of those sends each transport has."""
        self._wake = asyncio.Event()
        self._leaving = False
        store.on_commit(self._committed, Delivery)
        store.notice_listeners.append(lambda notices: self._wake.set() if notices is None or WORK in notices else None)

    @property
    def idle(self) -> bool:
        return not self._sending

    @property
    def delivery_ids(self) -> Collection[str]:
        """A live view of the deliveries that this process is sending."""
        return self._sending.keys()

    def _committed(self, commit: Commit) -> None:
        if any(delivery.due for delivery in commit.of(Delivery)):
            self._wake.set()

    async def run(self) -> None:
        while self._transports:
            self._wake.clear()
            with suppress(DatabaseError):
                await self.take_due()
            await self._wake.wait()

    async def take_due(self) -> bool:
        """Says whether it found a delivery to send."""
        with_room = [name for name in self._transports if self._sends_by_transport[name] < _SENDS_AT_ONCE]
        if not with_room:
            return False
        found = False
        by_transport = await self._store.db.select_each(Delivery, "due", with_room, order="id", limit=_SENDS_AT_ONCE)
        for name, due in by_transport.items():
            for delivery in due:
                if unreadable_columns(delivery):
                    continue
                found = True
                if (
                    delivery.id not in self._sending
                    and self._sends_by_transport[name] < _SENDS_AT_ONCE
                    and not self._leaving
                ):
                    self._sends_by_transport[name] += 1
                    self._sending[delivery.id] = asyncio.create_task(self._deliver(delivery))
        return found

    async def drain(self) -> None:
        self._leaving = True
        if self._sending:
            await asyncio.wait(self._sending.values(), timeout=self._store.settings.grace_seconds)

    def abort(self) -> None:
        self._leaving = True
        for task in self._sending.values():
            task.cancel()

    async def _deliver(self, delivery: Delivery) -> None:
        store, transport = self._store, self._transports[delivery.destination.transport]
        renewing = asyncio.create_task(self._renew(delivery.id))
        try:
            # The thread is reserved before the intent commits, so a crash during that wait cannot make a send UNKNOWN.
            async with threads.reserved(transport.function, delivery.task_id):
                if send := await store.write(delivery.id, deliveries.begin_send, delivery.id, transport.effect):
                    pause = await self._send(send)
                    await self._record(send.entry, pause)
            if send and pause is not None and pause <= _BRIEF_PAUSE and not self._leaving:
                await asyncio.sleep(pause)
                await store.write(delivery.id, delivery_retries.resume, delivery.id, micros_of(_CLOCK_SLACK))
        except Exception as error:
            if not isinstance(error, DatabaseError):  # The committer reports an outage.
                log.exception(
                    "A delivery could not be sent or recorded. It will be tried again.",
                    extra={"task_id": delivery.task_id},
                )
            await asyncio.sleep(0.5)  # The delivery may still be due, and must not be retried in a tight loop.
        finally:
            renewing.cancel()
            del self._sending[delivery.id]
            self._sends_by_transport[transport.name] -= 1
            self._wake.set()

    async def _renew(self, id: str) -> None:
        while True:
            await asyncio.sleep(self._store.settings.heartbeat)
            self._store.committer.submit(Operation(deliveries.renew, (id,), ((Tree, ids.tree_of(id)),), urgent=True))

    def _record(self, entry: Entry, pause: float | None = None) -> asyncio.Future[Any]:
        locks = ((Tree, ids.tree_of(entry.id)),)
        return self._store.submit(
            Operation(deliveries.end_send, (entry, self._store.name, pause), locks, persistent=True)
        )

    async def _send(self, send: Send) -> float | None:
        """Makes one try and puts its result in the entry. Returns the seconds until the next try, if there is one."""
        store, entry, destination = self._store, send.entry, send.delivery.destination
        transport = self._transports[destination.transport]
        files.current.set(ReadableFiles(store.db, [send.file.tree_id]))
        running_call.set(CurrentSend(send))
        timeout = timeout_of(transport.timeout, store.settings.tool_timeout_seconds)
        try:
            if not await self._holds_lease(send):
                raise Rejected("The worker stalled and lost its lease before the send began, so nothing was sent.")
            self._check_destination(send)
            with tracing.span("send", transport.name, entry.task_id, entry.id):
                arguments = File.of(send.file), destination.to
                receipt = await invoke(
                    transport.function, arguments, {}, timeout, partial(self._record_late_result, entry)
                )
        except Exception as error:
            return self._fail(send, error, transport.retries)
        self._succeed(entry, receipt)
        return None

    def _fail(self, send: Send, error: Exception, retries: int | None) -> float | None:
        """Puts the error in the entry, and returns the seconds until the next try, or None if there is none.

        An IDEMPOTENT send first gets the quick retries of any call. After those, and for an EXTERNAL send that surely
        did not go out, there are slower retries if the error asks for them.
        """
        entry, judged, requested = send.entry, send.entry.copy(), requested_pause(error)
        # Each retry of a rejected send gets a new entry, so only the delivery knows how many tries there have been.
        judged.tries = (send.delivery.retries or 0) + 1
        quick = retry.fail(judged, error, retries, self._store.clock.now())
        entry.state = CallState.UNKNOWN if judged.state is CallState.UNKNOWN else CallState.REJECTED
        entry.error, entry.redacted, entry.ended_at = judged.error, judged.redacted, judged.ended_at
        if quick is not None:
            return max(quick, requested or 0)
        if requested is None or (entry.state is CallState.UNKNOWN and entry.effect is Effect.EXTERNAL):
            return None
        return delivery_retries.pause_before_retry(send.delivery, requested, retries, random.uniform(1, 1.2))

    async def _holds_lease(self, send: Send) -> bool:
        store = self._store
        if store.clock.now() < (send.delivery.lease_expires_at or 0):
            return True
        with suppress(DatabaseError):  # The lease may have been renewed while the event loop was blocked.
            delivery, entry = await store.db.get(Delivery, send.delivery.id), await store.db.get(Entry, send.entry.id)
            if delivery and entry and (entry.state, entry.tries) == (CallState.STARTED, send.entry.tries):
                return store.clock.now() < (delivery.lease_expires_at or 0)
        return False

    def _check_destination(self, send: Send) -> None:
        try:  # The operator may have narrowed the addresses since the task was made.
            validation.check_destination(send.delivery.destination, self._own_catalog, "destination")
        except Refusal as refusal:
            raise Rejected(refusal.message) from None

    def _succeed(self, entry: Entry, receipt: object) -> None:
        entry.state, entry.error, entry.ended_at = CallState.SUCCEEDED, None, self._store.clock.now()
        entry.result = encoding.dumps(None if receipt is None else encoding.text(str(receipt)[:_RECEIPT_LENGTH]))

    def _record_late_result(self, entry: Entry, thread: asyncio.Future[Any]) -> None:
        """A thread that has timed out cannot be stopped. If it ends with a sure result, that is still recorded."""

        def arrived(_: object) -> None:
            late, error = entry.copy(), thread.exception() or unawaited_work(thread.result())
            if error is None:
                self._succeed(late, thread.result())
                self._record(late)
            # A `Rejected` with a `step_id` comes from the engine, and does not say that nothing was sent.
            elif isinstance(error, Rejected) and error.step_id is None and entry.effect is Effect.EXTERNAL:
                late.state, late.error = CallState.REJECTED, retry.describe(error)
                late.ended_at = self._store.clock.now()
                self._record(late)

        thread.add_done_callback(arrived)
