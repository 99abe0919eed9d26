"""The lists that span trees: tasks, the inbox and Goals. Each finds ids by keyset, then loads those rows."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from enum import StrEnum
from functools import partial
from operator import itemgetter
from typing import Any

from strawberry import ID
from tortoise.expressions import Q, Subquery
from tortoise.queryset import QuerySet

from consigne.engine.auth.viewer import Viewer
from consigne.engine.errors import ErrorCode
from consigne.models import Goal, Origin, Row, Task, Wait, ids
from consigne.models.columns import escape
from consigne.models.db.database import AFTER_ANY_KEY
from consigne.models.values import Role, TaskState, WaitKind
from consigne.resolvers.context import Info, RequestContext
from consigne.schema.connections import Page
from consigne.schema.cursors import checked_id, id_cursor, place_cursor
from consigne.schema.errors import request_error
from consigne.schema.inputs import TaskFilter

_SEARCH_CHARACTERS = 1000

Part = Callable[[], QuerySet[Any]]
"""Some of a list's rows, which an index gives in order. The parts of a list do not overlap."""


async def tasks(info: Info, filter: TaskFilter | None, first: int, after: str | None) -> Page:
    check_filter(filter)
    viewer = info.context.viewer
    parts = [partial(_tasks, viewer, reach, filter) for reach in _reach(viewer, Task)]
    return await _page(info, Task, parts, "-place", first, after if after is None else place_cursor(after))


async def waits(info: Info, kinds: Sequence[WaitKind] | None, first: int, after: str | None) -> Page:
    viewer = info.context.viewer
    reaches = _reach(viewer, Wait)
    if viewer.role is Role.MEMBER and viewer.task_id is None:
        reaches.append(Q(addressee=viewer.subject, owner__not=viewer.subject))
    parts = [partial(_open_waits, kinds, reach) for reach in reaches]
    return await _page(info, Wait, parts, "place", first, after if after is None else place_cursor(after))


async def goals(info: Info, first: int, after: str | None) -> Page:
    viewer = info.context.viewer
    parts = [] if viewer.task_id else [partial(Goal.filter, reach) for reach in _reach(viewer, Goal)]
    return await _page(info, Goal, parts, "-id", first, after if after is None else id_cursor(after, Goal.KIND))


def check_filter(filter: TaskFilter | None) -> None:
    """Leaves its ids in their exact form."""
    if filter is None:
        return
    if filter.root_id is not None:
        filter.root_id = ID(checked_id(filter.root_id, Task.KIND))
    if filter.goal_id is not None:
        filter.goal_id = ID(checked_id(filter.goal_id, Goal.KIND))
    if filter.text and len(filter.text) > _SEARCH_CHARACTERS:
        raise request_error(f"The text to search for is over {_SEARCH_CHARACTERS:,} characters.", ErrorCode.TOO_LARGE)


async def matching(context: RequestContext, filter: TaskFilter | None, tasks: Collection[Task]) -> set[str]:
    """The ids of those of the tasks that `tasks(filter:)` would list now."""
    seen = [task.id for task in tasks if context.viewer.sees(task)]
    if not seen or filter is None or all(value is None for value in vars(filter).values()):
        return set(seen)
    found: set[Any] = set()
    for start in range(0, len(seen), 1000):
        part = partial(_tasks, context.viewer, Q(), filter, seen[start : start + 1000])
        found.update(await context.engine.db.query(partial(_ids, part)))
    return found


def _ids(part: Part) -> Awaitable[list[Any]]:
    return part().values_list("id", flat=True)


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


def _equal(column: str, value: str, *, leads: bool) -> Q:
    """SQLite has no statistics to choose an index by. So a condition that is not to lead is put as a negation."""
    condition: dict[str, Any] = {column if leads else f"{column}__not": value}
    return Q(**condition) if leads else ~Q(**condition)


def _among(column: str, values: Sequence[StrEnum], enum: type[StrEnum], *, leads: bool) -> Q:
    listed = [member.value for member in enum if (member in values) == leads]
    condition: dict[str, Any] = {f"{column}__in" if leads else f"{column}__not_in": listed}
    return Q(**condition)


def _open_waits(kinds: Sequence[WaitKind] | None, reach: Q) -> QuerySet[Wait]:
    # A range leads SQLite to an index of places, which suits every reach but a subtree's (the compound one).
    found = Wait.filter(reach, Q(closed_at__isnull=True) if reach.children else Q(place__gt=""))
    return found if kinds is None else found.filter(_among("kind", kinds, WaitKind, leads=reach == Q()))


def _tasks(viewer: Viewer, reach: Q, filter: TaskFilter | None, among: list[str] | None = None) -> QuerySet[Task]:
    """Narrow conditions leave few rows however many tasks are stored, so their indexes lead."""
    if filter is None:
        return Task.filter(reach)
    narrow = [] if among is None else [Q(id__in=among)]
    if viewer.task_id:
        narrow.append(reach)
    if filter.root_id is not None:
        narrow.append(_in_tree(Task, filter.root_id) & Q(root_id=filter.root_id))
    if filter.conversation_id is not None:
        narrow.append(Q(conversation_id=filter.conversation_id))
    if filter.goal_id is not None:
        narrow.append(Q(goal_id=filter.goal_id))
    if filter.wait_kinds is not None:
        waiting = _open_waits(filter.wait_kinds, Q() if among is None else Q(open_in__in=among))
        narrow.append(Q(id__in=Subquery(waiting.values("task_id"))))

    # Most stored tasks are COMPLETED, so any other state narrows more than an owner or an agent does.
    found, states, owned = Task.filter(*narrow), filter.states, "owner" in reach.filters
    by_state = not narrow and states is not None and TaskState.COMPLETED not in states
    led = bool(narrow) or by_state
    if owned:
        found = found.filter(_equal("owner", viewer.subject, leads=not led))
    if filter.agent is not None:
        found = found.filter(_equal("agent", filter.agent, leads=not (led or owned)))
    if states is not None:
        found = found.filter(_among("state", states, TaskState, leads=by_state))
    if filter.roots_only:
        found = found.filter(parent_id__isnull=True)
    if text := (filter.text or "").strip():
        origins = Origin.filter(search__contains=escape(text.casefold()))
        if among is not None:
            origins = origins.filter(id__in=[ids.twin(Origin.KIND, id) for id in among])
        found = found.filter(id__in=Subquery(origins.values("task_id")))
    return found
