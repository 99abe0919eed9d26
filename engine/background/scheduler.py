"""The scheduler: decides which queued tasks this worker takes next, and claims them."""

import asyncio
import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from itertools import count

from consigne.engine.background.isolation import SUSPECT, Isolation
from consigne.engine.catalog import agent_id
from consigne.engine.claims import Claim
from consigne.engine.rules import attempts, states
from consigne.engine.sdk.definitions import AgentDefinition
from consigne.engine.storage.batch import Operation
from consigne.engine.storage.changes import Commit
from consigne.engine.storage.store import WORK, Store
from consigne.engine.storage.transaction import Transaction
from consigne.models import Agent, Attempt, Task
from consigne.models.db.row import unreadable_columns


class Scheduler:
    """Gives each claim to `start`. The task then takes up a slot until `release` is called with that claim."""

    def __init__(
        self,
        store: Store,
        agents: Mapping[str, AgentDefinition],
        leaving: asyncio.Event,
        start: Callable[[Claim], None],
    ) -> None:
        self.wake = asyncio.Event()
        """Set when the queues are worth reading again."""
        self._store, self._agents, self._leaving, self._start = store, agents, leaving, start
        self._versions = {(name, each.version): each for name, agent in agents.items() for each in agent.versions}
        self._prefixes = {states.queue_prefix(name, version) for name, version in self._versions}
        self._claiming: set[str] = set()
        self._claimed: dict[str, Claim] = {}
        """The claims that take up a slot, by task id."""
        self._backlog = True
        """Whether older tasks may be queued for this worker. A new task must then not be claimed ahead of them."""
        self._served: dict[str, int] = {}
        """For each owner with queued tasks, the tick at which it last got a slot."""
        self._ticks = count(1)
        self._isolation = Isolation(store.clock, store.settings.lease_seconds)
        if agents:
            store.committer.follow_up = self._claim_in_commit
            store.on_commit(self._committed, Task, Attempt, Agent)
            store.notice_listeners.append(self._heard)

    @property
    def idle(self) -> bool:
        return not (self._claimed or self._claiming)

    @property
    def task_ids(self) -> set[str]:
        """The tasks that are claimed or being claimed."""
        return self._claiming.copy().union(self._claimed.copy())

    @property
    def _free_slots(self) -> int:
        if self._leaving.is_set() or self._isolation.closed:
            return 0
        taken = len(self._claimed) + len(self._claiming)
        return self._store.settings.max_running_tasks - taken

    def release(self, claim: Claim) -> None:
        if self._claimed.get(claim.task.id) is claim:  # The commit that ended it may have claimed the task again.
            del self._claimed[claim.task.id]
            self._isolation.cleared(claim.task.id)
        if self._backlog:
            self.wake.set()

    async def claim_queued(self) -> bool:
        """Claims as many queued tasks as there are free slots. Returns whether it found any to try."""
        if self._free_slots <= 0:
            self._backlog = True
            return False
        queued = await self._queued(self._free_slots)
        allowed = self._isolation.allowed(queued, idle=self.idle)
        lines: defaultdict[str, list[Task]] = defaultdict(list)
        for task in reversed(allowed):
            lines[task.owner].append(task)
        operations = [self._claim(task) for task in self._pick_fairly(lines)]
        self._backlog = bool(operations) or bool(queued)
        for operation in operations:
            self._store.committer.submit(operation)
        claims = await asyncio.gather(
            *(operation.future for operation in operations if operation.future), return_exceptions=True
        )
        if claims and not any(isinstance(claim, Claim) for claim in claims):
            await asyncio.sleep(0.2 if isinstance(claims[0], Exception) else 0.003)
        return bool(operations)

    def _claim_in_commit(self, tx: Transaction) -> list[Operation]:
        """Claims tasks in the commit that queues them, which spares each a commit and a read."""
        ours = [task for task in tx.queued.values() if self._is_queued_for_us(task)]
        if self._backlog or not ours:
            return []
        ours = [task for task in ours if self._needs_no_check(task) and task.id not in self._claiming]
        return [self._claim(task) for task in heapq.nsmallest(self._free_slots, ours, key=lambda task: task.rank or "")]

    def _is_queued_for_us(self, task: Task) -> bool:
        return task.queue is not None and (task.agent, task.version) in self._versions

    def _needs_no_check(self, task: Task) -> bool:
        """Whether the task can be claimed without the checks of `claim_queued`: concurrency and isolation."""
        return self._agents[task.agent].concurrency is None and task.crashes < SUSPECT and not unreadable_columns(task)

    def _claim(self, task: Task) -> Operation:
        capped = self._agents[task.agent].concurrency is not None  # The newest version's cap applies to them all.
        arguments = task.id, self._store.name, self._versions[task.agent, task.version].resumable, capped, task.version
        future = asyncio.get_running_loop().create_future()
        future.add_done_callback(partial(self._claim_ended, task.id))
        self._claiming.add(task.id)
        self._isolation.started(task)
        return Operation(attempts.claim, arguments, future=future, optional=True)

    def _claim_ended(self, task_id: str, future: asyncio.Future[Claim | None]) -> None:
        if not (future.cancelled() or future.exception()) and (claim := future.result()):
            self._claimed[task_id] = claim
            self._isolation.started(claim.task)
            self._start(claim)
        else:
            self._isolation.cleared(task_id)
        self._claiming.discard(task_id)

    async def _queued(self, wanted: int) -> list[Task]:
        """The first queued tasks of each owner, in order, as far as their agents' concurrency allows."""
        db = self._store.db
        queues = [queue for queue in await db.distinct(Task, "queue") if queue.partition(":")[0] in self._prefixes]
        if not queues:
            return []
        capped = [agent_id(name) for name, agent in self._agents.items() if agent.concurrency is not None]
        rows = await db.select(Agent, id__in=capped) if capped else []
        room = {row.name: row.concurrency - row.running for row in rows if row.concurrency is not None}
        limit = max(1, min(wanted, 8 * wanted // len(queues)))
        heads = list((await db.select_each(Task, "queue", queues, order="rank", limit=limit)).values())
        # Suspects may have to wait, and must not hide the tasks behind them.
        if held := [head[0].queue or "" for head in heads if any(task.crashes >= SUSPECT for task in head)]:
            behind = await db.select_each(Task, "queue", held, order="rank", limit=limit, crashes__lt=SUSPECT)
            heads += behind.values()
        found = {task.id: task for head in heads for task in head}
        tasks = [task for task in found.values() if task.id not in self._claiming and not unreadable_columns(task)]
        queued = []
        for task in sorted(tasks, key=lambda task: (self._served.get(task.owner, 0), task.rank)):
            if task.agent in room:
                room[task.agent] -= 1
            if room.get(task.agent, 0) >= 0:
                queued.append(task)
        owners = {task.owner for task in tasks}
        self._served = {owner: tick for owner, tick in self._served.items() if owner in owners}
        return queued

    def _pick_fairly(self, lines: dict[str, list[Task]]) -> list[Task]:
        """Each free slot goes to the owner who has the fewest here, then to the one served longest ago.

        Each owner's next task is the last in that owner's line.
        """
        load = Counter(claim.task.owner for claim in self._claimed.values())
        owners = [(load[owner], self._served.get(owner, 0), line[-1].rank, owner) for owner, line in lines.items()]
        heapq.heapify(owners)
        picked: list[Task] = []
        while owners and len(picked) < self._free_slots:
            running, _, _, owner = heapq.heappop(owners)
            picked.append(lines[owner].pop())
            self._served[owner] = next(self._ticks)
            if lines[owner]:
                heapq.heappush(owners, (running + 1, self._served[owner], lines[owner][-1].rank, owner))
        return picked

    def _committed(self, commit: Commit) -> None:
        for task in commit.of(Task):
            if self._is_queued_for_us(task):
                self._backlog |= self._agents[task.agent].concurrency is None
                self.wake.set()
        for attempt in commit.of(Attempt) if self._isolation.active else ():
            if attempt.recorded and self._isolation.cleared(attempt.task_id):
                self.wake.set()
        if commit.of(Agent):
            self.wake.set()

    def _heard(self, notices: list[str] | None) -> None:
        if notices is None or WORK in notices:
            self.wake.set()
