"""The worker: runs the attempts that its scheduler claims, and keeps waiting runs in memory."""

import asyncio
import logging
from collections import OrderedDict, defaultdict
from contextlib import suppress
from contextvars import copy_context

from consigne.engine import tracing
from consigne.engine.background.scheduler import Scheduler
from consigne.engine.background.supervisor import Supervisor
from consigne.engine.claims import Claim
from consigne.engine.errors import LeaseLost
from consigne.engine.replay import attempt
from consigne.engine.replay.loop import Reason
from consigne.engine.replay.run import Run
from consigne.engine.rules import endings
from consigne.engine.sdk.definitions import Registry
from consigne.engine.storage.changes import Commit
from consigne.engine.storage.store import Store
from consigne.models import Task, Wait, ids
from consigne.models.db.database import DatabaseError

log = logging.getLogger("consigne")
_SHORT_REPORT = 2048
"""In characters. A child's outcome up to this size is handed to its parent in memory."""


def _replay_triggers(task: Task) -> tuple[object, ...]:
    """A run that is kept in memory can be resumed only while these are unchanged. Otherwise it is replayed."""
    return task.revision, task.retries, task.version


class Worker:
    def __init__(self, store: Store, registry: Registry) -> None:
        self.agents = dict(registry.agents)
        self.leaving = asyncio.Event()
        self.running: dict[str, Run] = {}
        self._store = store
        self._scheduler = Scheduler(store, self.agents, self.leaving, self._begin)
        self._parked: OrderedDict[str, Run] = OrderedDict()
        """The runs of waiting tasks that are kept in memory, oldest first."""
        self._attempts: dict[str, asyncio.Task[None]] = {}
        self._acknowledging: dict[asyncio.Task[None], Run] = {}
        """For each attempt that ended with calls still running, the task that reports when they have returned."""
        self._extended: dict[str, int] = {}
        """When each lease expires that was extended while the loop was blocked, by attempt id."""
        self._recheck = asyncio.Event()
        self._changed_trees: set[str] | None = set()
        """The trees that other processes have changed, or None if that may be any of them."""
        self._variables = copy_context()
        self._aborted = False
        if self.agents:
            store.on_commit(self._committed, Task)
            store.notice_listeners.append(self._heard)
            store.restore_listeners.append(self._restored)

    @property
    def idle(self) -> bool:
        return self._scheduler.idle

    @property
    def task_ids(self) -> set[str]:
        """The tasks whose leases this worker may hold. Like the next two methods, safe in another thread."""
        return self._scheduler.task_ids

    def leases_extended(self, attempt_ids: set[str], until: int) -> None:
        self._extended = dict.fromkeys(attempt_ids, until)
        for run in self.running.copy().values():
            self._note_extension(run)

    def leases_given_up(self) -> None:
        self._extended = {}
        for run in self.running.copy().values():
            run.lease_until = 0

    def _note_extension(self, run: Run) -> None:
        if until := self._extended.get(run.lease.attempt_id):
            run.lease_until = max(run.lease_until, until)

    def start(self, supervisor: Supervisor) -> None:
        if self.agents:
            supervisor.start("scheduler", self._dispatch)
            supervisor.start("steering", self._follow_other_processes)

    async def drain(self) -> None:
        self.leaving.set()
        while not self.idle and not self._aborted:
            for run in self.running.values():
                run.attention.set()
            if not self._store.committer.available:
                log.warning("The database is unavailable, so the running tasks resume when their leases expire.")
                if not any(run.in_flight for run in self.running.values()):
                    break
            await asyncio.sleep(0.01 if self._store.committer.available else 1)

    def abort(self) -> None:
        self._aborted = True
        self.leaving.set()
        for run in (*self.running.values(), *self._parked.values(), *self._acknowledging.values()):
            run.close()
            for work in run.in_flight:
                work.cancel()
        for task in (*self._attempts.values(), *self._acknowledging):
            task.cancel()

    async def claim_queued(self) -> bool:
        """Returns whether it found any task to try."""
        return await self._scheduler.claim_queued()

    async def _dispatch(self) -> None:
        while True:
            self._scheduler.wake.clear()
            with suppress(DatabaseError):
                if await self.claim_queued():
                    continue
            await self._scheduler.wake.wait()

    def _begin(self, claim: Claim) -> None:
        if self._aborted:
            self._scheduler.release(claim)
        else:
            running = self._run_attempt(claim, self._attempts.get(claim.task.id))
            self._attempts[claim.task.id] = asyncio.Task(running, context=self._variables.copy())

    async def _run_attempt(self, claim: Claim, previous: asyncio.Task[None] | None) -> None:
        task = claim.task
        if previous:  # One commit can end an attempt and start the next.
            await asyncio.wait([previous])
        run = self._parked.pop(task.id, None)
        if run and (run.lease.number + 1, *_replay_triggers(run.task)) == (task.attempts, *_replay_triggers(task)):
            run.attach(claim)
        else:
            if run:
                run.dispose()
            agent = self.agents[task.agent].at_version(task.version)
            assert agent, "the scheduler claims only the versions that this worker has"
            run = Run(self._store, agent, claim)
        self.running[task.id] = run
        self._note_extension(run)
        try:
            with tracing.span("attempt", task.agent, task.id, claim.lease.attempt_id):
                calls_returned = await attempt.carry_out(run, claim, self.leaving)
        finally:
            del self.running[task.id]
            if self._attempts.get(task.id) is asyncio.current_task():
                del self._attempts[task.id]
            self._scheduler.release(claim)
        self._park_or_close(run, calls_returned)

    def _park_or_close(self, run: Run, calls_returned: bool) -> None:
        if not calls_returned:
            run.dispose()
            waiter = asyncio.Task(attempt.acknowledge(run))
            self._acknowledging[waiter] = run
            waiter.add_done_callback(self._acknowledging.pop)
        elif run.discarded:
            run.dispose()
        else:
            self._parked[run.task.id] = run
            if len(self._parked) > self._store.settings.max_suspended_runs:
                self._parked.popitem(last=False)[1].dispose()

    def _committed(self, commit: Commit) -> None:
        changed: defaultdict[str, list[Wait]] = defaultdict(list)
        for wait in commit.of(Wait):
            changed[wait.task_id].append(wait)
        for task in commit.of(Task):
            if task.outcome and task.parent_id:
                self._pass_on_outcome(task, task.parent_id)
            if task.finished and task.id in self._parked:
                self._parked.pop(task.id).close()
            elif run := self.running.get(task.id) or self._parked.get(task.id):
                run.observe(task, changed.get(task.id, []))

    def _pass_on_outcome(self, child: Task, parent_id: str) -> None:
        """Hands the outcome to the parent's run, which saves a commit when it awaits its children one by one."""
        run = self.running.get(parent_id) or self._parked.get(parent_id)
        if run and run.loop.count_awaiting(Reason.WAIT) <= 1 and len(report := endings.report(child)) <= _SHORT_REPORT:
            run.completed_children[child.id] = report

    def _restored(self) -> None:
        """Runs in memory may have seen steps that the restored journals lack, so none of them may go on."""
        for run in self.running.values():
            run.lose_lease(LeaseLost("the database was restored from a backup"))
        while self._parked:
            self._parked.popitem()[1].close()

    def _heard(self, notices: list[str] | None) -> None:
        if self.running:
            self._changed_trees = (
                None if notices is None or self._changed_trees is None else self._changed_trees.union(notices)
            )
            self._recheck.set()

    async def _follow_other_processes(self) -> None:
        """Shows the running tasks what other processes have done to them."""
        while True:
            await self._recheck.wait()
            self._recheck.clear()
            trees, self._changed_trees = self._changed_trees, set()
            if task_ids := [id for id in self.running if trees is None or ids.tree_of(id) in trees]:
                with suppress(DatabaseError):
                    for task in await self._store.db.select(Task, id__in=task_ids):
                        if run := self.running.get(task.id):
                            run.observe(task, [])
                await asyncio.sleep(len(task_ids) / 10_000)
