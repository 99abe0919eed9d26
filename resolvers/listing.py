"""The lists that span trees: tasks, the inbox and Goals. Each finds a page of ids, then loads those rows."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

from tortoise.queryset import QuerySet

from consigne.engine.input import filters
from consigne.engine.reads import visibility
from consigne.engine.reads.task_search import Position, TaskSearch, open_waits
from consigne.models import Goal, Row, Task, Wait
from consigne.models.values import WaitKind
from consigne.resolvers import decoding
from consigne.resolvers.context import Info, RequestContext
from consigne.schema.connections import Page
from consigne.schema.cursors import id_cursor, place_cursor
from consigne.schema.inputs import TaskFilter

Part = Callable[[], QuerySet[Any]]
"""A query for some of a list's rows, which one index gives in order. No row is in two parts of a list."""


async def tasks(info: Info, filter: TaskFilter | None, first: int, after: str | None) -> Page:
    search = TaskSearch(info.context.engine.db, info.context.viewer, decoding.task_filter(filter))
    found = await search.page(first + 1, after if after is None else place_cursor(after))
    return await _loaded(info, Task, found, first, after, search.count)


async def waits(info: Info, kinds: Sequence[WaitKind] | None, first: int, after: str | None) -> Page:
    parts = [partial(open_waits, kinds, reach) for reach in visibility.inbox(info.context.viewer)]
    return await _page(info, Wait, parts, "place", first, after if after is None else place_cursor(after))


async def goals(info: Info, first: int, after: str | None) -> Page:
    parts = [partial(Goal.filter, reach) for reach in visibility.owned_by(info.context.viewer, Goal)]
    return await _page(info, Goal, parts, "-id", first, after if after is None else id_cursor(after, Goal.KIND))


async def matching(context: RequestContext, filter: filters.TaskFilter, tasks: Collection[Task]) -> set[str]:
    """The ids of those of the tasks that `tasks(filter:)` would list now."""
    seen = [task.id for task in tasks if context.viewer.lists(task)]
    if not seen or filter == filters.TaskFilter():
        return set(seen)
    return await TaskSearch(context.engine.db, context.viewer, filter).among(seen)


def _count(part: Part) -> Awaitable[int]:
    return part().count()


async def _page(info: Info, model: type[Row], parts: Sequence[Part], order: str, first: int, after: str | None) -> Page:
    db = info.context.engine.db
    column, descending = order.lstrip("-"), order.startswith("-")
    start = {} if after is None else {f"{column}__{'lt' if descending else 'gt'}": after}

    def positions(part: Part) -> Any:
        return part().filter(**start).order_by(order).limit(first + 1).values_list("id", column)

    async def count() -> int:
        return sum([await db.query(partial(_count, part)) for part in parts])

    found = [position for part in parts for position in await db.query(partial(positions, part))]
    found.sort(key=itemgetter(1), reverse=descending)
    return await _loaded(info, model, found, first, after, count)


async def _loaded(
    info: Info,
    model: type[Row],
    found: Sequence[Position],
    first: int,
    after: str | None,
    count: Callable[[], Awaitable[int]],
) -> Page:
    # The cursors come from the search and not from the rows, because a wait that has closed since has no `place`.
    cursors = dict(found[:first])
    rows = await info.context.loaders(info).many(model, cursors)
    return Page(rows, len(found) > first, after is not None, count, lambda row: cursors[row.id])
