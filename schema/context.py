"""The interfaces through which GraphQL types read rows, and helpers for values that may still have to be awaited."""

from asyncio import Future
from collections.abc import Awaitable, Callable, Iterable
from types import CoroutineType
from typing import Any, Protocol, TypeAlias, TypeGuard, TypeVar

import strawberry

from consigne.engine.auth.viewer import Viewer
from consigne.engine.reads.agent_versions import VersionStatus
from consigne.engine.rules.actions import Action
from consigne.models import Agent, File, Output, Row, Task, Tree, Wait
from consigne.models.db.spans import Selection, Span
from consigne.models.db.streamed_text import LatestRun, Stream

R = TypeVar("R", bound=Row)
T = TypeVar("T")
U = TypeVar("U")

Eventually: TypeAlias = T | Awaitable[T]
"""A value, or an awaitable if it has to be read. A field that needs no read then costs no turn of the event loop."""


class Loaders(Protocol):
    """Batched, cached reads for one viewer.

    `one` and `many` check access. The other reads do not: ask them only for what belongs to a row already checked.
    `one`, `many` and `under` also redact the values that the viewer may not read. If you get a call, a wait or a
    delivery in any other way, pass it through `shown`.
    """

    viewer: Viewer

    def one(self, model: type[R], id: str | None) -> Eventually[R | None]:
        """The row, if it exists and the viewer may see it."""

    async def many(self, model: type[R], ids: Iterable[str]) -> list[R]:
        """Those of the rows that exist and that the viewer may see, in the order given."""

    def shown(self, rows: list[R]) -> Eventually[list[R]]:
        """The rows, without the values that the viewer may not read."""

    async def tree(self, id: str) -> Tree:
        """The tree that the id belongs to. It is read once for each request, so all fields get the same cursor."""

    def under(
        self, model: type[R], column: str, key: str, *, order: str = "id", limit: int | None = None, **where: Any
    ) -> Eventually[list[R]]:
        """The rows whose `column` equals `key`, such as a task's attempts. The column must have an index."""

    def count_under(self, model: type[Row], column: str, key: str, **where: Any) -> Awaitable[int]: ...

    def span(
        self, model: type[R], span: Span, selection: Selection, *, limit: int, from_end: bool = False
    ) -> Awaitable[list[R]]: ...

    def count_span(self, model: type[Row], span: Span, selection: Selection) -> Awaitable[int]: ...

    def outputs(self, tree_id: str) -> Awaitable[list[Output]]:
        """All of a tree's outputs, oldest first."""

    def latest_run(self, stream: Stream) -> Awaitable[LatestRun]: ...

    def streamed_text(self, stream: Stream) -> Awaitable[str]: ...

    def agent(self, name: str) -> Eventually[Agent]: ...

    def online(self, name: str) -> Eventually[bool]: ...

    def version_online(self, agent: str, version: str | None) -> Eventually[bool]: ...

    def versions(self, agent: str) -> Awaitable[list[VersionStatus]]: ...

    def transport_online(self, name: str) -> Awaitable[bool]: ...

    def can_resolve(self, wait: Wait) -> Eventually[bool]: ...

    def actions(self, task: Task) -> Awaitable[list[Action]]: ...


class Context(Protocol):
    def loaders(self, info: strawberry.Info[Any, Any]) -> Loaders: ...

    def link(self, file: File) -> str: ...


Info: TypeAlias = strawberry.Info[Context, None]


def loaders(info: Info) -> Loaders:
    return info.context.loaders(info)


async def those_under(info: Info, task: Task, task_ids: Iterable[str]) -> set[str]:
    """Of some ids from the task's tree, those of the task itself and of its descendants."""
    return {each.id for each in await loaders(info).many(Task, task_ids) if each.path.startswith(task.path)}


def is_pending(value: Any) -> TypeGuard[Awaitable[Any]]:
    """Like `inspect.isawaitable`, but false for a row: Tortoise gives every model an `__await__`."""
    return isinstance(value, (CoroutineType, Future))


async def ready(value: Eventually[T]) -> T:
    return await value if is_pending(value) else value  # type: ignore[return-value]


def then(value: Eventually[T], step: Callable[[T], Eventually[U]]) -> Eventually[U]:
    """Applies `step` to the value: at once if it is not awaitable, and otherwise in a coroutine."""

    async def later() -> U:
        return await ready(step(await ready(value)))

    return later() if is_pending(value) else step(value)  # type: ignore[arg-type]
