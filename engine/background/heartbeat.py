"""The heartbeat: renews this process's leases through the committer, and tells the others which agents it runs."""

import asyncio
import time
from functools import partial

from consigne.engine.background.supervisor import Supervisor
from consigne.engine.background.worker import Worker
from consigne.engine.errors import LeaseLost
from consigne.engine.replay.run import Run
from consigne.engine.rules import attempts, registration, versions
from consigne.engine.storage.batch import Operation
from consigne.engine.storage.store import Store
from consigne.models import Process, Tree, ids
from consigne.models.db.database import RECONNECTED, shielded

_RECENT_SECONDS = 1


class Heartbeat:
    def __init__(self, store: Store, worker: Worker, supervisor: Supervisor, transports: tuple[str, ...]) -> None:
        self._transports = transports
        self._store, self._worker, self._supervisor = store, worker, supervisor
        self._test_commit: asyncio.Task[None] | None = None
        """The commit that `require_commit` makes to test the database."""
        declared = {name: tuple(each.version for each in agent.versions) for name, agent in worker.agents.items()}
        self._versions = {name: names for name, names in declared.items() if names != (None,)} or None
        """The versions that this worker has of each agent, leaving out agents that have no versions."""

    def start(self) -> None:
        # Two loops, so that a slow read of the catalog never delays a renewal.
        self._supervisor.every(self._store.settings.heartbeat, "heartbeat", self._renew)
        self._supervisor.every(self._store.settings.heartbeat, "registration", self.announce)
        self._supervisor.listeners.append(self._announce_soon)
        self._store.restore_listeners.append(self._announce_soon)
        self._store.notice_listeners.append(self._heard)

    def _announce_soon(self) -> None:
        self._store.committer.submit(self._announcement())

    def _heard(self, notices: list[str] | None) -> None:
        if notices and RECONNECTED in notices:
            self._announce_soon()  # After a failover, the other processes wait for this one to check its commits.

    async def require_commit(self) -> None:
        """Raises `DatabaseError` unless the database takes commits. Callers share one commit a second at most."""
        committer = self._store.committer
        if not (committer.available and time.monotonic() - committer.committed_at < _RECENT_SECONDS):
            if self._test_commit is None or self._test_commit.done():
                self._test_commit = asyncio.create_task(self.announce())
            await shielded(self._test_commit)

    async def announce(self) -> None:
        """Stores that this process is online and what it runs, and reads what the others have registered."""
        await self._store.submit(self._announcement())
        await self._store.catalog.refresh(self._store.db)
        if not self._worker.leaving.is_set():
            await self._offer_versions()

    async def _offer_versions(self) -> None:
        """Makes new tasks get this worker's version of an agent, if `versions.should_take_over` agrees."""
        store, stored = self._store, self._store.catalog.agents
        agents = self._worker.agents.items()
        if differing := [own.row() for name, own in agents if name in stored and stored[name].version != own.version]:
            live = await store.db.select(Process, online_until__gt=store.clock.now())
            if winning := [own for own in differing if versions.should_take_over(own, stored[own.name], live)]:
                await store.write(None, registration.register, winning, [])
                await store.catalog.refresh(store.db)

    def _announcement(self) -> Operation:
        """A process that is leaving, or one of whose loops is down, offers no agent."""
        agents = () if self._worker.leaving.is_set() or self._supervisor.failing else tuple(self._worker.agents)
        arguments = self._store.committer.process.id, agents, self._transports, self._versions
        return Operation(registration.announce, arguments, urgent=True)

    async def _renew(self) -> None:
        for run in self._worker.running.values():
            operation = Operation(attempts.heartbeat, (run.lease,), ((Tree, ids.tree_of(run.task.id)),), urgent=True)
            self._store.submit(operation).add_done_callback(partial(_renewed, run, run.lease.attempt_id))


def _renewed(run: Run, attempt_id: str, future: asyncio.Future[int]) -> None:
    error = future.exception()
    if run.lease.attempt_id == attempt_id and not run.parked:
        if error is None:
            run.lease_until = max(run.lease_until, future.result())
        elif isinstance(error, LeaseLost):
            run.lose_lease(error)
