"""The lists that span trees: tasks, the inbox and Goals. Each finds ids by keyset, then loads those rows."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

from tortoise.expressions import Q
from tortoise.queryset import QuerySet

from consigne.engine.auth.viewer import Viewer
from consigne.engine.input import filters
from consigne.engine.reads.task_search import Position, TaskSearch, open_waits
from consigne.models import Goal, Row, Task, Wait, ids
from consigne.models.db.database import AFTER_ANY_KEY
from consigne.models.values import Role, WaitKind
from consigne.resolvers import decoding
from consigne.resolvers.context import Info, RequestContext
from consigne.schema.connections import Page
from consigne.schema.cursors import id_cursor, place_cursor
from consigne.schema.inputs import TaskFilter

Part = Callable[[], QuerySet[Any]]
"""Some of a list's rows, which an index gives in order. The parts of a list do not overlap."""


async def tasks(info: Info, filter: TaskFilter | None, first: int, after: str | None) -> Page:
    search = TaskSearch(info.context.engine.db, info.context.viewer, decoding.task_filter(filter))
    found = await search.page(first + 1, after if after is None else place_cursor(after))
    return await _loaded(info, Task, found, first, after, search.count)


async def waits(info: Info, kinds: Sequence[WaitKind] | None, first: int, after: str | None) -> Page:
    viewer = info.context.viewer
    reaches = _reach(viewer, Wait)
    if viewer.role is Role.MEMBER and viewer.task_id is None:
        reaches.append(Q(addressee=viewer.subject, owner__not=viewer.subject))
    parts = [partial(open_waits, kinds, reach) for reach in reaches]
    return await _page(info, Wait, parts, "place", first, after if after is None else place_cursor(after))


async def goals(info: Info, first: int, after: str | None) -> Page:
    viewer = info.context.viewer
    parts = [] if viewer.task_id else [partial(Goal.filter, reach) for reach in _reach(viewer, Goal)]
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
    # The cursors are taken from here, since a wait that has closed in the meantime has lost its place.
    cursors = dict(found[:first])
    rows = await info.context.loaders(info).many(model, cursors)
    return Page(rows, len(found) > first, after is not None, count, lambda row: cursors[row.id])


def _reach(viewer: Viewer, model: type[Row]) -> list[Q]:
    """Narrows a search to what the viewer sees. Loading the rows checks each of them again."""
    if viewer.role is Role.SIGNALLER:
        return []
    if viewer.task_id:
        return [_in_tree(model, viewer.task_id) & _starting("path", viewer.task_path)]
    return [Q() if viewer.role is Role.ADMIN else Q(owner=viewer.subject)]


def _starting(column: str, prefix: str) -> Q:
    bounds: dict[str, Any] = {f"{column}__gte": prefix, f"{column}__lt": prefix + AFTER_ANY_KEY}
    return Q(**bounds)


def _in_tree(model: type[Row], id: str) -> Q:
    return _starting("id", ids.twin(model.KIND, ids.tree_of(id)))
