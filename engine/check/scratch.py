"""A store that reads the real database and writes only to memory. The real rules run on it unchanged."""

import asyncio
from collections.abc import Callable

from consigne.engine.catalog import Catalog, traits_of
from consigne.engine.clock import Clock
from consigne.engine.settings import EngineSettings
from consigne.engine.storage.batch import Batch, Operation, TreeCache
from consigne.engine.storage.committer import Committer
from consigne.engine.storage.store import Store
from consigne.engine.storage.transaction import ADDED, Transaction
from consigne.models import Agent, Row, Task
from consigne.models.db.database import Database, Reader

Observer = Callable[[Operation, list[Row]], None]
"""Gets each operation that succeeded, with the rows that it added, before its caller does. It may set its error."""


class DeployedCatalog(Catalog):
    """The catalog as it will be once these agents have registered."""

    def __init__(self, agents: list[Agent]) -> None:
        super().__init__()
        self._deployed = {agent.name: agent for agent in agents}
        self._before: dict[str, Agent] = {}

    async def refresh(self, db: Reader) -> None:
        await super().refresh(db)
        self._before, self.agents = self.agents, self.agents | self._deployed

    def was_resumable(self, task: Task) -> bool:
        return task.agent in self._before and traits_of(self._before[task.agent], task.version).resumable


class ScratchStore(Store):
    def __init__(self, db: Database, settings: EngineSettings, clock: Clock, catalog: Catalog, observer: Observer):
        super().__init__(db, settings, clock)
        self.catalog = catalog
        self.committer = _ScratchCommitter(db, clock, settings, catalog, observer)


class _ScratchCommitter(Committer):
    """Runs every operation in one transaction, which is never committed."""

    def __init__(self, db: Database, clock: Clock, settings: EngineSettings, catalog: Catalog, observer: Observer):
        super().__init__(db, clock, settings, catalog)
        self._observer = observer

    async def run(self) -> None:
        tx = Transaction(self._clock.now(), self._settings, self._catalog)
        while not self._halted:
            self._wake.clear()
            for operation in self._take():
                start = len(tx.log)
                try:
                    await Batch(tx, self._db, TreeCache()).run([operation])
                except Exception as error:
                    operation.error = error
                if operation.error is None:
                    self._observer(operation, [row for _, row, change, _ in tx.log[start:] if change is ADDED])
                self._report(operation)
            await (self._wake.wait() if self.idle else asyncio.sleep(0))
        for scope in tx.trees.values():
            scope.clear()
        tx.close()
