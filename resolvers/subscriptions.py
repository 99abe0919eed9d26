"""The subscriptions. Each yields `PendingMessages` for the executor. Their root value is the process's `Watch`."""

from collections.abc import AsyncGenerator, Callable, Hashable, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Annotated, Any, TypeVar

import strawberry
from strawberry import ID, Parent

from consigne import models
from consigne.engine.errors import Refusal, invalid
from consigne.engine.input import filters
from consigne.engine.live.subscriptions import Page, Watch
from consigne.engine.live.tree_events import weight_of
from consigne.models import ids
from consigne.models.db.database import Database
from consigne.models.values import EventKind
from consigne.resolvers import decoding, listing
from consigne.resolvers.context import Info, RequestContext
from consigne.resolvers.conversations import ConversationSubscriptions
from consigne.resolvers.executor.pending_messages import PendingMessages
from consigne.schema.context import ready
from consigne.schema.cursors import checked_id, event_number
from consigne.schema.enums import WaitKind
from consigne.schema.events import ProgressMessage, TaskEventBatch
from consigne.schema.fields import without_null_defaults
from consigne.schema.inputs import TaskCreateInput, TaskFilter
from consigne.schema.payloads import Reply, TaskRunPayload
from consigne.schema.refusals import UserError
from consigne.schema.tasks import Task, TaskChange
from consigne.schema.waits import Wait

T = TypeVar("T")
TaskId = Annotated[ID, strawberry.argument(description="The task to follow.")]
After = Annotated[str | None, strawberry.argument(description="The last cursor that you have. Default: the start.")]
Descendants = Annotated[bool, strawberry.argument(description="Whether to include those of its descendants.")]

_BATCH_BYTES = 600_000
"""The estimated size at which a batch of events is cut. Many WebSocket clients refuse a message over 1 MiB."""
_EXTRA_BYTES_PER_CHARACTER = 3
"""`weight_of` counts one byte for each character, and UTF-8 can take four."""
_NEEDS_KEY = (
    "`taskRun` needs an idempotency key, such as a new UUID. Clients subscribe again after a lost connection,"
    " and without a key that would create a second task."
)


def _subscription(graphql_type: Any, description: str) -> Callable[[T], T]:
    def decorate(source: Any) -> Any:
        return without_null_defaults(
            strawberry.subscription(source, graphql_type=graphql_type, description=description)
        )

    return decorate


@strawberry.type(description="Live updates, over a WebSocket or SSE. A slow reader loses nothing.")
class Subscription(ConversationSubscriptions):
    @_subscription(
        ProgressMessage,
        "Stored progress messages after the cursor, then live ones."
        " It completes once the task is finished and no delivery is pending.",
    )
    @staticmethod
    async def task_progress(
        watch: Parent[Watch], info: Info, task_id: TaskId, after: After = None, descendants: Descendants = True
    ) -> AsyncGenerator[PendingMessages, None]:
        async with aclosing(_pages(watch, info, task_id, after, descendants)) as pages:
            async for page in pages:
                yield _messages_of(page, partial(_progress, watch.db, page))

    @_subscription(
        TaskEventBatch,
        "Stored events after the cursor, then live ones, in batches. The batch that catches up is sent even if it is"
        " empty. It completes once the task is finished and no delivery is pending.",
    )
    @staticmethod
    async def task_events(
        watch: Parent[Watch], info: Info, task_id: TaskId, after: After = None, descendants: Descendants = True
    ) -> AsyncGenerator[PendingMessages, None]:
        was_live = False
        async with aclosing(_pages(watch, info, task_id, after, descendants)) as pages:
            async for page in pages:
                catches_up, was_live = page.live and not was_live, page.live
                pending = _messages_of(page, partial(_batches, watch.db, page, catches_up), page.live, catches_up)
                pending.split = _single_events
                yield pending

    @_subscription(
        Task,
        "The task now, then after each change to its state, waits, pause, plan, revision or any selected field."
        " A slow reader skips to the latest.",
    )
    @staticmethod
    async def task_changed(watch: Parent[Watch], info: Info, task_id: TaskId) -> AsyncGenerator[PendingMessages, None]:
        context, id = info.context, checked_id(task_id, "task")

        async def current() -> list[models.Task]:
            task = await ready(context.loaders(info).one(models.Task, id))
            return [] if task is None else [task]  # The next snapshot reports the deletion.

        async with aclosing(watch.snapshots(context.viewer, id)) as snapshots:
            async for snapshot in snapshots:
                tree, task = snapshot.tree, snapshot.task
                key = (id, tree.version) if snapshot.watched.watchers[id] > 1 else None
                yield (sent := PendingMessages(current, (tree, task), key, tree.version, _state_summary(task)))
                snapshot.task_is_enough = sent.needed_only_tasks

    @_subscription(
        TaskRunPayload,
        "Creates a task as `taskCreate` does, then follows it as `taskChanged` does, and completes once it is finished."
        " The input needs an `idempotencyKey`, so that subscribing again follows the same task."
        " A refusal is one message with `userErrors`.",
    )
    @staticmethod
    async def task_run(
        watch: Parent[Watch], info: Info, input: TaskCreateInput
    ) -> AsyncGenerator[PendingMessages, None]:
        context = info.context
        try:
            if not input.idempotency_key:
                raise invalid("idempotencyKey", _NEEDS_KEY)
            created = await context.engine.create_task(decoding.task(input), viewer=context.viewer)
        except Refusal as refusal:
            yield PendingMessages(partial(ready, [Reply(user_errors=[UserError.of(refusal, in_input=True)])]))
            return
        async with aclosing(watch.snapshots(context.viewer, created.id)) as snapshots:
            async for snapshot in snapshots:
                task, rows = snapshot.task, (snapshot.tree, snapshot.task)
                payloads = partial(ready, [Reply(task.id, is_finished=task.finished)])
                sent = PendingMessages(payloads, rows, state_summary=_state_summary(task), is_last=task.finished)
                yield sent
                if sent.is_last:
                    return
                snapshot.task_is_enough = sent.needed_only_tasks

    @_subscription(
        list[TaskChange],
        "Tasks that change under the filter. The first message is empty: query the list once it arrives.",
    )
    @staticmethod
    async def tasks_changed(
        watch: Parent[Watch],
        info: Info,
        filter: Annotated[TaskFilter | None, strawberry.argument(description="As for `tasks`.")] = None,
    ) -> AsyncGenerator[PendingMessages, None]:
        conditions = decoding.task_filter(filter)
        async with aclosing(watch.tasks.changes(partial(_lists_task, info.context))) as changes:
            async for rows in changes:
                yield PendingMessages(partial(_task_changes, info.context, conditions, rows), split=_single_items)

    @_subscription(
        list[Wait],
        "Waits that open, change or close, for the inbox. An open wait also comes when its task is paused, resumed,"
        " finished or retried, and a wait for room when the limits are set. The first message is empty.",
    )
    @staticmethod
    async def waits_changed(
        watch: Parent[Watch],
        info: Info,
        kinds: Annotated[list[WaitKind] | None, strawberry.argument(description="Default: every kind.")] = None,
    ) -> AsyncGenerator[PendingMessages, None]:
        context = info.context

        def wanted(wait: models.Wait) -> bool:
            return (kinds is None or wait.kind in kinds) and context.viewer.sees(wait)

        async def current(waits: list[models.Wait]) -> list[list[models.Wait]]:
            # If a wait's tree has been deleted since the change, the feed's copy of the wait is sent.
            load = context.loaders(info)
            stored = {wait.id: wait for wait in await load.many(models.Wait, (wait.id for wait in waits))}
            return [await ready(load.shown([stored.get(wait.id, wait) for wait in waits]))]

        async with aclosing(watch.waits.changes(wanted)) as changes:
            async for waits in changes:
                yield PendingMessages(partial(current, waits), split=_single_items)


def _state_summary(task: models.Task) -> Hashable:
    """A change in any of these sends a message, even if no selected field has changed."""
    return task.state, task.revision, task.plan_version, task.open_waits, len(task.pauses or ())


def _pages(watch: Watch, info: Info, task_id: str, after: str | None, descendants: bool) -> AsyncGenerator[Page]:
    task_id = checked_id(task_id, "task")
    number = 0 if after is None else event_number(after, task_id)
    return watch.pages(info.context.viewer, task_id, number, descendants=descendants)


def _messages_of(page: Page, payloads: Callable[[], Any], *variant: bool) -> PendingMessages:
    """`variant` is whatever else decides the payloads. Readers share a result only if that is equal too."""
    watched = page.watched
    assert watched.tree
    key = (
        (watched.id, page.after, page.last, page.path, page.descendants, variant) if watched.event_readers > 1 else None
    )
    return PendingMessages(payloads, key=key, version=watched.tree.version)


async def _progress(db: Database, page: Page) -> list[models.Event]:
    return [event for event in await page.events(db) if event.kind is EventKind.PROGRESS]


async def _batches(db: Database, page: Page, even_if_empty: bool) -> list[SimpleNamespace]:
    batches: list[SimpleNamespace] = []
    events: list[models.Event] = []
    weight = 0
    for event in await page.events(db):
        added = weight_of(event) + _EXTRA_BYTES_PER_CHARACTER * len(event.text or "")
        if events and weight + added > _BATCH_BYTES:
            batches.append(SimpleNamespace(events=events, cursor=events[-1].id, live=False))
            events, weight = [], 0
        events.append(event)
        weight += added
    if events or even_if_empty:
        batches.append(SimpleNamespace(events=events, cursor=ids.event(page.watched.id, page.last), live=page.live))
    return batches


def _single_events(batch: SimpleNamespace) -> list[SimpleNamespace]:
    earlier = [SimpleNamespace(events=[event], cursor=event.id, live=False) for event in batch.events[:-1]]
    return [*earlier, SimpleNamespace(events=batch.events[-1:], cursor=batch.cursor, live=batch.live)]


def _single_items(items: list[T]) -> list[list[T]]:
    return [[item] for item in items]


def _lists_task(context: RequestContext, row: models.Task | models.Tombstone) -> bool:
    return context.viewer.lists(row)


async def _task_changes(
    context: RequestContext, filter: filters.TaskFilter, rows: Sequence[models.Task | models.Tombstone]
) -> list[list[SimpleNamespace]]:
    """The changed tasks that match the filter, and those that may have matched it before, so that a list drops them."""
    tasks = [row for row in rows if isinstance(row, models.Task)]
    concerned = matching = await listing.matching(context, filter, tasks)
    # A task can stop meeting these conditions, and a list then has to drop it.
    if (fixed_conditions := replace(filter, states=None, wait_kinds=None, failure_code=None, version=None)) != filter:
        concerned = await listing.matching(context, fixed_conditions, tasks)
    deleted = {ids.twin(models.Task.KIND, row.id) for row in rows if isinstance(row, models.Tombstone)}
    changed_ids = dict.fromkeys(ids.twin(models.Task.KIND, row.id) for row in rows)
    changes = [
        SimpleNamespace(task_id=id, matches=id in matching and id not in deleted)
        for id in changed_ids
        if id in concerned or id in deleted
    ]
    return [changes] if changes or not rows else []
