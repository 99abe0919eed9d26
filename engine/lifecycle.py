"""Starts and stops an engine."""

import asyncio
import contextvars
import logging
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any, Self

from consigne.engine.background.delivery_sender import Courier
from consigne.engine.background.notifier import Notifier, Notify
from consigne.engine.background.timers import Sweeper
from consigne.engine.background.worker import Worker
from consigne.engine.clock import Clock
from consigne.engine.rules import registration
from consigne.engine.sdk.definitions import Registry
from consigne.engine.service import Engine
from consigne.engine.settings import EngineSettings
from consigne.engine.storage.store import Store
from consigne.models.db.database import DatabaseError
from consigne.models.db.opening import open_database

log = logging.getLogger("consigne")


class RunningEngine(Engine):
    """An engine with its committer, its timers and, unless `work` is false, a worker for the registry's agents."""

    worker: Worker
    courier: Courier
    sweeper: Sweeper
    notifier: Notifier | None
    _committing: asyncio.Task[None]
    _loops: list[asyncio.Task[None]]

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
        engine.worker = Worker(store, served)
        engine.courier = Courier(store, served)
        engine.sweeper = Sweeper(store, engine.worker)
        engine.notifier = Notifier(store, notify) if notify else None
        engine._committing = _spawn(store.committer.run())
        engine._loops = []
        try:
            await store.write(None, registration.register, *registry.rows())
            await engine.sweeper.announce()
        except BaseException:
            await engine.kill()
            raise
        parts = engine.sweeper, engine.worker, engine.courier, engine.notifier
        engine._loops = [_spawn(store.db.listen(store.hear)), *(_spawn(part.run()) for part in parts if part)]
        return engine

    async def drain(self) -> None:
        """Takes no more work, records the calls in flight, and hands the running tasks over. Operations still work."""
        await asyncio.gather(self.worker.drain(), self.courier.drain())

    async def stop(self) -> None:
        try:
            await self.drain()
            if self.notifier:
                await self.notifier.drain()
            await self._end_loops()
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
        self.courier.abort()
        await self._end_loops()
        await asyncio.wait([self._committing])
        await self.db.close()

    async def _end_loops(self) -> None:
        # Again and again: a library's `wait_for` can swallow a cancellation that meets its result.
        while going := [loop for loop in self._loops if loop.cancel()]:
            await asyncio.wait(going, timeout=0.1)


@asynccontextmanager
async def bare_store(settings: EngineSettings) -> AsyncIterator[Store]:
    """A store on which nothing happens but what the caller writes."""
    store = await _open(settings, Clock())
    committing = _spawn(store.committer.run())
    process_id = store.committer.process.id
    try:
        await store.write(None, registration.announce, process_id, ())
        yield store
        await store.write(None, registration.leave, process_id)
    finally:
        store.committer.halt()
        await asyncio.shield(committing)
        await store.db.close()


async def _open(settings: EngineSettings, clock: Clock) -> Store:
    db = await open_database(settings.db, listen_url=settings.db_listen, patience=settings.lease_seconds / 3)
    return Store(db, settings, clock)


def _spawn(coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    # Tools inherit the host's context variables as they were at the start, never those of a request.
    return asyncio.create_task(coroutine, context=contextvars.copy_context())
