"""A run: one execution of an agent from the top. It lasts one attempt or, kept in memory between waits, several."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from typing import Any, Concatenate, NoReturn, ParamSpec, TypeVar

from consigne.engine.clock import micros_of
from consigne.engine.errors import LeaseLost
from consigne.engine.replay import gate
from consigne.engine.replay.journal import Journal
from consigne.engine.rules import budgets, calls, signals, waits
from consigne.engine.rules.attempts import Claim
from consigne.engine.rules.leases import Interrupted, Lease, interrupts, prove
from consigne.engine.sdk.definitions import AgentDefinition
from consigne.engine.sdk.files import Shelf
from consigne.engine.settings import MIB
from consigne.engine.storage.batch import Lane, Operation
from consigne.engine.storage.store import Store
from consigne.engine.storage.transaction import Transaction
from consigne.models import Step, Task, Tree, Wait, ids
from consigne.models.db.database import DatabaseError
from consigne.models.values import WaitKind, WaitState

P = ParamSpec("P")
T = TypeVar("T")
LeasedRule = Callable[Concatenate[Transaction, Lease, P], T]

current_phase: ContextVar[str | None] = ContextVar("consigne_phase", default=None)
"""The outermost phase that is open around this code."""

_BACKLOG_WRITES = 1500
_BACKLOG_BYTES = 32 * MIB
_STEPS_PER_BREATH = 256


class Run:
    """What agent code needs from the engine: ordered writes under the lease, waits, and its turn."""

    def __init__(self, store: Store, agent: AgentDefinition, claim: Claim) -> None:
        self.store = store
        self.agent = agent
        self.task = claim.task
        self.journal = Journal(claim.task.id)
        self.shelf = Shelf(store.db, [ids.tree_of(claim.task.id)])
        self.attention = asyncio.Event()
        """Set whenever the attempt may have something to decide."""
        self.gate = gate.Gate(self.attention.set)
        self.main: asyncio.Task[Any] | None = None
        self.in_flight: dict[asyncio.Future[Any], bool] = {}
        """Tools that are running or being recorded, and whether each may be interrupted."""
        self.stragglers: set[asyncio.Future[Any]] = set()
        """Threads that go on after their call timed out or was cancelled."""
        self.open_phases: set[str] = set()
        self.locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.keyed_work: dict[str, asyncio.Task[Any]] = {}
        """The latest try of each call with a key, by fingerprint."""
        self.wakes = claim.task.wakes
        self.behind = self.interrupted = self.stopping = self.returned = self.raised = self.parked = False
        self.unacknowledged = False
        """The attempt ended without the worker's word that its calls had returned."""
        self._locks = ((Tree, ids.tree_of(claim.task.id)),)
        self._held: list[Operation] = []
        self._awaiting: dict[str, list[asyncio.Future[Wait]]] = {}
        self._closed_meanwhile: list[Wait] = []
        self._steps = 0
        self.attach(claim)

    # Leases

    def attach(self, claim: Claim) -> None:
        self.lease, self.limits, self.lane = claim.lease, claim.limits, Lane(self.attention.set)
        self.lease_until = claim.task.changed_at + micros_of(self.store.settings.lease_seconds)
        self.behind = claim.task.wakes > self.wakes
        self.span: Any = None
        self.parked = False
        for phase_id in self.open_phases:
            self.post(budgets.resume, phase_id)
        self.unpark()

    def park(self) -> None:
        self.parked = self.gate.frozen = True

    def unpark(self) -> None:
        self.parked = self.gate.frozen = False
        held, self._held = self._held, []
        for operation in held:
            self.submit(operation)
        closed, self._closed_meanwhile = self._closed_meanwhile, []
        for wait in closed:
            self._wake_branches(wait)
        self.gate.stir()
        self.attention.set()

    def rouse(self) -> None:
        """Asks for a new attempt, because a parked run was not at rest after all: it was awaiting something foreign."""
        self.store.committer.submit(Operation(waits.rouse, (self.task.id,), self._locks, persistent=True))

    @property
    def broken(self) -> BaseException | None:
        """Why the attempt can write no more."""
        return self.lane.broken

    def close(self) -> None:
        """Discards the agent's branches. Calls in flight go on and are recorded."""
        self.gate.close()
        for operation in self._held:
            if operation.future:
                operation.future.cancel()

    def observe(self, task: Task, changed: list[Wait]) -> None:
        """Takes in a snapshot of the task, and those of its waits that changed with it."""
        if task.attempt_id == self.lease.attempt_id:
            if interrupts(task, self.lease):
                self.interrupted, self.stopping = True, self.stopping or task.stop is not None
                self.attention.set()
        elif task.attempts >= self.lease.number and not self.parked:
            self.lane.break_(LeaseLost("the attempt has ended"))
        if task.wakes > self.wakes:
            closed = [wait for wait in changed if (wait.wake or 0) > self.wakes]
            if self.wakes + len(closed) == task.wakes:
                self.learn(closed, task.wakes)
            else:
                self.behind = True
                self.attention.set()

    def learn(self, closed: list[Wait], wakes: int) -> None:
        for wait in sorted(closed, key=lambda wait: wait.wake or 0):
            known = self.journal.waits.get(wait.slot)
            if (wait.wake or 0) > self.wakes and (known is None or known.wake != wait.wake):
                self.journal.waits[wait.slot] = wait = wait.copy()
                if self.parked:
                    self._closed_meanwhile.append(wait)
                else:
                    self._wake_branches(wait)
        self.wakes = max(self.wakes, wakes)

    # Writes

    def submit(self, operation: Operation) -> None:
        if self.parked:
            if not self._held:
                self.rouse()
            self._held.append(operation)
            return
        operation.arguments = (self.lease, *operation.arguments)
        operation.locks, operation.lane = self._locks, self.lane
        self.store.committer.submit(operation)

    def post(self, rule: LeasedRule[P, Any], *arguments: P.args, **_: P.kwargs) -> None:
        """Commits in the background, in order."""
        self.submit(Operation(rule, arguments))

    def send(self, operation: Operation) -> asyncio.Future[Any]:
        future = operation.future = asyncio.get_running_loop().create_future()
        self.submit(operation)
        return future

    async def commit(self, rule: LeasedRule[P, T], *arguments: P.args, **_: P.kwargs) -> T:
        """Commits and waits for it. If the attempt may not go on, the calling branch is cancelled."""
        return await self.settle(Operation(rule, arguments))  # type: ignore[no-any-return]

    async def settle(self, operation: Operation) -> Any:
        await self.check_open()
        try:
            with self.gate.working:
                return await self.send(operation)
        except (Interrupted, LeaseLost, DatabaseError) as error:
            self.give_way(error)

    def give_way(self, error: Exception) -> NoReturn:
        if isinstance(error, Interrupted):
            self.interrupted = True
            self.attention.set()
        else:
            self.lane.break_(error)
        if self.agent.resumable:
            self.close()
        raise asyncio.CancelledError from None

    async def check_open(self) -> None:
        if self.gate.closed:
            await asyncio.sleep(0)
            raise asyncio.CancelledError

    async def read(self, reading: Coroutine[Any, Any, T]) -> T:
        """Awaits a read of the database. No other branch gets a result meanwhile, so its timing changes nothing."""
        try:
            with self.gate.holding:
                return await gate.outside(reading)
        except DatabaseError as error:
            self.give_way(error)

    @property
    def backlogged(self) -> bool:
        return self.lane.pending > _BACKLOG_WRITES or self.lane.weight > _BACKLOG_BYTES

    async def flush(self) -> None:
        await self.commit(prove)

    def track(self, work: Coroutine[Any, Any, T], *, interruptible: bool) -> asyncio.Task[T]:
        task = gate.outside(work)
        self.in_flight[task] = interruptible
        task.add_done_callback(self._landed)
        return task

    def _landed(self, task: asyncio.Future[Any]) -> None:
        del self.in_flight[task]
        if not task.cancelled():
            task.exception()  # Its branch gets the error, if it is still there.
        if self.gate.closed or self.gate.waiting.count or not self.agent.resumable:
            self.attention.set()

    # Turns

    async def turn(self, number: int) -> None:
        self._steps += 1
        if self.backlogged:
            with self.gate.holding:
                await self.flush()
        if not self.gate.is_clear():
            await self.gate.turn(number)
        elif self._steps % _STEPS_PER_BREATH == 0:
            await asyncio.sleep(0)  # A long replay must not hold the event loop.
        await self.check_open()

    async def catch_up(self) -> None:
        """New work lets the other branches get their recorded results first: one of them may cancel it."""
        if self.journal.unseen_turns > 0 and not self.gate.is_clear():
            await self.gate.turn(gate.NEW_WORK)
        await self.check_open()

    async def see(self, step: Step, raised: str | None = None) -> None:
        """Waits until it is this result's turn to reach the agent, and journals that it has."""
        if step.turn is not None:
            await self.turn(step.turn)
            self.journal.unseen_turns -= 1
            return
        await self.turn(gate.CLOSED_WAIT + (step.wake or 0) if isinstance(step, Wait) else gate.NEW_RESULT)
        self.post(calls.see, type(step), step.id, self.journal.next_turn(), raised)

    # Waits

    async def wait(self, slot: str, rule: Callable[..., Any], *arguments: Any, afresh: bool = False) -> Any:
        """The slot's wait, once it has closed. `rule` opens it; if that returns anything else, so does this."""
        slot, wait = self.journal.reach(self.journal.waits, slot)
        if wait and wait.closed_at is not None and wait.state is not WaitState.WITHDRAWN and not afresh:
            return wait
        try:
            if wait is None or wait.state is not WaitState.OPEN or afresh:
                await self.catch_up()
                wakes = self.wakes
                opened = await self.commit(rule, slot, *arguments)
                if not isinstance(opened, Wait):
                    return opened
                wait = self.journal.waits.get(slot)
                if wait is None or (wait.wake or 0) <= wakes:  # Unless its closing has overtaken this reply.
                    wait = self.journal.waits[slot] = opened
            return wait if wait.closed_at is not None else await self._closing(slot)
        except asyncio.CancelledError:
            self.withdraw(slot)
            raise

    async def _closing(self, slot: str) -> Wait:
        future = asyncio.get_running_loop().create_future()
        futures = self._awaiting.setdefault(slot, [])
        futures.append(future)
        try:
            with self.gate.waiting:
                return await future  # type: ignore[no-any-return]
        finally:
            futures.remove(future)
            if not futures:
                del self._awaiting[slot]

    def _wake_branches(self, wait: Wait) -> None:
        for future in self._awaiting.get(wait.slot, ()):
            if not future.done():
                future.set_result(wait)
                self.gate.stir()

    def withdraw(self, *slots: str) -> None:
        """For waits that no branch awaits any more. Discarding a run withdraws nothing: the next may need them."""
        slots = tuple(slot for slot in slots if slot not in self._awaiting)
        if self.gate.closed or self.raised or not slots:
            return
        for slot in slots:
            self.journal.unreached_waits.pop(slot, None)
            wait = self.journal.waits.get(slot)
            if wait and (wait.closed_at is None or wait.kind is WaitKind.SIGNAL):
                del self.journal.waits[slot]
        self.post(signals.withdraw, [waits.wait_id(self.task.id, slot) for slot in slots])
