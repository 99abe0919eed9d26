"""A run: one execution of an agent from the top. It lasts one attempt or, kept in memory between waits, several."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import ContextVar
from enum import Enum, auto
from typing import Any, NoReturn, TypeVar

from consigne.engine.claims import Claim, Lease
from consigne.engine.clock import micros_of
from consigne.engine.errors import LeaseLost, RunFault
from consigne.engine.replay.attempt_writer import AttemptWriter
from consigne.engine.replay.forgotten_children import ForgottenChildren
from consigne.engine.replay.journal import Journal
from consigne.engine.replay.loop import Reason, RunLoop, Turn
from consigne.engine.replay.open_waits import OpenWaits
from consigne.engine.replay.unawaited import UnawaitedSteps
from consigne.engine.sdk.definitions import AgentDefinition
from consigne.engine.sdk.files import ReadableFiles
from consigne.engine.storage.store import Store
from consigne.models import Entry, Step, Task, Wait, ids
from consigne.models.db.database import DatabaseError
from consigne.models.slots import Slot
from consigne.models.values import WaitKind, WaitState

T = TypeVar("T")

current_phase: ContextVar[str | None] = ContextVar("consigne_phase", default=None)
"""The id of the outermost phase that is open around this code."""

_RESULTS_BETWEEN_YIELDS = 64


class RunState(Enum):
    RUNNING = auto()
    RETURNED = auto()
    """The agent's function has returned. The run still has to join its children and get its outcome approved."""
    RAISED = auto()
    """The agent's function has raised. Its waits stay as they are, for a retry or a verdict to find."""
    PARKED = auto()
    """Between attempts, in memory."""
    DISCARDED = auto()
    """Its branches are cancelled and can start nothing. Calls in flight go on, and are recorded."""


class Interruption(Enum):
    """Why the attempt has to end before the agent does."""

    YIELD = auto()
    """For a pause or an amendment: calls in flight may take their time."""
    STOP = auto()
    """The task is ending: calls in flight have only the grace period."""


class Run:
    def __init__(self, store: Store, agent: AgentDefinition, claim: Claim, *, rehearsing: bool = False) -> None:
        self.rehearsing = rehearsing
        """True if the run only checks new code against the journal. No tool and no probe may then run."""
        self.store = store
        self.agent = agent
        self.task = claim.task
        self.journal = Journal(claim.task.id)
        self.readable_files = ReadableFiles(store.db, [ids.tree_of(claim.task.id)])
        self.attention = asyncio.Event()
        """Set whenever the attempt may have something to decide."""
        self.loop = RunLoop(claim.task.id, agent.pace, self.attention.set)  # type: ignore[abstract]
        self.waits = OpenWaits(self.journal, claim.task.wakes)
        self.unawaited = UnawaitedSteps()
        self.forgotten_children = ForgottenChildren()
        self.main: asyncio.Task[Any] | None = None
        self.in_flight: dict[asyncio.Future[Any], bool] = {}
        """Tools that are running or being recorded, and whether each may be interrupted."""
        self.late_threads: set[asyncio.Future[Any]] = set()
        """Threads that go on after their call timed out or was cancelled."""
        self.completed_children: dict[str, str] = {}
        """The reports of children that this process has completed and that the agent has yet to await, by id."""
        self.open_phases: set[str] = set()
        self.locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.at_end_of_attempt: list[Callable[[], None]] = []
        """Each is called once, to let go of something that a waiting task must not hold, such as a connection."""
        self._state = self._state_before_parking = RunState.RUNNING
        self._interruption: Interruption | None = None
        self._results_handed = 0
        self._begin_attempt(claim)

    # The run's life

    @property
    def state(self) -> RunState:
        return self._state

    @property
    def interruption(self) -> Interruption | None:
        return self._interruption

    @property
    def parked(self) -> bool:
        return self._state is RunState.PARKED

    @property
    def discarded(self) -> bool:
        return self._state is RunState.DISCARDED

    @property
    def lease(self) -> Lease:
        return self.writer.lease

    @property
    def has_history(self) -> bool:
        """Whether the journal may hold steps from before this attempt."""
        return self.lease.number > 1 or self.task.forked_from_id is not None

    def _begin_attempt(self, claim: Claim) -> None:
        self.writer = AttemptWriter(self.store, claim.lease, self.loop, self.attention, self._wind_down)
        self.limits, self.relation_keys = claim.limits, claim.relation_keys
        self.lease_until = claim.task.changed_at + micros_of(self.store.settings.lease_seconds)
        self.span: Any = None

    def attach(self, claim: Claim) -> None:
        """Goes on in a new attempt, from where it was parked."""
        self._begin_attempt(claim)
        self.waits.expect(claim.task.wakes)
        for phase_id in self.open_phases:
            self.writer.resume_phase(phase_id)
        self.unpark()

    def park(self) -> None:
        self._state_before_parking, self._state = self._state, RunState.PARKED
        self.loop.freeze()
        self._release_attempt_resources()

    def unpark(self) -> None:
        if self.parked:
            self._state = self._state_before_parking
            self.loop.thaw()

    def agent_ended(self, *, raised: bool) -> None:
        if self._state is RunState.RUNNING:
            self._state = RunState.RAISED if raised else RunState.RETURNED

    def close(self) -> None:
        self._state = RunState.DISCARDED
        self.loop.discard()
        self._release_attempt_resources()

    def dispose(self) -> None:
        """Closes a run that no attempt will use again, so that its memory is freed without the cycle collector."""
        self.close()
        self.main = None

    def _release_attempt_resources(self) -> None:
        while self.at_end_of_attempt:
            self.at_end_of_attempt.pop()()

    def _wind_down(self, interrupted: bool) -> None:
        if interrupted:
            self.interrupt()
        if self.agent.resumable:
            self.close()

    def interrupt(self, *, stop: bool = False) -> None:
        self._interruption = Interruption.STOP if stop else self._interruption or Interruption.YIELD
        self.attention.set()

    def lose_lease(self, error: BaseException) -> None:
        self.writer.break_off(error)

    def fail(self, fault: RunFault) -> NoReturn:
        """Fails the task, even if agent code catches the fault."""
        self.loop.fail(fault)

    def observe(self, task: Task, changed: list[Wait]) -> None:
        """Reacts to a newer copy of the task's row, and to the waits that changed in the same commit."""
        if task.attempt_id == self.lease.attempt_id:
            if self.writer.is_interrupted_by(task):
                self.interrupt(stop=task.stop is not None)
        elif task.attempts >= self.lease.number and not self.parked:
            self.lose_lease(LeaseLost("the attempt has ended"))
        self.waits.observe(task.wakes, changed)
        if self.waits.behind:
            self.attention.set()

    # Work on the host loop

    def track(self, work: Coroutine[Any, Any, T], *, interruptible: bool) -> asyncio.Task[T]:
        """Starts work that the attempt waits for before it ends, even if the run is discarded.

        Work that may not be interrupted is an effect, which starts by committing its intent.
        """
        task = self.loop.on_host(work, commits_first=not interruptible)
        self.in_flight[task] = interruptible
        task.add_done_callback(self._work_ended)
        return task

    def _work_ended(self, task: asyncio.Future[Any]) -> None:
        del self.in_flight[task]
        if self.discarded or not self.loop.count_awaiting(Reason.WORK):
            self.attention.set()

    async def read(self, reading: Coroutine[Any, Any, T]) -> T:
        """Awaits a read of the database. No other branch gets a result meanwhile, so its timing changes nothing."""
        try:
            return await self.loop.pause_for(reading)
        except DatabaseError as error:
            self.writer.wind_down(error)

    async def read_in_full(self, step: Step) -> None:
        """Fetches the large values that the journal left in the database."""
        if self.journal.lacks_values_of(step):
            await self.read(self.journal.read_in_full(self.store.db, step))

    async def sleep_briefly(self, seconds: float, reason: Reason) -> None:
        """Sleeps on the host's clock, with no record."""
        elapsed = self.loop.host.create_future()
        timer = self.loop.host.call_later(seconds, lambda: None if elapsed.done() else elapsed.set_result(None))
        try:
            await self.loop.await_host(elapsed, reason)
        finally:
            timer.cancel()

    # Turns

    async def turn(self, number: int) -> None:
        self._results_handed += 1
        if self.writer.backlogged:
            await self.loop.pause_for(self.writer.flush())
        if not self.loop.is_clear():
            await self.loop.turn(number)
        elif self._results_handed % _RESULTS_BETWEEN_YIELDS == 0:
            await asyncio.sleep(0)  # A long replay must not hold the host loop.
        if self._state is RunState.DISCARDED:
            raise asyncio.CancelledError

    async def catch_up(self) -> None:
        """Call this before a new step. Other branches get their recorded results first, since one may cancel it."""
        if self.journal.unseen_turns > 0 and not self.loop.is_clear():
            await self.loop.turn(Turn.NEW_WORK)

    async def see(self, step: Step, raised: str | None = None) -> None:
        """Waits until it is this result's turn to reach the agent, and journals that it has."""
        if step.turn is not None:
            await self.turn(step.turn)
            self.journal.unseen_turns -= 1
        else:
            await self.turn(Turn.CLOSED_WAIT + (step.wake or 0) if isinstance(step, Wait) else Turn.NEW_RESULT)
            self.writer.see(step, self.journal.next_turn(), raised)
        self.journal.replaying, self.journal.last_seen_id = step.turn is not None, step.id
        ended_at = step.closed_at if isinstance(step, Wait) else step.ended_at if isinstance(step, Entry) else None
        if ended_at and raised is None:  # The end of a call that raised can still change.
            self.loop.advance_time((ended_at - self.task.created_at) / 1e6)

    def give_up_on_forgotten_children(self) -> None:
        """Call this before a new delegation or effect, which may repeat what such a child has done."""
        for child_id in self.forgotten_children.take():
            self.writer.give_up_on(child_id)

    # Waits

    async def wait(self, slot: Slot, open_wait: Callable[[Slot], Awaitable[T]], *, afresh: bool = False) -> T:
        """The slot's wait, once it has closed. If `open_wait` returns anything but a wait, so does this.

        With `afresh`, a wait that the journal shows as closed is put to `open_wait` again.
        """
        slot, wait = self.journal.reach(self.journal.waits, slot)
        try:
            if wait is None or wait.state is WaitState.WITHDRAWN or afresh:
                await self.catch_up()
                wakes = self.waits.wakes
                with self.waits.opening(slot):
                    opened = await open_wait(slot)
                if not isinstance(opened, Wait):
                    return opened
                assert opened.closed_at or opened.slot == slot, "the run would never hear of this wait's closing"
                wait = self.journal.waits.get(slot)
                if wait is None or (wait.wake or 0) <= wakes:  # Otherwise it has closed since.
                    wait = self.journal.waits[slot] = opened
            if wait.closed_at is None:
                with self.waits.closing(slot, self.loop.host) as closing:
                    wait = await self.loop.await_host(closing, Reason.WAIT)
            await self.read_in_full(wait)
        except asyncio.CancelledError:
            if wait and wait.kind is not WaitKind.DEADLINE:  # A timeout's timer is cancelled when all goes well.
                self.forgotten_children.note_error()
            self.withdraw(slot)
            raise
        return wait  # type: ignore[return-value]

    def leave_unreached_questions(self) -> None:
        """Puts on record each answer to a question that this run has gone past without asking."""
        if left := self.journal.unreached_questions:
            self.writer.note_unused_answers([wait.id for wait in left.values()])
            self.journal.unused_answers.update(left)
            left.clear()

    def withdraw(self, *slots: Slot) -> None:
        """Withdraws those of the waits that no branch awaits. A discarded run leaves them open for the next run."""
        slots = tuple(slot for slot in slots if not self.waits.is_awaited(slot))
        if self._state in (RunState.DISCARDED, RunState.RAISED) or not slots:
            return
        for slot in slots:
            self.journal.unreached_waits.pop(slot, None)
            wait = self.journal.waits.get(slot)
            if wait and (wait.closed_at is None or wait.kind is WaitKind.SIGNAL):
                del self.journal.waits[slot]
        self.writer.withdraw(slots)
