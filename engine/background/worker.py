"""The worker: claims queued tasks, attends to their attempts, and keeps their leases."""

import asyncio
import heapq
import logging
from collections import Counter, OrderedDict, defaultdict
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from itertools import count
from typing import Any

from consigne.engine import tracing
from consigne.engine.catalog import agent_id
from consigne.engine.errors import LeaseLost
from consigne.engine.replay import attempt
from consigne.engine.replay.run import Run
from consigne.engine.rules import attempts
from consigne.engine.rules.attempts import Claim
from consigne.engine.sdk.definitions import Registry
from consigne.engine.storage.batch import Operation
from consigne.engine.storage.changes import Commit
from consigne.engine.storage.store import WORK, Store
from consigne.engine.storage.transaction import Transaction
from consigne.models import Agent, Task, Tree, Wait, ids
from consigne.models.db.database import DatabaseError

log = logging.getLogger("consigne")


class Worker:
    def __init__(self, store: Store, registry: Registry) -> None:
        self.agents = dict(registry.agents)
        self.leaving = asyncio.Event()
        self.running: dict[str, Run] = {}
        self._store = store
        self._names = {agent_id(name): name for name in self.agents}
        self._parked: OrderedDict[str, Run] = OrderedDict()
        self._attempts: dict[str, asyncio.Task[None]] = {}
        self._afterwards: dict[asyncio.Task[None], Run] = {}
        self._claiming: set[str] = set()
        self._backlog = True
        """Tasks may be queued that this worker could take, so a new one must not go ahead of them."""
        self._served: dict[str, int] = {}
        self._ticks = count(1)
        self._look, self._recheck = asyncio.Event(), asyncio.Event()
        self._suspects: set[str] | None = set()
        """The trees that other processes have changed. None: any."""
        self._variables = copy_context()
        self._aborted = False
        if self.agents:
            store.committer.follow_up = self._claim_in_commit
            store.commit_listeners.append(self._committed)
            store.notice_listeners.append(self._heard)

    @property
    def free_slots(self) -> int:
        taken = len(self._attempts) + len(self._claiming)
        return 0 if self.leaving.is_set() else self._store.settings.max_running_tasks - taken

    @property
    def idle(self) -> bool:
        return not (self._attempts or self._claiming)

    async def run(self) -> None:
        if self.agents:
            await asyncio.gather(self._dispatch(), self._watch(), self._beat())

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
        for run in (*self.running.values(), *self._parked.values(), *self._afterwards.values()):
            run.close()
            for work in run.in_flight:
                work.cancel()
        for task in (*self._attempts.values(), *self._afterwards):
            task.cancel()

    # Claiming

    def _claim_in_commit(self, tx: Transaction) -> list[Operation]:
        """Claims tasks in the commit that queues them, which spares each a commit and a read."""
        ours = [task for task in tx.queued.values() if task.queue and task.agent in self.agents]
        if self._backlog or not ours:
            return []
        ours = [task for task in ours if self.agents[task.agent].concurrency is None and task.id not in self._claiming]
        return [self._claim(task) for task in heapq.nsmallest(self.free_slots, ours, key=lambda task: task.rank or "")]

    def _claim(self, task: Task) -> Operation:
        agent = self.agents[task.agent]
        arguments = task.id, self._store.name, agent.resumable, agent.concurrency is not None
        future = asyncio.get_running_loop().create_future()
        future.add_done_callback(partial(self._claimed, task.id))
        self._claiming.add(task.id)
        return Operation(attempts.claim, arguments, future=future, optional=True)

    async def _dispatch(self) -> None:
        while True:
            self._look.clear()
            with suppress(DatabaseError):
                if await self.claim_queued():
                    continue
            await self._look.wait()

    async def claim_queued(self) -> bool:
        """Says whether it found any task to try."""
        if self.free_slots <= 0:
            self._backlog = True
            return False
        lines = await self._queued(self.free_slots)
        operations = [self._claim(task) for task in self._fairly(lines)]
        self._backlog = bool(operations) or any(lines.values())
        for operation in operations:
            self._store.committer.submit(operation)
        claims = await asyncio.gather(
            *(operation.future for operation in operations if operation.future), return_exceptions=True
        )
        if claims and not any(isinstance(claim, Claim) for claim in claims):
            await asyncio.sleep(0.2 if isinstance(claims[0], Exception) else 0.003)
        return bool(operations)

    async def _queued(self, wanted: int) -> dict[str, list[Task]]:
        """The first tasks of each owner, last first, within their agents' concurrency."""
        db = self._store.db
        queues = [queue for queue in await db.distinct(Task, "queue") if queue.partition(":")[0] in self._names]
        if not queues:
            return {}
        capped = [id for id, name in self._names.items() if self.agents[name].concurrency is not None]
        rows = await db.select(Agent, id__in=capped) if capped else []
        room = {row.name: row.concurrency - row.running for row in rows if row.concurrency is not None}
        heads = await db.select_each(
            Task, "queue", queues, order="rank", limit=max(1, min(wanted, 8 * wanted // len(queues)))
        )
        tasks = [task for head in heads.values() for task in head if task.id not in self._claiming]
        lines: defaultdict[str, list[Task]] = defaultdict(list)
        for task in sorted(tasks, key=lambda task: (self._served.get(task.owner, 0), task.rank)):
            if task.agent in room:
                room[task.agent] -= 1
            if room.get(task.agent, 0) >= 0:
                lines[task.owner].append(task)
        owners = {task.owner for task in tasks}
        self._served = {owner: tick for owner, tick in self._served.items() if owner in owners}
        return {owner: line[::-1] for owner, line in lines.items()}

    def _fairly(self, lines: dict[str, list[Task]]) -> list[Task]:
        """Each free slot goes to the owner who has the fewest here, then to the one served longest ago."""
        load = Counter(run.task.owner for run in self.running.values())
        owners = [(load[owner], self._served.get(owner, 0), line[-1].rank, owner) for owner, line in lines.items()]
        heapq.heapify(owners)
        picked: list[Task] = []
        while owners and len(picked) < self.free_slots:
            running, _, _, owner = heapq.heappop(owners)
            picked.append(lines[owner].pop())
            self._served[owner] = next(self._ticks)
            if lines[owner]:
                heapq.heappush(owners, (running + 1, self._served[owner], lines[owner][-1].rank, owner))
        return picked

    # Attending

    def _claimed(self, task_id: str, future: asyncio.Future[Claim | None]) -> None:
        self._claiming.discard(task_id)
        if not (future.cancelled() or future.exception() or self._aborted) and (claim := future.result()):
            attending = self._attend(claim, self._attempts.get(task_id))
            self._attempts[task_id] = asyncio.Task(attending, context=self._variables.copy())

    async def _attend(self, claim: Claim, previous: asyncio.Task[None] | None) -> None:
        task = claim.task
        if previous:  # One commit can end an attempt and start the next.
            await asyncio.wait([previous])
        run = self._parked.pop(task.id, None)
        if run and (run.lease.number + 1, run.task.revision, run.task.retries) == (
            task.attempts,
            task.revision,
            task.retries,
        ):
            run.attach(claim)
        else:
            if run:
                run.close()
            run = Run(self._store, self.agents[task.agent], claim)
        self.running[task.id] = run
        try:
            with tracing.span("attempt", task.agent, task.id, claim.lease.attempt_id):
                await attempt.attend(run, claim, self.leaving)
        finally:
            del self.running[task.id]
            if self._attempts.get(task.id) is asyncio.current_task():
                del self._attempts[task.id]
            if self._backlog:
                self._look.set()
        self._put_away(run)

    def _put_away(self, run: Run) -> None:
        if run.unacknowledged:
            run.close()
            waiter = asyncio.Task(attempt.acknowledge(run))
            self._afterwards[waiter] = run
            waiter.add_done_callback(self._afterwards.pop)
        elif not run.gate.closed:
            self._parked[run.task.id] = run
            if len(self._parked) > self._store.settings.max_suspended_runs:
                self._parked.popitem(last=False)[1].close()

    def _committed(self, commit: Commit) -> None:
        changed: defaultdict[str, list[Wait]] = defaultdict(list)
        for wait in commit.of(Wait):
            changed[wait.task_id].append(wait)
        for task in commit.of(Task):
            if task.finished and task.id in self._parked:
                self._parked.pop(task.id).close()
            elif run := self.running.get(task.id) or self._parked.get(task.id):
                run.observe(task, changed.get(task.id, []))
            if task.queue and task.agent in self.agents:
                self._backlog |= self.agents[task.agent].concurrency is None
                self._look.set()
        if commit.of(Agent):
            self._look.set()

    def _heard(self, notices: list[str] | None) -> None:
        if notices is None or WORK in notices:
            self._look.set()
        if self.running:
            self._suspects = None if notices is None or self._suspects is None else self._suspects.union(notices)
            self._recheck.set()

    async def _watch(self) -> None:
        """Shows the running tasks what other processes have done to them."""
        while True:
            await self._recheck.wait()
            self._recheck.clear()
            trees, self._suspects = self._suspects, set()
            if task_ids := [id for id in self.running if trees is None or ids.tree_of(id) in trees]:
                with suppress(DatabaseError):
                    for task in await self._store.db.select(Task, id__in=task_ids):
                        if run := self.running.get(task.id):
                            run.observe(task, [])
                await asyncio.sleep(len(task_ids) / 10_000)

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(self._store.settings.heartbeat)
            for run in self.running.values():
                operation = Operation(
                    attempts.heartbeat, (run.lease,), ((Tree, ids.tree_of(run.task.id)),), urgent=True
                )
                self._store.submit(operation).add_done_callback(partial(_renewed, run, run.lease.attempt_id))


def _renewed(run: Run, attempt_id: str, future: asyncio.Future[Any]) -> None:
    error = future.exception()
    if run.lease.attempt_id == attempt_id and not run.parked:
        if error is None:
            run.lease_until = future.result()
        elif isinstance(error, LeaseLost):
            run.lane.break_(error)
