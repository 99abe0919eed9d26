"""Keeps asking a call's probe while the call waits for a person to verify it.

An effect can take time to show, as a payment does in a statement. Once the probe finds it, the person need not answer.
"""

import asyncio
from contextlib import suppress

from consigne.engine.background.supervisor import Supervisor
from consigne.engine.calls import probe
from consigne.engine.rules import verification
from consigne.engine.sdk import files
from consigne.engine.sdk.current_call import CurrentCall
from consigne.engine.sdk.definitions import Probe, Registry, timeout_of
from consigne.engine.storage.store import Store
from consigne.models import Entry, Task, ids
from consigne.models.db.database import DatabaseError
from consigne.models.db.trimming import Trim

_POLL_SECONDS = 1
_PROBES_AT_ONCE = 32


class Prober:
    def __init__(self, store: Store, registry: Registry) -> None:
        self._store, self._registry = store, registry
        self._probing: dict[str, asyncio.Task[None]] = {}

    @property
    def idle(self) -> bool:
        return not self._probing

    def start(self, supervisor: Supervisor) -> None:
        if self._registry.agents:
            supervisor.every(_POLL_SECONDS, "probes", self.take_due)

    async def take_due(self) -> bool:
        """Starts the probes that are due, and returns whether there were any."""
        store, room = self._store, _PROBES_AT_ONCE - len(self._probing)
        if not (self._registry.agents and room):
            return False
        due = await store.db.select(
            Entry,
            probe_due_at__lte=store.clock.now(),
            probe_agent__in=self._registry.agents,
            order="probe_due_at",
            limit=room,
            trim=Trim(0, ("arguments", "result")),
        )
        for entry in due:
            if entry.id not in self._probing:
                self._probing[entry.id] = asyncio.create_task(self._ask(entry.id, self._probe_of(entry)))
        return bool(due)

    def abort(self) -> None:
        for task in self._probing.values():
            task.cancel()

    def _probe_of(self, entry: Entry) -> Probe | None:
        seen_in_a_run = self._registry.agents[entry.probe_agent or ""].probes.get(entry.name)
        declared = next((tool for tool in self._registry.tools.values() if entry.name in tool.names), None)
        return seen_in_a_run or (declared.as_probe() if declared else None)

    async def _ask(self, id: str, its_probe: Probe | None) -> None:
        store = self._store
        seconds = timeout_of(its_probe.timeout if its_probe else None, store.settings.tool_timeout_seconds)
        try:
            with suppress(DatabaseError):  # The probe falls due again.
                entry = await store.write(id, verification.take_probe, id, seconds)
                if entry and its_probe:
                    files.current.set(files.ReadableFiles(store.db, [ids.tree_of(id)]))
                    owners = await store.db.select_column(Task, "owner", [entry.task_id])
                    call = CurrentCall(entry.key or "", entry.task_id, owners.get(entry.task_id, ""))
                    finding = await probe.ask(store, its_probe, entry, call)
                    await store.write(id, verification.record_finding, id, finding)
                elif entry:
                    await store.write(id, verification.replay_for_probe, id)
        finally:
            del self._probing[id]
