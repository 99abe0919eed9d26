"""A temporary engine for tests, with a clock that you move and crashes where you choose."""

import asyncio
import tempfile
import time
from contextlib import AsyncExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path
from types import TracebackType
from typing import Any, Literal, Self

from consigne.app import App
from consigne.engine import encoding
from consigne.engine.clock import Clock, Duration, micros_of
from consigne.engine.input.types import NewTask
from consigne.engine.lifecycle import RunningEngine
from consigne.engine.sdk import outcomes
from consigne.engine.sdk.definitions import Verification
from consigne.engine.sdk.files import ReadableFiles
from consigne.engine.sdk.outcomes import Outcome
from consigne.engine.service import Engine
from consigne.models import Task, Wait
from consigne.models.db.database import Unavailable
from consigne.models.values import Verdict, WaitKind
from consigne.settings import Settings

Moment = Literal["before", "after"]


class _TestSettings(Settings):
    """A project's `.env` names real webhooks and mail servers, which its tests must not reach."""

    reads_env_file = False


class TestEngine(Engine):
    """`async with TestEngine(app) as engine:` gives the engine's operations, on a temporary SQLite file or on `db`.

    Engines that share a database can share a `clock` too.
    """

    __test__ = False

    def __init__(
        self,
        app: App,
        db: str | PathLike[str] | None = None,
        *,
        work: bool = True,
        clock: Clock | None = None,
        **settings: Any,
    ) -> None:
        self.app = app
        """May be replaced before a restart, as by a deployment."""
        self.clock = clock or Clock()
        self.commits = 0
        """Commits made since the engine first started."""
        self.crashed = False
        """Whether the crash that `crash_at` set has happened."""
        self._folder = tempfile.TemporaryDirectory(prefix="consigne-")
        self._settings = _TestSettings(db=str(db or Path(self._folder.name, "consigne.db")), **settings)
        self._work = work
        self._crash_at: tuple[int, Moment] | None = None
        self._dead = False
        self._lifespan = AsyncExitStack()
        self.running: RunningEngine

    async def __aenter__(self) -> Self:
        try:
            await self._launch()
        except BaseException:
            await self._lifespan.aclose()
            self._folder.cleanup()
            raise
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        await self.running.kill()
        await self._lifespan.aclose()
        self._folder.cleanup()

    async def _launch(self) -> None:
        await self._lifespan.aclose()  # Each start stands for a new process, which opens resources of its own.
        resources = await self._lifespan.enter_async_context(self.app.open_resources())
        self.running = await self.app.launch(self._settings, work=self._work, clock=self.clock, resources=resources)
        super().__init__(self.running.store, self.running.registry, self.running.running_time)
        self.store.committer.crash_point = self._at_commit
        self._dead = False

    async def submit(self, agent: str, request: str = "test", **fields: Any) -> Task:
        """Creates a task from the fields of `NewTask`, and returns it once everything has settled."""
        task = await self.create_task(NewTask(agent, request, **fields))
        await self.settle()
        return await self.get(task.id)

    async def settle(self, timeout: float = 30) -> None:
        """Waits until only a person, a signal or the clock can move anything on. Recovers from a crash on the way."""
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline:
            if self._dead:
                await self.crash()
            try:
                if await self._is_quiet():
                    return
            except Unavailable:
                if not self._dead:
                    raise
            await asyncio.sleep(0.001)
        busy = sorted({run.agent.name for run in self.running.worker.running.values()})
        raise TimeoutError(
            f"The engine is still busy after {timeout:g} s. Running agents: {', '.join(busy) or 'none'}."
        )

    async def _is_quiet(self) -> bool:
        running, commits = self.running, self.commits

        def idle() -> bool:
            parts = running.worker, running.delivery_sender, running.prober, self.store.committer
            return all(part.idle for part in parts) and not self._dead

        if not idle() or await running.timers.run_due() or await running.delivery_sender.take_due():
            return False
        if await running.prober.take_due() or await running.throttle_lines.advance():
            return False
        return not await running.worker.claim_queued() and idle() and commits == self.commits

    async def advance(self, duration: Duration) -> None:
        """Moves the clock forward, and settles. A call that is running meanwhile may lose its lease."""
        self.clock.offset += micros_of(duration)
        await self.running.heartbeat.announce()
        await self.settle()

    async def restart(self) -> None:
        """Stops gracefully and starts again, so that every task is replayed from its journal."""
        await self.running.stop()
        await self._launch()

    async def crash(self) -> None:
        """Kills the engine, which cancels its async tools. Then moves the clock past its leases, and starts it."""
        await self.running.kill()
        self.clock.offset += micros_of(self.settings.lease_seconds + 0.001)
        await self._launch()

    def crash_at(self, commit: int, moment: Moment = "after") -> None:
        """Crashes just before or after the nth commit from now. An operation under way then raises `Unavailable`."""
        self._crash_at, self.crashed = (self.commits + commit, moment), False

    def _at_commit(self, moment: Moment) -> None:
        self.commits += moment == "before"
        if self._crash_at == (self.commits, moment):
            self._crash_at, self.crashed, self._dead = None, True, True
            self.store.committer.halt()
            self.running.worker.abort()
            self.running.delivery_sender.abort()
            self.running.prober.abort()

    async def get(self, task_id: str) -> Task:
        if (task := await self.task(task_id)) is None:
            raise LookupError(f"There is no task {task_id}.")
        return task

    async def outcome(self, task_id: str) -> Outcome:
        task = await self.get(task_id)
        if task.outcome is None:
            raise AssertionError(
                f"The task is {task.state}: {task.failure or [w.reason for w in await self.waits(task_id)]}"
            )
        stored = replace(task.outcome, data=encoding.dumps(task.outcome.data))
        return await outcomes.from_stored(stored, ReadableFiles(self.db, ()))

    async def children(self, task_id: str) -> list[Task]:
        return await self.db.select(Task, parent_id=task_id, order="id")

    async def reply(
        self, wait: Wait, value: Any = None, *, note: str | None = None, same_as: str | None = None
    ) -> None:
        """Closes a wait as a person would, and settles.

        The value is an answer, a signal's payload, whether to approve, or for a verification a `Verification`.
        `same_as` says that the call in a REPEAT or DIVERGENCE approval is the earlier call with that id.
        """
        if wait.kind is WaitKind.QUESTION:
            await self.answer_question(wait.id, value)
        elif wait.kind is WaitKind.APPROVAL:
            await self.decide_approval(wait.id, value is None or bool(value), note, same_as=same_as)
        elif wait.kind is WaitKind.SIGNAL:
            await self.signal_task(wait.task_id, wait.name or "", value)
        elif wait.kind is WaitKind.VERIFICATION:
            if not isinstance(value, Verification):
                raise TypeError(f"A VERIFICATION wait takes a Verification(happened, result); got {value!r}.")
            verdict = Verdict.HAPPENED if value.happened else Verdict.DID_NOT_HAPPEN
            await self.verify_call(wait.subject_id or "", verdict, value.result, note)
        else:
            raise ValueError(f"No reply closes a {wait.kind} wait. It closes when: {wait.resumes_when}")
        await self.settle()
