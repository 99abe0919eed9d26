"""Starts and stops an engine."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Self

from consigne.engine.background.delivery_sender import DeliverySender
from consigne.engine.background.heartbeat import Heartbeat
from consigne.engine.background.lease_keeper import LeaseKeeper
from consigne.engine.background.notifier import Notifier, Notify
from consigne.engine.background.prober import Prober
from consigne.engine.background.retention import Retention
from consigne.engine.background.running_time import SAVE_SECONDS
from consigne.engine.background.supervisor import Supervisor
from consigne.engine.background.throttle_lines import ThrottleLines
from consigne.engine.background.timers import Timers
from consigne.engine.background.unreadable import UnreadableRows
from consigne.engine.background.worker import Worker
from consigne.engine.calls import threads
from consigne.engine.clock import Clock
from consigne.engine.restore_check import OperatorSays, RestoreCheck
from consigne.engine.rules import registration
from consigne.engine.sdk.definitions import Registry
from consigne.engine.service import Engine
from consigne.engine.settings import EngineSettings
from consigne.engine.storage.batch import Operation
from consigne.engine.storage.store import Store
from consigne.models.db.database import DatabaseError
from consigne.models.db.opening import open_database

log = logging.getLogger("consigne")


class RunningEngine(Engine):
    """An engine with its committer, its timers and, unless `work` is false, a worker for the registry's agents."""

    supervisor: Supervisor
    worker: Worker
    heartbeat: Heartbeat
    lease_keeper: LeaseKeeper
    delivery_sender: DeliverySender
    prober: Prober
    timers: Timers
    retention: Retention
    throttle_lines: ThrottleLines
    notifier: Notifier | None
    _committing: asyncio.Task[None]

    @classmethod
    async def start(
        cls,
        registry: Registry,
        settings: EngineSettings,
        *,
        work: bool = True,
        clock: Clock | None = None,
        notify: Notify | None = None,
    ) -> Self:
        store = await _open(settings, clock or Clock())
        engine = cls(store, registry)
        served = registry if work else Registry()
        if work:
            threads.pool().limit = settings.max_tool_threads
        supervisor = engine.supervisor = Supervisor()
        engine.worker = Worker(store, served)
        engine.delivery_sender = DeliverySender(store, served)
        engine.prober = Prober(store, served)
        engine.timers = Timers(store)
        engine.retention = Retention(store)
        engine.throttle_lines = ThrottleLines(store)
        engine.heartbeat = Heartbeat(store, engine.worker, supervisor, tuple(served.transports))
        engine.lease_keeper = LeaseKeeper(store, engine.worker, engine.delivery_sender.delivery_ids)
        UnreadableRows(store).watch()
        engine.notifier = Notifier(store, notify) if notify else None
        engine._committing = supervisor.start_unstoppable("committer", store.committer.run)
        try:
            await store.write(None, registration.register, *registry.rows())
            await engine.heartbeat.announce()
        except BaseException:
            await engine.kill()
            raise
        # A restored backup may lack this process's agents, so they are registered again.
        register = partial(Operation, registration.register, registry.rows(), persistent=True)
        store.restore_listeners.append(lambda: store.committer.submit(register()))
        supervisor.start("listener", partial(store.db.listen, store.hear))
        engine.timers.start(supervisor)
        engine.retention.start(supervisor)
        engine.heartbeat.start()
        if served.agents or served.transports:
            supervisor.start("lease keeper", engine.lease_keeper.run)
        engine.worker.start(supervisor)
        engine.prober.start(supervisor)
        if served.agents:
            supervisor.start("limits", engine.throttle_lines.run)
        supervisor.every(SAVE_SECONDS, "running time", engine.running_time.save)
        supervisor.start("deliveries", engine.delivery_sender.run)
        if engine.notifier:
            supervisor.start("notifications", engine.notifier.run)
        return engine

    async def drain(self) -> None:
        """Takes no more work, records the calls in flight, and queues the running tasks again. Mutations still work."""
        await asyncio.gather(self.worker.drain(), self.delivery_sender.drain())

    async def stop(self) -> None:
        try:
            await self.drain()
            if self.notifier:
                await self.notifier.drain()
            await self.supervisor.stop()
            await self.running_time.save()
            self.store.committer.close()
            await self.store.write(None, registration.leave, self.store.committer.process.id)
        except DatabaseError as error:
            log.warning("Stopping without the database: %s", error)
        finally:
            await self.kill()

    async def kill(self) -> None:
        """Stops as a dying process would: nothing more is written."""
        self.store.committer.halt()
        self.worker.abort()
        self.delivery_sender.abort()
        self.prober.abort()
        await self.supervisor.stop()
        await asyncio.wait([self._committing])
        await self.db.close()


@asynccontextmanager
async def bare_store(settings: EngineSettings, operator_says: OperatorSays | None = None) -> AsyncIterator[Store]:
    """A store with a committer and no other loop, so nothing changes except what the caller writes."""
    store = await _open(settings, Clock(), operator_says)
    committing = asyncio.create_task(store.committer.run())
    process_id = store.committer.process.id
    try:
        await store.write(None, registration.announce, process_id, ())
        yield store
        await store.write(None, registration.leave, process_id)
    finally:
        store.committer.halt()
        await asyncio.shield(committing)
        await store.db.close()


async def _open(settings: EngineSettings, clock: Clock, operator_says: OperatorSays | None = None) -> Store:
    db = await open_database(settings.db, listen_url=settings.db_listen, patience=settings.lease_seconds / 3)
    store = Store(db, settings, clock)
    store.committer.check_continuity = RestoreCheck(store, operator_says).run
    return store
