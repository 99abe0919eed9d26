"""Relay's connections. A cursor is a row's sort key, so a page is not shifted by rows that are added before it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Annotated, Any, Self

import strawberry

from consigne.models import Row, Task
from consigne.schema.context import Info, loaders, ready
from consigne.schema.cursors import id_cursor
from consigne.schema.fields import derived, plain, resolved
from consigne.schema.forward import ForwardTask

PAGE = 20

First = Annotated[int, strawberry.argument(description="The most items to return.")]
After = Annotated[str | None, strawberry.argument(description="The `endCursor` of the page before.")]
Descendants = Annotated[bool, strawberry.argument(description="Include those of the task's descendants.")]


@dataclass(slots=True)
class Page:
    nodes: Sequence[Any]
    has_next_page: bool
    has_previous_page: bool
    count: Callable[[], Awaitable[int]]
    """Called only if the client asks for the total."""
    cursor_of: Callable[[Any], str] = attrgetter("id")

    @classmethod
    def of(cls, rows: Sequence[Row], first: int, after: str | None, count: Callable[[], Awaitable[int]]) -> Self:
        """Takes up to `first + 1` rows. The extra row is left out, and only shows that there is a next page."""
        return cls(rows[:first], len(rows) > first, after is not None, count)

    def cursor_at(self, index: int) -> str | None:
        return self.cursor_of(self.nodes[index]) if self.nodes else None


async def page_under(
    info: Info, task: Task, model: type[Row], column: str, first: int, after: str | None, **where: Any
) -> Page:
    """The rows whose column names the task, oldest first."""
    load = loaders(info)
    start = "" if after is None else id_cursor(after, model.KIND, task.id)
    rows = await ready(load.under(model, column, task.id, limit=first + 1, id__gt=start, **where))
    return Page.of(rows, first, after, lambda: load.count_under(model, column, task.id, **where))


@strawberry.type(description="A page's position in its list.")
class PageInfo:
    has_next_page: bool = plain("Whether more follow.")
    has_previous_page: bool = plain("Whether more may come before.")
    start_cursor: str | None = derived("The first edge's cursor.", lambda page: page.cursor_at(0))
    end_cursor: str | None = derived("The last edge's cursor: pass it as `after`.", lambda page: page.cursor_at(-1))


def connection(name: str, node_type: Any, plural: str) -> Any:
    """The type `{name}Connection`, with its `{name}Edge`. Its objects are Pages."""

    @strawberry.type(name=f"{name}Edge", description=f"One of a page of {plural}, with its position.")
    class Edge:
        cursor: str = plain("Pass it as `after` to go on from here.")
        node: node_type = plain("The item.")

    def edges_of(page: Page) -> list[Edge]:
        return [Edge(cursor=page.cursor_of(node), node=node) for node in page.nodes]

    @strawberry.type(name=f"{name}Connection", description=f"A page of {plural}.")
    class Connection:
        edges: list[Edge] = derived("The items, each with its cursor.", edges_of)
        nodes: list[node_type] = plain("The items.")
        page_info: PageInfo = derived("The cursors, and whether there are more pages.", lambda page: page)

        @resolved(int, "The number of items on all pages together. It is counted only if you select it.")
        @staticmethod
        def total_count(page: strawberry.Parent[Page]) -> Awaitable[int]:
            return page.count()

    return Connection


TaskConnection = connection("Task", ForwardTask, "tasks")
