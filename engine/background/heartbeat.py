"""The heartbeat: renews the leases of the attempts that this worker runs."""

import asyncio
from collections.abc import Mapping
from functools import partial
from typing import Any

from consigne.engine.errors import LeaseLost
from consigne.engine.replay.run import Run
from consigne.engine.rules import attempts
from consigne.engine.storage.batch import Operation
from consigne.engine.storage.store import Store
from consigne.models import Tree, ids


class Heartbeat:
    def __init__(self, store: Store, running: Mapping[str, Run]) -> None:
        self._store, self._running = store, running

    async def run(self) -> None:
        while True:
            await asyncio.sleep(self._store.settings.heartbeat)
            for run in self._running.values():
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
