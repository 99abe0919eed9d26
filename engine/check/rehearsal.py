"""A rehearsal: one task's replay on new code, which runs no tool and writes nothing.

It goes as far as the journal does. Where the code takes a new step while recorded ones are still ahead, the step gets a
stand-in for its result. If the agent never looks at the stand-in, the rest of its path does not depend on it.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

from consigne.engine import encoding
from consigne.engine.catalog import Catalog
from consigne.engine.check.scratch import ScratchStore
from consigne.engine.claims import Claim
from consigne.engine.clock import Clock
from consigne.engine.errors import NotRun
from consigne.engine.replay import attempt, failures
from consigne.engine.replay.loop import Reason, Turn
from consigne.engine.replay.run import Run
from consigne.engine.rules import attempts, calls, waits
from consigne.engine.sdk.context import Context
from consigne.engine.sdk.definitions import AgentDefinition
from consigne.engine.sdk.task_input import TaskInput
from consigne.engine.settings import EngineSettings
from consigne.engine.storage.batch import Operation
from consigne.engine.storage.transaction import Transaction
from consigne.models import Entry, Row, Task, Wait
from consigne.models.db.database import Database
from consigne.models.values import EntryKind, TaskState, WaitKind

_MOST_STAND_INS = 200
_PATIENCE_SECONDS = 60


class Rehearsal:
    """Once `play` has returned, the attributes say how far the agent came."""

    def __init__(self, db: Database, settings: EngineSettings, clock: Clock, catalog: Catalog) -> None:
        self.run: Run
        self.new_waits: list[Wait] = []
        self.stricter_questions: list[Wait] = []
        """Open questions whose present form lets a person give an answer that the code will refuse."""
        self.dropped_delegations: list[Entry] = []
        """Recorded delegations whose children would be cancelled or ignored, because the agent has changed them."""
        self.stand_ins = 0
        self.depends_on: str | None = None
        """The new step without whose real result the replay could not go on."""
        self.error: BaseException | None = None
        self.completed = False
        self._store = ScratchStore(db, settings, clock, catalog, self._observe)

    async def play(self, task_id: str, agent: AgentDefinition) -> bool:
        """Returns False if the task has ended meanwhile."""
        committing = asyncio.create_task(self._store.committer.run())
        try:
            if (claim := await self._store.write(task_id, _claim, task_id, agent.version)) is None:
                return False
            run = self.run = Run(self._store, agent, claim, rehearsing=True)
            try:
                await attempt.start(run, claim, self._context)
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    await self._run_until_it_stops()
            except TimeoutError:
                self.depends_on = f"code that was still busy after {_PATIENCE_SECONDS} s"
            finally:
                run.close()
            return True
        finally:
            self._store.committer.halt()
            await committing

    @property
    def newly_unreached(self) -> list[Entry]:
        """The effects and delegations that the new code has not come to, though the code that ran last did."""
        already = set(self.run.task.unreached or ())
        return [entry for entry in self.run.journal.unreached.values() if entry.number not in already]

    async def _run_until_it_stops(self) -> None:
        run = self.run
        assert run.main
        while not (run.loop.fault or run.interruption or run.main.done() or self.depends_on):
            run.attention.clear()
            if run.writer.broken:
                raise run.writer.broken
            if run.loop.at_rest() and not run.in_flight:
                if not run.loop.count_awaiting(Reason.WAIT):
                    self.error = failures.deadlock(run.loop.unhandled_errors())
                return
            await run.attention.wait()
        ended = run.main.done() and not run.main.cancelled()
        self.error = run.loop.fault or (run.main.exception() if ended else None)
        self.completed = ended and self.error is None

    def _observe(self, operation: Operation, added: list[Row]) -> None:
        opened = [row.copy() for row in added if isinstance(row, Wait) and row.open_in]
        self.new_waits += opened
        if operation.rule is calls.set_aside:
            dropped = (entry for entry in self.newly_unreached if entry.id in operation.arguments[1])
            self.dropped_delegations += [entry for entry in dropped if entry.kind is EntryKind.DELEGATION]
        elif operation.rule is waits.ask:
            if opened:
                operation.error = NotRun(f"the answer to the question “{operation.result.question.text[:200]}”")
            elif (known := self.run.journal.waits.get(operation.result.slot)) and _is_stricter(operation.result, known):
                self.stricter_questions.append(known)

    def _context(self, run: Run, given: TaskInput) -> Context:
        return _RehearsalContext(run, given, self)

    async def step(self, new_step: Awaitable[Any]) -> Any:
        """The step's recorded result, or a stand-in. If nothing recorded is left to reach, this never returns."""
        try:
            return await new_step
        except NotRun as missing:
            what, journal = str(missing), self.run.journal
        await self.run.loop.turn(Turn.NO_WORK)  # The other branches first go as far as they can.
        if journal.unreached or journal.unreached_questions or journal.unreached_waits or journal.unseen_turns > 0:
            self.stand_ins += 1
            if self.stand_ins > _MOST_STAND_INS:
                self._stop_at(what)
            return _StandIn(lambda: self._stop_at(what))
        return await self.run.loop.await_host(self.run.loop.host.create_future(), Reason.WAIT)

    def _stop_at(self, what: str) -> NoReturn:
        self.depends_on = self.depends_on or what
        self.run.attention.set()
        raise NotRun(what)


class _RehearsalContext(Context):
    def __init__(self, run: Run, given: TaskInput, rehearsal: Rehearsal) -> None:
        super().__init__(run, given)
        self._rehearsal = rehearsal

    async def call(self, *args: Any, **kwargs: Any) -> Any:
        return await self._rehearsal.step(super().call(*args, **kwargs))

    async def ask(self, *args: Any, **kwargs: Any) -> Any:
        return await self._rehearsal.step(super().ask(*args, **kwargs))


class _StandIn:
    """A result that nobody knows. Any use of it ends the rehearsal."""

    def __init__(self, on_use: Callable[[], NoReturn]) -> None:
        self._on_use = on_use

    def _used(self, *_: object) -> NoReturn:
        self._on_use()

    __getattr__ = __getitem__ = __iter__ = __len__ = __contains__ = __bool__ = _used
    __str__ = __repr__ = __format__ = __int__ = __float__ = __index__ = __hash__ = _used
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _used
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _used
    __class__ = property(_used)  # For `isinstance` and `match`.


def _claim(tx: Transaction, id: str, version: str | None) -> Claim | None:
    """Takes the task whatever it is doing, as a worker of the new deployment would when the task next resumes."""
    task = tx.get(Task, id)
    if task is None or task.finished or task.stop:
        return None
    task.state, task.version, task.attempt_id, task.pauses = TaskState.QUEUED, version, None, None
    return attempts.claim(tx, id, "check", resumable=True, capped=False, version=version)


def _is_stricter(question: Wait, recorded: Wait) -> bool:
    """Whether the answer now has another type, more required fields or fewer choices."""
    if question.kind is not WaitKind.QUESTION or recorded.closed_at is not None:
        return False
    new, old = (encoding.loads(wait.answer_schema) or {} for wait in (question, recorded))
    fewer_choices = "enum" in new and ("enum" not in old or any(choice not in new["enum"] for choice in old["enum"]))
    more_fields = not set(new.get("required", ())).issubset(old.get("required", ()))
    return fewer_choices or more_fields or new.get("type") not in (None, old.get("type"))
