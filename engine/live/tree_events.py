"""What this process knows of the trees that someone watches.

The rows of its own commits come from memory. After another process's commit, it reads the database. A reader holds
nothing but its position, so a stalled one costs no memory and delays nobody.
"""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from tortoise.functions import Length

from consigne.engine.storage.changes import Commit
from consigne.engine.storage.store import Store
from consigne.models import Event, Task, Tombstone, Tree, ids
from consigne.models.db.database import Database, DatabaseError, shielded
from consigne.models.values import TaskState

_PAGE_EVENTS = 512
_PAGE_BYTES = 1 << 20
_UNMEASURED_EVENTS = 4
"""Up to this many events are read without first asking the database how long their texts are."""
_EVENT_BYTES = 1000
_KEPT_BYTES = 2 << 20
_RECENT_ROOTS = 4096
_NEW_TREES = 512
_NEW_TREE_BYTES = 32_000
_SAFE_FROM_MEMORY = (TaskState.QUEUED, TaskState.RUNNING, TaskState.COMPLETED)
"""A task in one of these states may be shown from memory, even if that is a moment out of date.

Any other state is read again first. The reader may have just answered, resumed or retried the task on another server.
"""


def weight_of(event: Event) -> int:
    """About how many bytes it takes in memory."""
    return _EVENT_BYTES + len(event.text or "")


class WatchedTree:
    """One tree: its latest row, its watched tasks, and its latest events up to a limit in bytes."""

    def __init__(self, id: str) -> None:
        self.id = id
        self.tree: Tree | None = None
        self.gone = False
        self.tasks: dict[str, Task] = {}
        """The watched tasks. Each row is at least as recent as `tree`."""
        self.tasks_may_be_newer = False
        """True once a task was read from the database, where it may have changed since `tree` was read."""
        self.watchers: dict[str, int] = {}
        """How many readers each watched task has."""
        self.event_readers = 0
        self.committed: Collection[Task] = ()
        """The watched tasks that changed together with `tree`. Empty unless this process made that commit."""
        self._events: list[Event] = []
        self._first = 0
        """The number of the event in `_events[0]`."""
        self._weight = 0
        self._ends: dict[int, int] = {}
        """Where each page ends, by its `after`, for the pages whose texts were measured in the database."""
        self._measuring = asyncio.Lock()
        self._waiters: dict[asyncio.Future[None], str | None] = {}

    async def changed(self, task_id: str | None = None, *, seconds: float | None = None) -> None:
        """Waits for the next change in the tree, or with `task_id` in that task's row. `seconds` is a timeout."""
        loop = asyncio.get_running_loop()
        waiter = loop.create_future()
        self._waiters[waiter] = task_id
        timer = None if seconds is None else loop.call_later(seconds, _wake, waiter)
        try:
            await waiter
        finally:
            del self._waiters[waiter]
            if timer:
                timer.cancel()

    async def page_end(self, db: Database, after: int) -> int:
        """Where the page after that event ends. Ends are aligned, so readers that are behind meet on the same pages."""
        assert self.tree
        last = min((after // _PAGE_EVENTS + 1) * _PAGE_EVENTS, self.tree.events)
        if last - after <= _UNMEASURED_EVENTS or self._holds(after, last):
            return last
        async with self._measuring:
            if after not in self._ends:
                if len(self._ends) > _PAGE_EVENTS:
                    self._ends.clear()
                self._ends |= _page_ends(after, last, await db.query(lambda: self._lengths(after, last)))
            return self._ends[after]

    async def read(self, db: Database, after: int, last: int) -> list[Event]:
        """The events with numbers above `after` and up to `last`. Fewer only if the tree was deleted."""
        if after == last or self._holds(after, last):
            return self._events[after + 1 - self._first : last + 1 - self._first]
        return await db.select(Event, id__gt=ids.event(self.id, after), id__lte=ids.event(self.id, last), order="id")

    def _holds(self, after: int, last: int) -> bool:
        return self._first <= after + 1 and last < self._first + len(self._events)

    def _lengths(self, after: int, last: int) -> Any:
        events = Event.filter(id__gt=ids.event(self.id, after), id__lte=ids.event(self.id, last)).order_by("id")
        return events.annotate(length=Length("text")).values_list("length", flat=True)

    def extend(self, events: list[Event], last: int) -> None:
        """Adds events that end with number `last`. If they do not follow on from those held, they replace them."""
        first = last + 1 - len(events)
        if first != self._first + len(self._events):
            self._events, self._first, self._weight = [], first, 0
        self._events += events
        self._weight += sum(map(weight_of, events))
        dropped = 0
        while self._weight > _KEPT_BYTES:
            self._weight -= weight_of(self._events[dropped])
            dropped += 1
        del self._events[:dropped]
        self._first += dropped

    def forget_events(self) -> None:
        self._events, self._weight = [], 0

    def advance(self, tree: Tree | None, tasks: Collection[Task] = ()) -> None:
        """Takes newer rows and wakes those who wait for them. A `tree` of None means that it was deleted."""
        self.tree, self.gone, self.committed = tree or self.tree, tree is None, ()
        changed: set[str | None] = {None}
        for task in tasks:
            known = self.tasks.get(task.id)
            if task.id in self.watchers and (known is None or known.__dict__ != task.__dict__):
                self.tasks[task.id] = task
                changed.add(task.id)
        for waiter, task_id in self._waiters.items():
            if task_id in changed or self.gone:
                _wake(waiter)


def _page_ends(after: int, last: int, lengths: list[int | None]) -> dict[int, int]:
    ends, start, size = {}, after, 0
    for number, length in enumerate(lengths, after):
        if size and size + (length or 0) > _PAGE_BYTES:
            ends[start] = number
            start, size = number, 0
        size += length or 0
    return ends | {start: last}


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


class WatchedTrees:
    """Keeps each watched tree up to date, for as long as it has a watcher."""

    def __init__(self, store: Store) -> None:
        self.db = store.db
        self._watched: dict[str, WatchedTree] = {}
        self._recent: dict[str, tuple[Tree, Task]] = {}
        """The tree and root rows that this process committed lately. A task's creator usually watches it next."""
        self._first_events: OrderedDict[str, list[Event]] = OrderedDict()
        """By tree, all the events of the newest small trees, so that their first reader needs no statement."""
        self._unconfirmed: set[WatchedTree] = set()
        self._confirming: asyncio.Task[None] | None = None
        """The asyncio task that will refresh the trees in `_unconfirmed`. It is None again once it has started."""
        self._holding: dict[str, WatchedTree] = {}
        """The watched trees that were given events since memory was last freed."""
        self._held_bytes = 0
        self._stale: set[str] = set()
        self._all_stale = False
        self._refresh_wanted = asyncio.Event()
        store.on_commit(self._committed, Tree, Tombstone)
        store.notice_listeners.append(self._noticed)
        store.restore_listeners.append(self._restored)

    def __len__(self) -> int:
        return len(self._watched)

    async def join(self, task_id: str, *, events: bool) -> WatchedTree:
        """Watches a task until `leave`. A task that does not exist is missing from the result's `tasks`."""
        tree_id = ids.tree_of(task_id)
        if (watched := self._watched.get(tree_id)) is None:
            watched = self._watched[tree_id] = WatchedTree(tree_id)
            if recent := self._recent.get(tree_id):
                watched.tree = recent[0]
                if recent[1].id == task_id:
                    watched.tasks[task_id] = recent[1]
        watched.watchers[task_id] = watched.watchers.get(task_id, 0) + 1
        watched.event_readers += events
        if events and watched.event_readers == 1 and (first_events := self._first_events.get(tree_id)):
            self._hold(watched, first_events, len(first_events))
        task = watched.tasks.get(task_id)
        if task is None or task.state not in _SAFE_FROM_MEMORY:
            try:
                await self.confirm(watched)
            except BaseException:
                self.leave(watched, task_id, events=events)
                raise
        return watched

    def leave(self, watched: WatchedTree, task_id: str, *, events: bool) -> None:
        watched.event_readers -= events
        watched.watchers[task_id] -= 1
        if not watched.watchers[task_id]:
            del watched.watchers[task_id]
            watched.tasks.pop(task_id, None)
        if not watched.watchers and self._watched.get(watched.id) is watched:
            del self._watched[watched.id]
            self._holding.pop(watched.id, None)

    async def confirm(self, watched: WatchedTree) -> None:
        """Like `refresh`, but shares one statement with all the other calls in this turn of the event loop."""
        if not self.db.shared:  # SQLite answers at once, with no round trip to share.
            return await self.refresh([watched])
        self._unconfirmed.add(watched)
        if self._confirming is None:
            self._confirming = asyncio.create_task(self._confirm_all())
        return await shielded(self._confirming)

    async def _confirm_all(self) -> None:
        batch, self._unconfirmed, self._confirming = self._unconfirmed, set(), None
        await self.refresh(batch)

    async def refresh(self, batch: Collection[WatchedTree]) -> None:
        """Reads the latest rows. Trees are read before tasks, so a task's row is never older than its tree's."""
        trees = {tree.id: tree for tree in await self.db.select(Tree, id__in=[watched.id for watched in batch])}
        wanted: list[str] = []
        behind = []
        for watched in batch:
            if (tree := trees.get(watched.id)) is None:
                watched.advance(None)
            elif watched.tree is None or watched.tree.version < tree.version:
                behind.append((watched, tree))
                wanted += watched.watchers
            elif lacking := watched.watchers.keys() - watched.tasks.keys():
                behind.append((watched, tree))
                wanted += lacking
        tasks = {task.id: task for task in await self.db.select(Task, id__in=wanted)} if wanted else {}
        for watched, tree in behind:
            read = [tasks[id] for id in watched.watchers if id in tasks]
            watched.tasks_may_be_newer = True
            if watched.tree is None or watched.tree.version < tree.version:
                watched.advance(tree, read)
            else:  # The tree's row is current, and so are the tasks that it has. Add only the missing ones.
                watched.tasks = {task.id: task for task in read} | watched.tasks

    async def run(self) -> None:
        """Until cancelled, follows other processes' commits."""
        while True:
            await self._refresh_wanted.wait()
            self._refresh_wanted.clear()
            everything, stale = self._all_stale, self._stale
            self._all_stale, self._stale = False, set()
            batch = [self._watched[id] for id in (self._watched if everything else stale) if id in self._watched]
            started = time.thread_time()
            with suppress(DatabaseError):  # `Timers` asks for every tree to be checked again within a second.
                for start in range(0, len(batch), 500):
                    some = batch[start : start + 500]
                    if not everything or await self._any_behind(some):
                        await self.refresh(some)
                    await asyncio.sleep(0)
            # Pausing for twice the processor time just used leaves most of it to requests.
            await asyncio.sleep(min(2 * (time.thread_time() - started), 0.2))

    async def _any_behind(self, batch: list[WatchedTree]) -> bool:
        """Compares the sum of the versions, which loads no row. They only grow, so an equal sum means no change."""
        known = sum(watched.tree.version for watched in batch if watched.tree)
        trees = await self.db.count_each(Tree, "version", id__in=[watched.id for watched in batch])
        return sum(trees.values()) != len(batch) or sum(version * count for version, count in trees.items()) != known

    def _restored(self) -> None:
        """Versions and event numbers have gone back, so every reader has to start again."""
        for watched in self._watched.values():
            watched.advance(None)
        self._watched, self._holding, self._recent = {}, {}, {}
        self._first_events.clear()

    def _noticed(self, notices: list[str] | None) -> None:
        if notices is None:
            self._recent.clear()
            self._all_stale = True
            self._refresh_wanted.set()
            return
        for notice in notices:
            self._recent.pop(notice, None)
            if notice in self._watched:
                self._mark_stale(notice)

    def _mark_stale(self, tree_id: str) -> None:
        self._stale.add(tree_id)
        self._refresh_wanted.set()

    def _committed(self, commit: Commit) -> None:
        tasks: dict[str, list[Task]] = {}
        for task in commit.of(Task):
            tasks.setdefault(ids.tree_of(task.id), []).append(task)
        events: dict[str, list[Event]] = {}
        for event in commit.of(Event):
            events.setdefault(ids.tree_of(event.id), []).append(event)
        if len(self._recent) > _RECENT_ROOTS:
            self._recent.clear()
        for tree in commit.of(Tree):
            changed = tasks.get(tree.id, ())
            self._remember(tree, changed)
            if tree.id in events:
                self._remember_events(tree, events[tree.id])
            if (watched := self._watched.get(tree.id)) is None:
                continue
            if watched.event_readers and tree.id in events:
                self._hold(watched, events[tree.id], tree.events)
            if watched.tree and watched.tree.version + 1 == tree.version:
                watched.advance(tree, changed)
                watched.committed = [task for task in changed if task.id in watched.watchers]
            elif watched.tree is None or watched.tree.version < tree.version:  # Another process's commit lies between.
                self._mark_stale(tree.id)
        for tombstone in commit.of(Tombstone):
            self._recent.pop(tree_id := ids.tree_of(tombstone.id), None)
            self._first_events.pop(tree_id, None)
            if watched := self._watched.get(tree_id):
                watched.advance(None)

    def _remember(self, tree: Tree, changed: Collection[Task]) -> None:
        earlier, root = self._recent.pop(tree.id, (None, None))
        if earlier is None or earlier.version + 1 != tree.version:
            root = None
        for task in changed:
            if not task.path:
                root = task
        if root is not None:
            self._recent[tree.id] = tree, root

    def _remember_events(self, tree: Tree, added: list[Event]) -> None:
        events = self._first_events.pop(tree.id, []) + added
        if len(events) == tree.events and sum(map(weight_of, events)) <= _NEW_TREE_BYTES:
            self._first_events[tree.id] = events
            if len(self._first_events) > _NEW_TREES:
                self._first_events.popitem(last=False)

    def _hold(self, watched: WatchedTree, events: list[Event], last: int) -> None:
        """Keeps the events in memory. To bound the total, the other trees drop theirs after every 32 MiB."""
        if self._held_bytes > 16 * _KEPT_BYTES:
            for other in self._holding.values():
                if other is not watched:
                    other.forget_events()
            self._holding, self._held_bytes = {}, 0
        self._holding[watched.id] = watched
        self._held_bytes += sum(map(weight_of, events))
        watched.extend(events, last)
