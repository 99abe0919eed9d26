"""Lets code in this process await the end of a task."""

import asyncio
from contextlib import suppress

from consigne.engine.errors import not_found
from consigne.engine.storage.changes import Commit
from consigne.engine.storage.store import Store
from consigne.models import Task, ids
from consigne.models.db.database import DatabaseError


class Completions:
    def __init__(self, store: Store) -> None:
        self._db = store.db
        self._awaited: dict[str, list[asyncio.Future[Task | None]]] = {}
        self._to_read: set[str] = set()
        self._reading: asyncio.Task[None] | None = None
        store.on_commit(self._committed, Task)
        store.notice_listeners.append(self._noticed)

    async def wait(self, id: str, *, read_first: bool) -> Task:
        """Returns the task once it is finished, or raises NOT_FOUND if it does not exist.

        `read_first` checks whether it has finished already. Pass false only if it is known to be unfinished right now.
        """
        future: asyncio.Future[Task | None] = asyncio.get_running_loop().create_future()
        futures = self._awaited.setdefault(id, [])
        futures.append(future)
        if read_first:
            self._read_soon({id})
        try:
            if (task := await future) is None:
                raise not_found("task")
            return task
        finally:
            futures.remove(future)
            if not futures:
                del self._awaited[id]

    def _resolve(self, id: str, task: Task | None) -> None:
        if task is None or task.finished:
            for future in self._awaited.get(id, ()):
                if not future.done():
                    future.set_result(task)

    def _committed(self, commit: Commit) -> None:
        for task in commit.of(Task) if self._awaited else ():
            self._resolve(task.id, task)

    def _noticed(self, notices: list[str] | None) -> None:
        trees = None if notices is None else set(notices)
        self._read_soon({id for id in self._awaited if trees is None or ids.tree_of(id) in trees})

    def _read_soon(self, task_ids: set[str]) -> None:
        self._to_read |= task_ids
        if self._to_read and (self._reading is None or self._reading.done()):
            self._reading = asyncio.create_task(self._read())

    async def _read(self) -> None:
        while self._to_read:
            task_ids, self._to_read = self._to_read, set()
            with suppress(DatabaseError):  # The next notice brings another try.
                found = {task.id: task for task in await self._db.select(Task, id__in=task_ids)}
                for id in task_ids:
                    self._resolve(id, found.get(id))
