"""Follows a task. A reader is only a position in its tree's events, so catching up and following are the same code."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from consigne.engine.auth.viewer import Viewer
from consigne.engine.errors import invalid, not_found
from consigne.engine.live.change_feed import ChangeFeed
from consigne.engine.live.conversation_updates import ConversationUpdates
from consigne.engine.live.outages import despite_outages
from consigne.engine.live.tree_events import WatchedTree, WatchedTrees
from consigne.engine.storage.store import Store
from consigne.models import Delivery, Event, Task, Tombstone, Tree, Wait
from consigne.models.db.database import Database
from consigne.models.values import DeliveryState

_COALESCE_SECONDS = 0.05


@dataclass(slots=True)
class Page:
    """A range of a tree's events. They are read only on demand, since another reader may have encoded them already."""

    watched: WatchedTree
    after: int
    last: int
    path: str
    descendants: bool
    live: bool
    """Whether this page reaches the tree's latest event."""

    async def events(self, db: Database) -> list[Event]:
        events = await self.watched.read(db, self.after, self.last)
        if len(events) != self.last - self.after:
            raise not_found("task")
        if not self.descendants:
            return [event for event in events if event.path == self.path]
        return [event for event in events if event.path.startswith(self.path)] if self.path else events


@dataclass(slots=True)
class Snapshot:
    """A task's row and its tree's row at one moment."""

    watched: WatchedTree
    tree: Tree
    task: Task
    task_is_enough: bool = False
    """The reader sets this if it used nothing but `task`. The next snapshot then waits for that row to change."""


class Watch:
    """All that a process can subscribe to. A task that the viewer may not see, or that is deleted, raises `Refusal`."""

    def __init__(self, store: Store) -> None:
        self.db = store.db
        self.trees = WatchedTrees(store)
        self.tasks: ChangeFeed[Task | Tombstone] = ChangeFeed(store, Task, Tombstone)
        self.waits = ChangeFeed(store, Wait)
        self.conversations = ConversationUpdates(store, self.trees)

    def loops(self) -> dict[str, Callable[[], Awaitable[None]]]:
        """By name, to be run until the engine stops."""
        return {"tree events": self.trees.run, "task changes": self.tasks.run, "wait changes": self.waits.run}

    async def snapshots(self, viewer: Viewer, task_id: str) -> AsyncGenerator[Snapshot]:
        """Yields the task now and after each change in its tree.

        A change to the task's own row is yielded at once. Other changes are yielded at most once every 50 ms.
        The tree's row that comes with a finished task counts all that the task did.
        """
        watched = await self.trees.join(task_id, events=False)
        confirmed_finish = None
        try:
            while True:
                tree, task = _visible_rows(watched, task_id, viewer)
                if watched.tasks_may_be_newer and task.finished and task.finished_at != confirmed_finish:
                    confirmed_finish = task.finished_at
                    await despite_outages(partial(self.trees.confirm, watched))
                    continue
                yield (snapshot := Snapshot(watched, tree, task))
                if watched.tasks[task_id] is task and not watched.gone:
                    await watched.changed(task_id, seconds=None if snapshot.task_is_enough else _COALESCE_SECONDS)
                while watched.tree is tree and not watched.gone:
                    await watched.changed()
        finally:
            self.trees.leave(watched, task_id, events=False)

    async def pages(self, viewer: Viewer, task_id: str, after: int, *, descendants: bool) -> AsyncGenerator[Page]:
        """Every event after that number, once and in order, until the task is finished and no delivery is pending.

        The first page comes at once, even if it is empty.
        """
        watched = await self.trees.join(task_id, events=True)
        try:
            tree, task = _visible_rows(watched, task_id, viewer)
            if after > tree.events:  # The cursor may come from another server, whose notice is still on its way.
                await self.trees.refresh([watched])
                tree, task = _visible_rows(watched, task_id, viewer)
            if after > tree.events:
                raise invalid("after", "The cursor lies beyond the task's last event.")
            end, started, finished_at_start = None, False, task.finished
            while end is None or after < end:
                tree, task = _visible_rows(watched, task_id, viewer)
                if after < tree.events or not started:
                    last = await despite_outages(partial(watched.page_end, self.db, after))
                    tree, task = _visible_rows(watched, task_id, viewer)
                    yield Page(watched, after, last, task.path, descendants, live=last == tree.events)
                    after, started = last, True
                    await asyncio.sleep(0)  # A long catch-up that never has to wait must let others run.
                # Only a child has a path. Its end is fixed at once, since the rest of its tree may keep adding events.
                if end is None and task.finished and (after == tree.events or task.path):
                    end = await despite_outages(partial(self._last_event, watched, task, finished_at_start))
                if watched.tree is tree and after == tree.events and end != after and not watched.gone:
                    await watched.changed()
        finally:
            self.trees.leave(watched, task_id, events=True)

    async def _last_event(self, watched: WatchedTree, task: Task, finished_at_start: bool) -> int | None:
        """The event number at which a finished task's stream can end. None while a delivery of its files is pending."""
        # The rows are read again, because the tree's can be older than the task's, and another server may have retried
        # the task or asked for a delivery. That is not needed if the reader has just seen this process commit both.
        if finished_at_start or not any(row is task for row in watched.committed):
            await self.trees.confirm(watched)
        assert watched.tree
        if watched.tree.pending_deliveries:
            if not task.path or await self._has_pending_delivery(watched, task):
                return None
            await self.trees.refresh([watched])  # A delivery may have ended meanwhile, and added an event.
        return watched.tree.events if watched.tasks[task.id].finished else None

    async def _has_pending_delivery(self, watched: WatchedTree, task: Task) -> bool:
        pending = await self.db.select(Delivery, unsettled_in=watched.id, state=DeliveryState.PENDING)
        senders = await self.db.select(Task, id__in={delivery.task_id for delivery in pending})
        return any(sender.path.startswith(task.path) for sender in senders)


def _visible_rows(watched: WatchedTree, task_id: str, viewer: Viewer) -> tuple[Tree, Task]:
    task = watched.tasks.get(task_id)
    if watched.gone or watched.tree is None or task is None or not viewer.sees(task):
        raise not_found("task")
    return watched.tree, task
