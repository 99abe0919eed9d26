"""Following a task. Catching up and live are the same code: a reader with a position in its tree's events."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from consigne.engine.auth.viewer import Viewer
from consigne.engine.errors import invalid, not_found
from consigne.engine.live.change_feed import Feed
from consigne.engine.live.conversation_updates import ConversationUpdates
from consigne.engine.live.patience import patiently
from consigne.engine.live.tree_events import Tail, Tails
from consigne.engine.storage.store import Store
from consigne.models import Delivery, Event, Task, Tombstone, Tree, Wait
from consigne.models.db.database import Database
from consigne.models.values import DeliveryState

_COALESCE_SECONDS = 0.05


@dataclass(slots=True)
class Page:
    """A stretch of a tree's events. They are read only if asked for: another reader may have encoded them already."""

    tail: Tail
    after: int
    last: int
    path: str
    descendants: bool
    live: bool
    """No stored event remains after it."""

    async def events(self, db: Database) -> list[Event]:
        events = await self.tail.read(db, self.after, self.last)
        if len(events) != self.last - self.after:
            raise not_found("task")
        if not self.descendants:
            return [event for event in events if event.path == self.path]
        return [event for event in events if event.path.startswith(self.path)] if self.path else events


class Watch:
    """One process's read path. A task that the viewer may not see, or that gets deleted, raises `Refusal`."""

    def __init__(self, store: Store) -> None:
        self.db = store.db
        self.tails = Tails(store)
        self.tasks: Feed[Task | Tombstone] = Feed(store, Task, Tombstone)
        self.waits = Feed(store, Wait)
        self.conversations = ConversationUpdates(store, self.tails)

    def loops(self) -> dict[str, Callable[[], Awaitable[None]]]:
        """By name, to be run until the engine stops."""
        return {"tree events": self.tails.run, "task changes": self.tasks.run, "wait changes": self.waits.run}

    async def snapshots(self, viewer: Viewer, task_id: str) -> AsyncGenerator[tuple[Tail, Tree, Task]]:
        """The task now and after each change in its tree: at once if its own row changed, else a few times a second."""
        tail = await self.tails.join(task_id, events=False)
        try:
            while True:
                tree, task = _seen(tail, task_id, viewer)
                yield tail, tree, task
                if tail.tasks[task_id] is task and not tail.gone:
                    await tail.changed(task_id, seconds=_COALESCE_SECONDS)
                while tail.tree is tree and not tail.gone:
                    await tail.changed()
        finally:
            self.tails.leave(tail, task_id, events=False)

    async def pages(self, viewer: Viewer, task_id: str, after: int, *, descendants: bool) -> AsyncGenerator[Page]:
        """Every event after that number, once and in order, until the task is finished and no delivery is pending.

        The first page comes at once, even if it is empty.
        """
        tail = await self.tails.join(task_id, events=True)
        try:
            tree, task = _seen(tail, task_id, viewer)
            if after > tree.events:  # The cursor may come from another server, whose notice is still on its way.
                await self.tails.refresh([tail])
                tree, task = _seen(tail, task_id, viewer)
            if after > tree.events:
                raise invalid("after", "The cursor lies beyond the task's last event.")
            end, started, finished_before = None, False, task.finished
            while end is None or after < end:
                tree, task = _seen(tail, task_id, viewer)
                if after < tree.events or not started:
                    last = await patiently(partial(tail.page_end, self.db, after))
                    tree, task = _seen(tail, task_id, viewer)
                    yield Page(tail, after, last, task.path, descendants, live=last == tree.events)
                    after, started = last, True
                    await asyncio.sleep(0)  # A long catch-up that never has to wait must let others run.
                # The rest of a tree can outpace the reader of a finished descendant for ever.
                if end is None and task.finished and (after == tree.events or task.path):
                    end = await patiently(partial(self._end_of, tail, task, finished_before))
                if tail.tree is tree and after == tree.events and end != after and not tail.gone:
                    await tail.changed()
        finally:
            self.tails.leave(tail, task_id, events=True)

    async def _end_of(self, tail: Tail, task: Task, finished_before: bool) -> int | None:
        """For a finished task, a number that its events do not pass; None while a delivery of its files is pending."""
        # Unless the reader has just seen this process commit both rows, the tree's row can be older than the task's,
        # and another server may have retried the task or asked for a delivery since.
        if finished_before or not any(row is task for row in tail.committed):
            await self.tails.confirm(tail)
        assert tail.tree
        if tail.tree.pending_deliveries:
            if not task.path or await self._delivering(tail, task):
                return None
            await self.tails.refresh([tail])  # A delivery may have ended, with an event, since the first.
        return tail.tree.events if tail.tasks[task.id].finished else None

    async def _delivering(self, tail: Tail, task: Task) -> bool:
        pending = await self.db.select(Delivery, unsettled_in=tail.id, state=DeliveryState.PENDING)
        senders = await self.db.select(Task, id__in={delivery.task_id for delivery in pending})
        return any(sender.path.startswith(task.path) for sender in senders)


def _seen(tail: Tail, task_id: str, viewer: Viewer) -> tuple[Tree, Task]:
    task = tail.tasks.get(task_id)
    if tail.gone or tail.tree is None or task is None or not viewer.sees(task):
        raise not_found("task")
    return tail.tree, task
