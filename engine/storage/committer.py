"""Every change goes through the committer. It takes the waiting operations and commits them as one transaction."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from consigne.engine.catalog import Catalog
from consigne.engine.clock import Clock
from consigne.engine.errors import LeaseLost
from consigne.engine.settings import MIB, EngineSettings
from consigne.engine.storage.batch import Batch, GuessedBatch, Operation, TreeCache, WrongGuess
from consigne.engine.storage.changes import Commit, gather
from consigne.engine.storage.overlap import Overlap
from consigne.engine.storage.transaction import Transaction
from consigne.models import Process, Row
from consigne.models.db.database import (
    Changes,
    Conflict,
    Contended,
    Continuity,
    Database,
    DatabaseError,
    Discontinuity,
    Guess,
    Unavailable,
)
from consigne.models.db.row import table_of

log = logging.getLogger("consigne")

_BATCH_OPERATIONS = 2000
_BATCH_BYTES = 8 * MIB
_TRIES = 3
_FEW_OPERATIONS = 4
_LINGER_TICKS = 6
_LINGER_SECONDS = 0.003


@dataclass(slots=True)
class Acknowledged:
    """This process's latest commit. If the database no longer has it, commits were lost."""

    commits: int
    """The count that it stored in the process's row."""
    at: int


class Committer:
    check_continuity: Callable[[], Awaitable[Continuity]]
    """Runs before the first commit and after a `Discontinuity`. It has the writer to itself meanwhile."""

    def __init__(self, db: Database, clock: Clock, settings: EngineSettings, catalog: Catalog) -> None:
        self.process = Process(id=db.process_id)
        self.acknowledged: Acknowledged | None = None
        """None while the process has no row."""
        self.committed_at = 0.0
        """The `time.monotonic` at which the latest commit began."""
        self._continuity: Continuity | None = None
        self.available = True
        """False from when the database stops taking commits until it takes one again."""
        self.listeners: dict[Callable[[Commit], None], frozenset[type[Row]] | None] = {}
        """Each is called after a commit that changed any of its tables. With None, it is called after every commit."""
        self.follow_up: Callable[[Transaction], list[Operation]] = lambda tx: []
        """More operations for the same transaction, once the others have run."""
        self.last_rule: Callable[[Transaction], None] | None = None
        """Runs at the end of each transaction. It may use only the rows that are already in memory."""
        self.notices: Callable[[Commit], list[str]] = lambda commit: []
        self.crash_point: Callable[[Literal["before", "after"]], None] = lambda moment: None
        """Called on each side of a commit, for tests to `halt` there."""
        self._db, self._clock, self._settings, self._catalog = db, clock, settings, catalog
        self._queue: deque[Operation] = deque()
        self._urgent: list[Operation] = []
        self._working = self._awaited = False
        self._wake = asyncio.Event()
        self.cache = TreeCache()
        self._overlap = Overlap()
        self._skip_locked_until = self._locked_out_since = 0.0
        self._closing = self._halted = False

    @property
    def idle(self) -> bool:
        return not (self._working or self._queue or self._urgent)

    @property
    def is_crowded(self) -> bool:
        """Whether more than a few operations are waiting for the next commit."""
        return len(self._queue) >= _FEW_OPERATIONS

    @property
    def halted(self) -> bool:
        return self._halted

    def submit(self, operation: Operation) -> None:
        if operation.lane:
            operation.lane.pending += 1
            operation.lane.weight += operation.weight
        if self._halted:
            self._fail(operation, Unavailable("The engine has stopped."))
        else:
            (self._urgent if operation.urgent else self._queue).append(operation)
            self._awaited = self._awaited or operation.is_awaited
            self._wake.set()

    def forget_commits(self) -> None:
        """Stops expecting the database to have this process's commits so far."""
        self.acknowledged = None

    def close(self) -> None:
        """Makes `run` return once nothing is waiting."""
        self._closing = True
        self._wake.set()

    def halt(self) -> None:
        """Writes nothing more, as if the process had died."""
        self._halted = True
        self._wake.set()

    async def run(self) -> None:
        """Never cancel this, which could leave a transaction open. Use `close` or `halt`."""
        while not self._halted and not (self._closing and self.idle):
            await self._linger()
            if operations := self._take():
                self._working = True
                try:
                    deferred = await self._try_batch(operations)
                except Exception:  # A fault in the committer itself. Nobody may be left waiting when it restarts.
                    for operation in operations:
                        self._fail(operation, Unavailable("The server failed. The change may have been saved."))
                    raise
                finally:
                    self._working = False
                self._queue.extendleft(reversed(deferred))
                await asyncio.sleep(0.002 if len(deferred) >= len(operations) else 0)
            else:
                self._wake.clear()
                await self._wake.wait()
        self._halted = True
        for operation in (*self._urgent, *self._queue):
            self._fail(operation, Unavailable("The engine has stopped."))

    async def _linger(self) -> None:
        """While nobody awaits what is queued, lets running code add to it: a short task then takes one commit."""
        deadline, seen, quiet = time.monotonic() + _LINGER_SECONDS, 0, 0
        while self._queue and not self._awaited and quiet < _LINGER_TICKS and time.monotonic() < deadline:
            seen, quiet = len(self._queue), 0 if len(self._queue) > seen else quiet + 1
            await asyncio.sleep(0)

    def _take(self) -> list[Operation]:
        urgent, self._urgent = self._urgent, []
        operations: list[Operation] = []
        weight, room = 0, _BATCH_OPERATIONS - len(urgent)
        while self._queue and len(operations) < room and weight < _BATCH_BYTES:
            operations.append(self._queue.popleft())
            weight += operations[-1].weight
        if self._db.writer.guesses:
            count = self._overlap.count_to_commit(operations)
            self._queue.extendleft(reversed(operations[count:]))
            del operations[count:]
        self._awaited = bool(self._queue)
        return urgent + operations  # An urgent one that went back in the queue would be overtaken by newer ones.

    async def _try_batch(self, operations: list[Operation], tries: int = _TRIES) -> list[Operation]:
        """Commits or fails each operation that it can. Returns those that have to go in a later batch."""
        try:
            if self._continuity is None:
                self._continuity = await self.check_continuity()
            if self._db.writer.guesses and self._overlap.is_worth_guessing(operations):
                with suppress(WrongGuess, Conflict):
                    return await self._transact(operations, guess=True)
                self._overlap.note_wrong_guess(operations)
            return await self._transact(operations, guess=False)
        except Discontinuity:
            self._continuity = None
            return operations
        except Contended:
            # Another process holds a lock, and may be frozen. Skip locked rows for a second, so other trees go on.
            self._skip_locked_until = (now := time.monotonic()) + 1
            self._locked_out_since = self._locked_out_since or now
            if now - self._locked_out_since > self._settings.lease_seconds:
                return await self._keep_through_outage(
                    operations, Unavailable("Another process keeps the database locked.")
                )
            return operations
        except Unavailable as error:
            if tries == _TRIES and not self._halted:  # The connection may only have gone stale.
                return await self._try_batch(operations, tries - 1)
            return await self._keep_through_outage(operations, error)
        except Exception as error:
            if len(operations) > 1:
                half = len(operations) // 2
                first, second = operations[:half], operations[half:]
                return (
                    deferred + second if (deferred := await self._try_batch(first)) else await self._try_batch(second)
                )
            if isinstance(error, Conflict) and tries > 1:  # Another process made the same row first.
                return await self._try_batch(operations, tries - 1)
            log.error("An operation could not be written.", exc_info=error)
            self._fail(operations[0], error)
            return []

    async def _keep_through_outage(self, operations: list[Operation], error: Unavailable) -> list[Operation]:
        """Fails the operations of API callers. Returns those of attempts and the persistent ones, to be tried again."""
        if self.available and not self._halted:
            log.warning("%s Work resumes when it is back.", error)
        self.available, kept = False, []
        for operation in operations:
            if (operation.lane or operation.persistent) and not self._closing:
                kept.append(operation)
            else:
                self._fail(operation, error)
        if kept and not self._halted:
            await asyncio.sleep(0.2)
        return kept

    async def _transact(self, operations: list[Operation], *, guess: bool) -> list[Operation]:
        writer, started = self._db.writer, time.monotonic()
        committed = False
        try:
            now = self._clock.observe(await (writer.now() if guess else writer.begin()))
            self.cache.trust_while(writer.undisturbed_since)
            tx = Transaction(now, self._settings, self._catalog)
            batch = (GuessedBatch if guess else Batch)(tx, writer, self.cache)
            locks = {lock for operation in operations for lock in operation.locks}
            await batch.lock(locks, wait=started > self._skip_locked_until)
            await batch.run(operations)
            if more := self.follow_up(tx):
                operations += more
                await batch.run(more)
            if isinstance(batch, GuessedBatch):
                batch.give_up_unless_checkable()
            commit = None
            if tx.log:
                if self.last_rule:
                    self.last_rule(tx)
                has_row = self.acknowledged is not None or tx.loose.rows.get(self.process.id) is not None
                changes, commit = self._gather(tx)
                count, leaves = self.process.commits, (table_of(Process), self.process.id) in changes.erasures
                changes.bulky = sum(operation.weight for operation in operations) > MIB // 4
                self.crash_point("before")
                if self._halted:
                    raise Unavailable("The engine has stopped.")
                certain = await self._commit(batch, changes, operations)
                if leaves:
                    self.forget_commits()
                if not certain:
                    return []
                self._note_commit(Acknowledged(count, now) if has_row and not leaves else None, started)
                if not self.available:
                    log.info("The database is back.")
                committed = self.available = True
                self.crash_point("after")
                if self._halted:
                    return operations
        finally:
            if not committed:
                await writer.rollback()
        self._locked_out_since = 0
        for operation in batch.done:
            self._report(operation)
        for tree_id, scope in tx.trees.items():
            self.cache.keep(tree_id, scope)
        tx.close()
        if commit:
            commit.seconds = time.monotonic() - started
            self._overlap.note_commit(operations, commit.seconds)
            self._publish(commit)
        return batch.deferred

    def _publish(self, commit: Commit) -> None:
        for listener, models in list(self.listeners.items()):
            if models is None or not models.isdisjoint(commit.rows):
                try:
                    listener(commit)
                except Exception:
                    log.exception("A listener failed after a commit.")

    def _note_commit(self, acknowledged: Acknowledged | None, started: float) -> None:
        self.acknowledged, self.committed_at = acknowledged, started
        if self._db.heard:  # A standby that has this commit also has every earlier one.
            self._db.heard = {process_id: at for process_id, at in self._db.heard.items() if at >= started}

    def _gather(self, tx: Transaction) -> tuple[Changes, Commit]:
        tx.advance_versions()
        # Only this process writes its row, so the last copy stands in for reading it.
        if (process := tx.loose.rows.get(self.process.id)) is None:
            tx.loose.hold(process := self.process.copy())
        process.commits = self.process.commits + 1
        self.process = process.copy()

        changes, commit = gather(tx)
        if self._db.shared:
            changes.notices = self.notices(commit)
        assert self._continuity
        self._continuity.commits = self.acknowledged.commits if self.acknowledged else 0
        changes.continuity = self._continuity
        return changes, commit

    async def _commit(self, batch: Batch, changes: Changes, operations: list[Operation]) -> bool:
        """Returns True once committed, and raises if it surely is not. If it cannot tell, it fails the operations."""
        try:
            if not isinstance(batch, GuessedBatch):
                await self._db.writer.commit(changes)
            elif not await self._db.writer.commit_if(changes, Guess(batch.versions, self.process.commits)):
                raise WrongGuess
        except Unavailable as error:
            doubt = Unavailable(f"{error} The change may have been saved; an idempotency key makes a repeat safe.")
            took_effect = await self._took_effect(operations, doubt)
            if took_effect is None:
                for operation in operations:
                    self._fail(operation, doubt)
                return False
            if not took_effect:
                raise
        return True

    async def _took_effect(self, operations: list[Operation], doubt: Unavailable) -> bool | None:
        """Whether a commit whose reply was lost took effect, by this process's stored count. None if it cannot tell.

        Locking that row waits for a commit that is still under way. If the commit has not arrived, the count is moved
        past it, so that the database refuses it should it still be held up in the network.
        """
        writer, patience, doubted = self._db.writer, time.monotonic() + 2, self.process.commits
        self.process.commits += 1
        while not (self._halted or self._closing):
            await writer.rollback()
            try:
                await writer.begin()
                rows, _ = await writer.lock(Process, [self.process.id], wait=True)
                # A count below the acknowledged one is the evidence of lost commits, and has to stay.
                if rows and (self.acknowledged.commits if self.acknowledged else 0) <= rows[0].commits < doubted:
                    await writer.commit(Changes(updates={table_of(Process): (("commits",), [self.process])}))
            except DatabaseError as error:
                if time.monotonic() > patience:
                    for operation in operations:
                        if not (operation.lane or operation.persistent):
                            operation.rule, operation.arguments = _nothing, ()
                            self._fail(operation, doubt)
                    outage = error if isinstance(error, Unavailable) else Unavailable(f"The database is busy: {error}.")
                    waiting = [*self._urgent, *self._queue]
                    self._urgent.clear()
                    self._queue.clear()
                    self._queue.extendleft(reversed(await self._keep_through_outage(waiting, outage)))
                await asyncio.sleep(0.1)
            else:
                await writer.rollback()
                return rows[0].commits == doubted if rows else None
        return None

    def _fail(self, operation: Operation, error: BaseException) -> None:
        operation.error = error
        self._report(operation)

    def _report(self, operation: Operation) -> None:
        """Gives the operation's result or error to its lane and to whoever awaits it."""
        future, lane, error = operation.future, operation.lane, operation.error
        if lane:
            lane.pending -= 1
            lane.weight -= operation.weight
            if error and (not operation.is_awaited or isinstance(error, LeaseLost | DatabaseError)):
                lane.break_(error)
        if future and not future.done():
            if error:
                future.set_exception(error)
            else:
                future.set_result(operation.result.copy() if isinstance(operation.result, Row) else operation.result)


def _nothing(tx: Transaction) -> None:
    """Stands in for an operation whose caller was told that it failed."""
