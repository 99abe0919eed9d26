"""Rehearses every unfinished task against an app, and groups those that the app would disturb."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection
from dataclasses import dataclass, field

from consigne.engine.check import findings
from consigne.engine.check.findings import Disturbance, Finding
from consigne.engine.check.rehearsal import Rehearsal
from consigne.engine.check.scratch import DeployedCatalog
from consigne.engine.clock import Clock
from consigne.engine.errors import Refusal
from consigne.engine.input.lists import as_tuple
from consigne.engine.sdk.definitions import AgentDefinition, Registry
from consigne.engine.settings import EngineSettings
from consigne.models import Origin, Process, Task, Tree, ids
from consigne.models.db.database import Database, DatabaseError
from consigne.models.db.opening import open_database, sqlite_path
from consigne.models.values import TaskState

_RESUMABLE_STATES = (TaskState.QUEUED, TaskState.RUNNING, TaskState.WAITING, TaskState.PAUSED)
_REHEARSALS_AT_ONCE = 16
_PAGE = 256
_TRIES = 3


@dataclass
class Group:
    """Tasks of one agent that would be disturbed in the same way. The cause is worded for the first of them."""

    kind: Disturbance
    agent: str
    cause: str
    fix: str
    task_ids: list[str] = field(default_factory=list)


@dataclass
class Report:
    checked: int = 0
    skipped: int = 0
    """The tasks of agents that another app serves, on the same database."""
    groups: list[Group] = field(default_factory=list)
    """Empty if the deployment disturbs no task."""


async def check(
    registry: Registry,
    settings: EngineSettings,
    agents: Collection[str] = (),
    *,
    upgrade: bool = False,
    progress: Callable[[int], None] | None = None,
) -> Report:
    """Covers the tasks of those agents, or of all. `progress` gets the number of tasks checked so far.

    With `upgrade`, each task is replayed on the version declared last, as after `taskUpgrade`.
    """
    # Opening would create it, and an empty database passes every check.
    if (path := sqlite_path(settings.db)) and not path.exists():
        raise DatabaseError(f"There is no database at {path}.")
    db = await open_database(settings.db, may_migrate=False)
    try:
        return await _Checker(db, registry, settings, Clock(), upgrade=upgrade).report(as_tuple(agents), progress)
    finally:
        await db.close()


class _Checker:
    def __init__(
        self, db: Database, registry: Registry, settings: EngineSettings, clock: Clock, *, upgrade: bool = False
    ) -> None:
        self._db, self._agents, self._settings, self._clock = db, registry.agents, settings, clock
        self._upgrade = upgrade
        self._catalog = DeployedCatalog(registry.rows()[0])
        self._free_rehearsals = asyncio.Semaphore(_REHEARSALS_AT_ONCE)

    async def report(self, agents: Collection[str], progress: Callable[[int], None] | None) -> Report:
        await self._catalog.refresh(self._db)
        if unknown := sorted(set(agents).difference(self._catalog.agents)):
            raise LookupError(f"Neither the app nor the database has an agent named {unknown[0]!r}.")
        others = set() if agents else await self._agents_of_other_apps()
        report = Report()
        groups: dict[tuple[Disturbance, str, str], Group] = {}
        async for page in self._unfinished():
            wanted = [task for task in page if not agents or task.agent in agents]
            tasks = [task for task in wanted if task.agent not in others]
            report.checked += len(tasks)
            report.skipped += len(wanted) - len(tasks)
            for task, found in zip(tasks, await asyncio.gather(*map(self._check, tasks)), strict=True):
                if found:
                    group = Group(found.kind, task.agent, found.cause, found.fix)
                    key = found.kind, task.agent, found.pattern or found.cause
                    groups.setdefault(key, group).task_ids.append(task.id)
            if progress:
                progress(report.checked)
        order = list(Disturbance)
        report.groups = sorted(groups.values(), key=lambda group: (order.index(group.kind), -len(group.task_ids)))
        return report

    async def _unfinished(self) -> AsyncIterator[list[Task]]:
        """All the states are listed in one pass, so a task that changes state during the check is still listed once."""
        after = ""
        while page := await self._db.select(
            Task, state__in=_RESUMABLE_STATES, place__gt=after, order="place", limit=_PAGE
        ):
            yield page
            after = page[-1].place

    async def _agents_of_other_apps(self) -> set[str]:
        """The agents of the live workers that have no agent in common with this app."""
        live = await self._db.select(Process, online_until__gt=self._clock.now())
        return {name for process in live if self._agents.keys().isdisjoint(process.agents) for name in process.agents}

    async def _check(self, task: Task) -> Finding | None:
        if (latest := self._agents.get(task.agent)) is None:
            return findings.unknown_agent(task)
        async with self._free_rehearsals:
            if agent := latest if self._upgrade else latest.at_version(task.version):
                return await self._check_on(task, agent)
            return findings.unknown_version(task, latest.version, await self._check_on(task, latest))

    async def _check_on(self, task: Task, agent: AgentDefinition) -> Finding | None:
        if agent.input_type is not None and (origin := await self._db.get(Origin, ids.twin(Origin.KIND, task.id))):
            try:
                agent.check_input(origin.input)
            except Refusal as refusal:
                return findings.unfit_input(refusal.message)
        if not (task.attempts or task.forked_from_id):
            return None
        if not agent.resumable:
            return findings.not_resumable(task) if self._catalog.was_resumable(task) else None
        # A running task can change during its rehearsal. A finding may then be false, so the task is rehearsed again.
        for _ in range(_TRIES):
            before, found = await self._tree_version(task), await self._rehearse(task, agent)
            if found is None or await self._tree_version(task) == before:
                break
        return found

    async def _rehearse(self, task: Task, agent: AgentDefinition) -> Finding | None:
        rehearsal = Rehearsal(self._db, self._settings, self._clock, self._catalog)
        try:
            was_played = await rehearsal.play(task.id, agent)
        except (AssertionError, AttributeError, KeyError) as error:
            # A row went away between two reads, or cannot be decoded.
            cause = f"Its journal could not be read ({type(error).__name__}: {error})."
            return Finding(Disturbance.UNCERTAIN, cause, "Run the check again.", "unreadable")
        return findings.of_rehearsal(rehearsal) if was_played else None

    async def _tree_version(self, task: Task) -> dict[str, int]:
        return await self._db.select_column(Tree, "version", [ids.tree_of(task.id)])
