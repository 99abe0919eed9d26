"""One viewer's reads, for code that does not go through GraphQL: the embedded engine, and other protocols."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import aclosing
from functools import partial
from typing import Any, TypeVar

from tortoise.expressions import Q

from consigne.engine.auth.viewer import Viewer
from consigne.engine.errors import invalid, not_found
from consigne.engine.input.filters import TaskFilter
from consigne.engine.live.subscriptions import Watch
from consigne.engine.reads import redaction, visibility
from consigne.engine.reads.task_search import TaskSearch
from consigne.engine.rules import actions
from consigne.engine.storage import blobs
from consigne.engine.storage.store import Store
from consigne.models import Agent, Entry, Event, File, Row, Task, Wait, ids
from consigne.models.values import EntryKind, EventKind

R = TypeVar("R", bound=Row)


class Reads:
    """Returns only the rows that the viewer may see, and redacts the values that the viewer may not read.

    `get` and `task` return None for a row that the viewer may not see. The methods that list a task's waits, calls,
    files or events raise NOT_FOUND for such a task.
    """

    def __init__(self, store: Store, viewer: Viewer) -> None:
        self.viewer = viewer
        self._store, self._db = store, store.db

    async def agents(self) -> list[Agent]:
        """The agents that the viewer may start, by name."""
        await self._store.catalog.refresh(self._db)
        return [agent for _, agent in sorted(self._store.catalog.agents.items()) if self.viewer.may_start(agent)]

    async def get(self, model: type[R], id: str) -> R | None:
        """Reads a task, a row that belongs to one, or a Goal."""
        row = await self._db.get(model, id) if ids.kind_of(id) == model.KIND else None
        return next(iter(await self._shown([row])), None) if row is not None else None

    async def task(self, id: str) -> Task | None:
        """The task, including its `outcome` or `failure`."""
        return await self.get(Task, id)

    async def tasks(self, filter: TaskFilter | None = None, limit: int = 100, after: str | None = None) -> list[Task]:
        """Newest first. `after` is the `place` of the last task of the page before."""
        if limit < 1:
            raise invalid("limit", "The limit must be at least 1.")
        found = await TaskSearch(self._db, self.viewer, filter).page(limit, after)
        tasks = await self._db.select(Task, id__in=[id for id, _ in found])
        return await self._shown(sorted(tasks, key=lambda task: task.place, reverse=True))

    async def waits(self, task_id: str, *, descendants: bool = False) -> list[Wait]:
        """The open waits, oldest first."""
        task = await self._task_or_refuse(task_id)
        if not (descendants and task.live_children):
            return await self._shown(await self._db.select(Wait, open_in=task.id, order="place"))
        waits = await self._open_waits([visibility.in_tree(Wait, task.id)], None)
        return await self._shown(wait for wait in waits if wait.path.startswith(task.path))

    async def inbox(self, limit: int = 100) -> list[Wait]:
        """The oldest open waits that belong to the viewer's tasks or are put to the viewer."""
        return await self._shown(await self._open_waits(visibility.inbox(self.viewer), limit))

    async def can_resolve(self, wait: Wait) -> bool:
        """Whether a mutation by this viewer can close the wait."""
        if (known := visibility.can_resolve_if_known(self.viewer, wait)) is not None:
            return known
        return (await self._store.inspect(actions.resolves, self.viewer, [wait.id]))[0]

    async def calls(self, task_id: str) -> list[Entry]:
        task = await self._task_or_refuse(task_id)
        return await self._shown(await self._db.select(Entry, task_id=task.id, kind=EntryKind.CALL, order="id"))

    async def files(self, task_id: str) -> list[File]:
        """The files of the task and its descendants, oldest first."""
        return await self.files_of(await self._task_or_refuse(task_id))

    async def files_of(self, task: Task) -> list[File]:
        """As `files`, for a task that has been read already."""
        files = await self._db.select(File, tree_id=ids.tree_of(task.id), order="id")
        return await self._shown(file for file in files if file.path.startswith(task.path))

    async def content(self, file_id: str) -> AsyncIterator[bytes]:
        if (file := await self.get(File, file_id)) is None:
            raise not_found("file")
        return blobs.stream(self._db, file)

    async def events(self, watch: Watch, task_id: str, after: str | None = None) -> AsyncGenerator[Event]:
        """Yields the events of the task and its descendants, stored ones first, until the task has finished.

        `after` is the id of the last event that the caller already has.
        An event holds no call's values. Pass its `subject_id` to `get` for the wait or the call that it is about.
        """
        task = await self._task_or_refuse(task_id)
        if after is not None and (ids.kind_of(after) != Event.KIND or ids.tree_of(after) != ids.tree_of(task.id)):
            raise invalid("after", "That is not the id of one of this task's events.")
        number = 0 if after is None else int("0" + ids.key_of(after)[ids.TREE_KEY :], 16)
        async with aclosing(watch.pages(self.viewer, task.id, number, descendants=True)) as pages:
            async for page in pages:
                for event in await page.events(self._db):
                    yield event

    async def progress(self, watch: Watch, task_id: str, after: str | None = None) -> AsyncGenerator[Event]:
        """As `events`, but only the progress messages."""
        async with aclosing(self.events(watch, task_id, after)) as events:
            async for event in events:
                if event.kind is EventKind.PROGRESS:
                    yield event

    async def _task_or_refuse(self, task_id: str) -> Task:
        if (task := await self.task(task_id)) is None:
            raise not_found("task")
        return task

    async def _open_waits(self, conditions: list[Q], limit: int | None) -> list[Wait]:
        def oldest(condition: Q) -> Any:
            found = Wait.filter(condition, place__gt="").order_by("place")  # Only an open wait has a place.
            return (found if limit is None else found.limit(limit)).values_list("place", "id")

        places = sorted([each for condition in conditions for each in await self._db.query(partial(oldest, condition))])
        waits = {wait.id: wait for wait in await self._db.select(Wait, id__in=[id for _, id in places[:limit]])}
        return [waits[id] for _, id in places[:limit] if id in waits]

    async def _shown(self, rows: Iterable[R]) -> list[R]:
        """Those of the rows that the viewer sees, each without the values that the viewer may not read."""
        known: dict[str, Any] = {}

        async def if_seen(model: type[Row], id: str) -> Any:
            if id not in known:
                known[id] = await self.get(model, id)
            return known[id]

        shown: list[Any] = []
        for row in rows:
            seen = visibility.check(self.viewer, row)
            if not (seen if isinstance(seen, bool) else await if_seen(*seen) is not None):
                continue
            if redaction.may_apply(self.viewer, row):
                row = redaction.applied(self.viewer, row, await if_seen(Task, redaction.task_of(row)))
            shown.append(redaction.of_task(self.viewer, row) if isinstance(row, Task) else row)
        return shown
