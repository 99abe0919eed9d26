"""Keeps this process's leases while its event loop is blocked, from a thread with a connection of its own.

The heartbeat renews leases through the committer, on the loop. This thread only watches, and writes nothing, until
the loop is late and a renewal is overdue.
"""

import asyncio
import logging
import math
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress

from consigne.engine.background.blocking import Blocker, find_blocker
from consigne.engine.background.worker import Worker
from consigne.engine.clock import micros_of
from consigne.engine.rules import blocked_loop, deliveries
from consigne.engine.storage.batch import Batch, Operation, TreeCache
from consigne.engine.storage.changes import gather
from consigne.engine.storage.store import Store, notices_of
from consigne.engine.storage.transaction import Transaction
from consigne.models import Tree, ids
from consigne.models.db.database import Contended, DatabaseError, Writer

log = logging.getLogger("consigne")

LOG_AFTER_SECONDS = 1.0
_LONGEST_TICK_SECONDS = 0.25


class LeaseKeeper:
    def __init__(self, store: Store, worker: Worker, sending: Collection[str]) -> None:
        """`sending` holds, at any moment, the ids of the deliveries that this process is sending."""
        self.gave_up: Callable[[], None] = lambda: None
        """Called once the leases have been given up. It runs in the thread, since the loop may never run again."""
        self._store, self._worker, self._sending = store, worker, sending
        self._lease = store.settings.lease_seconds
        self._tick = min(self._lease / 12, _LONGEST_TICK_SECONDS)
        self._pulse = time.monotonic()
        """When the event loop last showed that it is running."""
        self._renewed_until = 0
        """When the leases expire, after the thread's last renewal of them all."""

    async def run(self) -> None:
        """Until cancelled, shows the thread that the loop is running. Raises what the thread raises."""
        loop, stop, failures = asyncio.get_running_loop(), threading.Event(), list[Exception]()
        loop_thread = threading.get_ident()

        def watch() -> None:
            try:
                self._watch(loop, loop_thread, stop)
            except Exception as error:
                failures.append(error)

        self._pulse = time.monotonic()
        threading.Thread(target=watch, daemon=True, name="consigne leases").start()
        try:
            while not failures:
                self._pulse = time.monotonic()
                await asyncio.sleep(self._tick)
            raise failures[0]
        finally:
            stop.set()

    def _watch(self, loop: asyncio.AbstractEventLoop, loop_thread: int, stop: threading.Event) -> None:
        pulse, looked = self._pulse, time.monotonic()
        blocked, logged, given_up = 0.0, False, False
        while not stop.wait(self._tick) and not loop.is_closed():
            passed, looked = time.monotonic() - looked, time.monotonic()
            if pulse != self._pulse:
                if logged:
                    log.warning("The event loop runs again, after about %.0f s.", blocked)
                pulse, blocked, logged, given_up = self._pulse, 0.0, False, False
            elif passed < self._lease:  # A longer gap means that the whole process was suspended.
                blocked += passed
            if looked - pulse < 2 * self._tick or given_up or not loop.is_running() or self._store.committer.halted:
                continue
            blocker = None
            if blocked >= min(LOG_AFTER_SECONDS, self._lease):
                blocker = find_blocker(loop, loop_thread, list(self._worker.running.values()))
            if blocker and not logged and (self._worker.task_ids or self._sending):
                logged = True
                _log_block(blocker)
            with suppress(DatabaseError):  # The next tick tries again.
                if blocker and blocked > self._patience_with(blocker):
                    given_up = self._give_up(blocker, blocked)
                elif self._renewal_is_overdue():
                    self._renew()

    def _patience_with(self, blocker: Blocker) -> float:
        """For how many seconds the code may block the loop before the leases are given up.

        That is the tool's timeout, but at least a lease. Giving up also cuts the calls of all other tasks short.
        """
        timeout = blocker.timeout
        if timeout is None or timeout == math.inf:
            timeout = self._store.settings.tool_timeout_seconds
        return max(timeout, self._lease)

    def _renewal_is_overdue(self) -> bool:
        store, runs = self._store, self._worker.running.copy().values()
        known = [store.committer.process.online_until, *(run.lease_until for run in runs)]
        left = max(min(known), self._renewed_until) - store.clock.now()
        return left < micros_of(max(self._lease - 1.5 * store.settings.heartbeat, self._lease / 2))

    def _renew(self) -> None:
        store = self._store
        extensions = [_in_tree(blocked_loop.extend, id, store.name) for id in self._worker.task_ids]
        sends = [_in_tree(deliveries.renew, id) for id in list(self._sending)]
        online = Operation(blocked_loop.stay_online, (store.committer.process.id, self._lease))
        now, done = asyncio.run(self._commit([*extensions, *sends, online]))
        until = now + micros_of(self._lease)
        self._worker.leases_extended({operation.result for operation in extensions if operation.result}, until)
        # The committer writes its own copy of this row with every commit, which would otherwise undo the renewal.
        store.committer.process.online_until = until
        if done:
            self._renewed_until = until

    def _give_up(self, blocker: Blocker, seconds: float) -> bool:
        """Returns whether all the leases were given up. If no task is to blame, this counts as a crash of each."""
        store = self._store
        own = f"{blocker.what} blocked the event loop for {seconds:.0f} s, at {blocker.place}."
        # The other tasks may have other owners, so their message does not name the code at fault.
        other = "Its worker was blocked by other code."
        operations = []
        for id in self._worker.task_ids:
            is_blamed = blocker.task_id in (id, None)
            operations.append(_in_tree(blocked_loop.give_up, id, store.name, own if is_blamed else other, is_blamed))
        # This comes before the commit, so that no effect starts if the loop wakes now.
        self._worker.leases_given_up()
        offline = Operation(blocked_loop.stay_online, (store.committer.process.id, 0))
        if done := asyncio.run(self._commit([*operations, offline]))[1]:
            log.error("%s This worker has given up its leases.", own, extra=_log_fields(blocker))
            self.gave_up()
        return done

    async def _commit(self, operations: list[Operation]) -> tuple[int, bool]:
        """Commits as another process would. Returns the transaction's time, and whether every operation was in it.

        On PostgreSQL, the blocked committer may be in a transaction that holds some of the locks. It is then evicted,
        so that the next try gets them. It repeats its transaction when it wakes.
        """
        async with self._store.db.second_writer() as writer:
            try:
                batch = await self._transact(writer, operations)
            except Contended:
                await writer.rollback()
                await writer.evict(self._store.db.writer)
                raise
            if batch.deferred:
                await writer.evict(self._store.db.writer)
        for operation in batch.done:
            if operation.error:
                log.error("A lease could not be renewed or given up.", exc_info=operation.error)
        return batch.tx.now, not batch.deferred

    async def _transact(self, writer: Writer, operations: list[Operation]) -> Batch:
        store = self._store
        tx = Transaction(store.clock.observe(await writer.begin()), store.settings, store.catalog)
        batch = Batch(tx, writer, TreeCache())
        await batch.lock({lock for operation in operations for lock in operation.locks}, wait=False)
        await batch.run(operations)
        if store.committer.last_rule:
            store.committer.last_rule(tx)
        tx.advance_versions()
        changes, commit = gather(tx)
        changes.notices = notices_of(commit)
        await writer.commit(changes)
        return batch


def _in_tree(rule: Callable[..., object], id: str, *arguments: object) -> Operation:
    return Operation(rule, (id, *arguments), ((Tree, ids.tree_of(id)),))


def _log_fields(blocker: Blocker) -> dict[str, str]:
    return {"task_id": blocker.task_id} if blocker.task_id else {}


def _log_block(blocker: Blocker) -> None:
    if blocker.task_id:
        advice = "Blocking code belongs in a plain `def` tool, which runs in a thread."
    else:
        advice = "If that line does not block, threads are holding the GIL or the machine is overloaded."
    message = "%s is blocking the event loop, at %s. %s\n%s"
    log.warning(message, blocker.what, blocker.place, advice, blocker.stack, extra=_log_fields(blocker))
