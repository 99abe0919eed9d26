"""A task's past, read up to the request's cursor: events, progress messages and streamed text."""

import asyncio
from collections.abc import Awaitable
from typing import NamedTuple

import strawberry

from consigne import models
from consigne.models import ids
from consigne.models.db.spans import Selection, Span
from consigne.models.db.streamed_text import Stream
from consigne.models.values import EventKind
from consigne.schema.connections import PAGE, Page
from consigne.schema.context import Info, Loaders, loaders, ready, those_under
from consigne.schema.cursors import event_number
from consigne.schema.fields import plain, required, resolved
from consigne.schema.forward import ForwardTask

_EXTRA_OUTPUTS = 8
"""Outputs that began after the cursor are not shown, so this many more are read than are asked for."""
_OWN_PROGRESS = Selection("series")
_SUBTREE_PROGRESS = Selection("path", prefix=True, equal=(("kind", EventKind.PROGRESS.value),))


class StreamedText(NamedTuple):
    """The object behind an Output."""

    id: str
    task_id: str
    run: int
    done: bool
    stream: Stream


@strawberry.type(description="The text that one call has streamed. OutputChunk events continue it.")
class Output:
    id: strawberry.ID = plain("The `outputId` of its chunks.")
    task: ForwardTask = required("The task that made the call.", models.Task, lambda output: output.task_id)
    run: int = plain("Which try of the call wrote this text. A later try starts it afresh.")
    done: bool = plain("Whether the call has finished streaming.")

    @resolved(str, "The text so far.")
    @staticmethod
    def text(output: strawberry.Parent[StreamedText], info: Info) -> Awaitable[str]:
        return loaders(info).streamed_text(output.stream)


async def cursor(info: Info, task: models.Task) -> str:
    tree = await loaders(info).tree(task.id)
    return ids.event(tree.id, tree.events)


async def progress(info: Info, task: models.Task, last: int, descendants: bool) -> list[models.Event]:
    load = loaders(info)
    tree = await load.tree(task.id)
    value, selection = (task.path, _SUBTREE_PROGRESS) if descendants else (task.id, _OWN_PROGRESS)
    return await load.span(models.Event, Span(tree.id, 0, tree.events, value), selection, limit=last, from_end=True)


async def outputs(info: Info, task: models.Task, last: int, descendants: bool) -> list[StreamedText]:
    load = loaders(info)
    tree = await load.tree(task.id)
    end = ids.event(tree.id, tree.events)
    if not descendants:
        latest = load.under(models.Output, "task_id", task.id, order="-first_event_id", limit=last + _EXTRA_OUTPUTS)
        found = (await ready(latest))[::-1]
        if sum(output.first_event_id > end for output in found) > _EXTRA_OUTPUTS:
            found = await ready(load.under(models.Output, "task_id", task.id, order="first_event_id"))
    elif (found := await load.outputs(tree.id)) and task.path:
        below = await those_under(info, task, {output.task_id for output in found})
        found = [output for output in found if output.task_id in below]
    begun = [output for output in found if output.first_event_id <= end]
    return await asyncio.gather(*(_streamed(load, end, output) for output in begun[max(len(begun) - last, 0) :]))


async def _streamed(load: Loaders, end: str, output: models.Output) -> StreamedText:
    stream = Stream(output.id, end)
    run = await load.latest_run(stream)
    return StreamedText(output.id, output.task_id, run.number, run.done, stream)


async def events(
    info: Info,
    task: models.Task,
    *,
    first: int | None,
    after: str | None,
    last: int | None,
    before: str | None,
    descendants: bool,
) -> Page:
    load = loaders(info)
    tree = await load.tree(task.id)
    start = 0 if after is None else min(event_number(after, task.id), tree.events) + 1
    end = tree.events if before is None else min(max(event_number(before, task.id) - 1, 0), tree.events)
    span, selection = Span(tree.id, start, end, task.path), Selection("path", prefix=descendants)
    # The page is taken from the end for `last` without `first`, and for `before` alone. As in Relay, `first` together
    # with `last` gives the last `last` of the first `first` events.
    from_end = first is None and (last is not None or (before is not None and after is None))
    size = next(size for size in (first, last, PAGE) if size is not None)
    found = await load.span(models.Event, span, selection, limit=size + 1, from_end=from_end)
    more = len(found) > size
    if from_end:
        nodes, has_next, has_previous = found[more:], before is not None, more
    else:
        skipped = 0 if last is None else max(min(len(found), size) - last, 0)
        nodes, has_next, has_previous = found[skipped:size], more, after is not None or skipped > 0

    async def count() -> int:
        whole_tree = descendants and not task.path
        return tree.events if whole_tree else await load.count_span(models.Event, span, selection)

    return Page(nodes, has_next, has_previous, count)
