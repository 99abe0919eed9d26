"""Which tasks and waits change, across all trees.

There is no order across trees, so a feed goes by `changed_at`. A transaction takes that time as it begins and may
commit after later ones, so each look at the database reaches back a little, and now and then by a whole lease.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from functools import partial
from typing import Any, Generic, TypeVar, cast

from consigne.engine.clock import micros_of
from consigne.engine.storage.changes import Commit
from consigne.engine.storage.store import Store
from consigne.models import Row, Task, Tombstone, Wait
from consigne.models.db.database import DatabaseError
from consigne.models.db.trimming import Trim

C = TypeVar("C", bound=Task | Tombstone | Wait)

_PAGE = 200
_SMALL_VALUES = Trim(2048)
"""Readers choose rows by their small columns, and then load what they show."""
_BACKLOG = 1000
_NEAR = 1_000_000
_DEEP_SECONDS = 4.0
_PAUSE_SECONDS = 0.02


class _Reader(Generic[C]):
    """The latest snapshot of each row that is still to be told. Past the backlog, only the time to read again from."""

    def __init__(self, wants: Callable[[C], bool]) -> None:
        self.wants = wants
        self.pending: dict[str, C] = {}
        self.behind_since: int | None = None
        self.news = asyncio.Event()

    def offer(self, rows: list[C]) -> None:
        for row in filter(self.wants, rows):
            self.news.set()
            if self.behind_since is not None:
                self.behind_since = min(self.behind_since, row.changed_at)
                continue
            self.pending[row.id] = row
            if len(self.pending) > _BACKLOG:
                self.behind_since = min(waiting.changed_at for waiting in self.pending.values())
                self.pending = {}


class ChangeFeed(Generic[C]):
    """Costs nothing while it has no reader."""

    def __init__(self, store: Store, *models: type[C]) -> None:
        self._store = store
        self._models = models
        self._readers: set[_Reader[C]] = set()
        self._told: dict[str, int] = {}
        """The `changed_at` last told of each row that a look can still find."""
        self._looked_at: int | None = None
        self._deep_at = 0
        self._looking = asyncio.Lock()
        self._suspicion = asyncio.Event()
        store.commit_listeners.append(self._committed)
        store.notice_listeners.append(lambda notices: self._suspicion.set())

    async def changes(self, wants: Callable[[C], bool]) -> AsyncGenerator[list[C]]:
        """First an empty list, then every wanted row that changes after it. Changes of one row may come as one."""
        reader = _Reader(wants)
        try:
            async with self._looking:
                self._readers.add(reader)
                if self._looked_at is None:
                    await self._look()
            yield []
            while True:
                await reader.news.wait()
                reader.news.clear()
                rows, since = list(reader.pending.values()), reader.behind_since
                reader.pending, reader.behind_since = {}, None
                for start in range(0, len(rows), _PAGE):
                    yield rows[start : start + _PAGE]
                for model in self._models if since is not None else ():
                    async for page in self._since(model, since or 0):
                        if page := list(filter(wants, page)):
                            yield page
                await asyncio.sleep(_PAUSE_SECONDS)
        finally:
            self._readers.discard(reader)
            if not self._readers:
                self._told, self._looked_at = {}, None

    async def run(self) -> None:
        """Until cancelled, follows other processes' commits."""
        while True:
            await self._suspicion.wait()
            self._suspicion.clear()
            started = time.monotonic()
            async with self._looking:
                if self._readers:
                    with suppress(DatabaseError):  # The next look reaches back to the last one that worked.
                        await self._look()
            await asyncio.sleep(min(_PAUSE_SECONDS + 5 * (time.monotonic() - started), 1))

    async def _since(self, model: type[C], at: int) -> AsyncGenerator[list[C]]:
        db, until = self._store.db, self._store.clock.now() + _NEAR
        while rows := await db.select(
            model, changed_at__gte=at, changed_at__lte=until, order="changed_at", limit=_PAGE, trim=_SMALL_VALUES
        ):
            at = rows[-1].changed_at
            rows = [row for row in rows if row.changed_at < at] + await db.select(
                model, changed_at=at, trim=_SMALL_VALUES
            )
            for start in range(0, len(rows), _PAGE):
                yield rows[start : start + _PAGE]
            at += 1

    async def _look(self) -> None:
        """The first look only notes what was there before."""
        db, now, previous = self._store.db, self._store.clock.now(), self._looked_at
        lease = micros_of(self._store.settings.lease_seconds) + _NEAR
        deep = previous is None or now > self._deep_at + micros_of(_DEEP_SECONDS)
        since = (now if previous is None else self._deep_at) - lease if deep else (previous or now) - _NEAR
        for model in self._models:
            stamps = await db.query(partial(_stamps, cast(type[Row], model), since))
            if previous is None:
                self._told = dict(stamps) | self._told
                continue
            news = [id for id, at in stamps if self._told.get(id) != at]
            for start in range(0, len(news), _PAGE):
                self._tell(await db.select(model, id__in=news[start : start + _PAGE], trim=_SMALL_VALUES))
        if deep:
            self._deep_at = now
            self._told = {id: at for id, at in self._told.items() if at >= now - lease}
        self._looked_at = now if self._readers else None

    def _committed(self, commit: Commit) -> None:
        for model in self._models if self._readers else ():
            self._tell(commit.of(model))

    def _tell(self, rows: list[C]) -> None:
        if rows := [row for row in rows if self._told.get(row.id) != row.changed_at]:
            self._told.update((row.id, row.changed_at) for row in rows)
            for reader in self._readers:
                reader.offer(rows)


def _stamps(model: type[Row], since: int) -> Any:
    return model.filter(changed_at__gte=since).values_list("id", "changed_at")
