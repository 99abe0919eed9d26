"""Tells subscribers which tasks and waits change, across all trees.

There is no order across trees, so a feed goes by `changed_at`. A transaction takes that time as it begins, and may
commit after one that began later. So each scan of the database starts a second before the previous scan did. Every
few seconds, a deep scan goes back by a whole lease, which is the longest that a transaction can last.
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
"""Subscribers filter rows by their small columns, and load any large value that they show themselves."""
_BACKLOG = 1000
_OVERLAP = micros_of(1)
_DEEP_SCAN_SECONDS = 4.0
_PAUSE_SECONDS = 0.02


class _Reader(Generic[C]):
    """One subscriber, with the latest copy of each row that it has yet to get.

    If it falls more than `_BACKLOG` rows behind, the rows are dropped, and it reads them again from `behind_since`.
    """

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
    """Passes the changed rows of some tables to its subscribers. It reads nothing while it has none."""

    def __init__(self, store: Store, *models: type[C]) -> None:
        self._store = store
        self._models = models
        self._readers: set[_Reader[C]] = set()
        self._published: dict[str, int] = {}
        """The `changed_at` with which each row was last passed on, for as long as a scan can find that row again."""
        self._scanned_at: int | None = None
        """When the latest scan began. None while there is no subscriber."""
        self._deep_scanned_at = 0
        self._scanning = asyncio.Lock()
        self._scan_wanted = asyncio.Event()
        store.on_commit(self._committed, *models)
        store.notice_listeners.append(lambda notices: self._scan_wanted.set())

    async def changes(self, wants: Callable[[C], bool]) -> AsyncGenerator[list[C]]:
        """Yields an empty list once subscribed, then the wanted rows as they change.

        A row that changes several times in quick succession may be yielded only once, in its latest state.
        """
        reader = _Reader(wants)
        try:
            async with self._scanning:
                self._readers.add(reader)
                if self._scanned_at is None:
                    await self._scan()
            yield []
            while True:
                await reader.news.wait()
                reader.news.clear()
                rows, since = list(reader.pending.values()), reader.behind_since
                reader.pending, reader.behind_since = {}, None
                for start in range(0, len(rows), _PAGE):
                    yield rows[start : start + _PAGE]
                for model in self._models if since is not None else ():
                    async for page in self._changed_since(model, since or 0):
                        if page := list(filter(wants, page)):
                            yield page
                await asyncio.sleep(_PAUSE_SECONDS)
        finally:
            self._readers.discard(reader)
            if not self._readers:
                self._published, self._scanned_at = {}, None

    async def run(self) -> None:
        """Until cancelled, follows other processes' commits."""
        while True:
            await self._scan_wanted.wait()
            self._scan_wanted.clear()
            started = time.monotonic()
            async with self._scanning:
                if self._readers:
                    with suppress(DatabaseError):  # The next scan reaches back to the last one that worked.
                        await self._scan()
            await asyncio.sleep(min(_PAUSE_SECONDS + 5 * (time.monotonic() - started), 1))

    async def _changed_since(self, model: type[C], at: int) -> AsyncGenerator[list[C]]:
        """The rows that have changed since that time, in pages."""
        db, until = self._store.db, self._store.clock.now() + _OVERLAP
        while rows := await db.select(
            model, changed_at__gte=at, changed_at__lte=until, order="changed_at", limit=_PAGE, trim=_SMALL_VALUES
        ):
            at = rows[-1].changed_at
            # All the rows of a commit have the same time, and the page may hold only some of the last commit's.
            latest = await db.select(model, changed_at=at, trim=_SMALL_VALUES)
            rows = [row for row in rows if row.changed_at < at] + latest
            for start in range(0, len(rows), _PAGE):
                yield rows[start : start + _PAGE]
            at += 1

    async def _scan(self) -> None:
        """Passes on the rows that other processes have changed. The first scan only notes what is already there."""
        db, now, previous = self._store.db, self._store.clock.now(), self._scanned_at
        lease = micros_of(self._store.settings.lease_seconds) + _OVERLAP
        deep = previous is None or now > self._deep_scanned_at + micros_of(_DEEP_SCAN_SECONDS)
        if previous is None:
            since = now - lease
        elif deep:
            since = self._deep_scanned_at - lease
        else:
            since = previous - _OVERLAP
        for model in self._models:
            change_times = await db.query(partial(_change_times, cast(type[Row], model), since))
            if previous is None:
                self._published = dict(change_times) | self._published
                continue
            news = [id for id, at in change_times if self._published.get(id) != at]
            for start in range(0, len(news), _PAGE):
                self._publish(await db.select(model, id__in=news[start : start + _PAGE], trim=_SMALL_VALUES))
        if deep:
            self._deep_scanned_at = now
            self._published = {id: at for id, at in self._published.items() if at >= now - lease}
        self._scanned_at = now if self._readers else None

    def _committed(self, commit: Commit) -> None:
        for model in self._models if self._readers else ():
            self._publish(commit.of(model))

    def _publish(self, rows: list[C]) -> None:
        if rows := [row for row in rows if self._published.get(row.id) != row.changed_at]:
            self._published.update((row.id, row.changed_at) for row in rows)
            for reader in self._readers:
                reader.offer(rows)


def _change_times(model: type[Row], since: int) -> Any:
    return model.filter(changed_at__gte=since).values_list("id", "changed_at")
