"""Bounds on what one operation may ask for. Each refusal names its setting."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from graphql import (
    DocumentNode,
    FragmentDefinitionNode,
    GraphQLError,
    GraphQLSchema,
    IntValueNode,
    OperationDefinitionNode,
    get_operation_ast,
)
from graphql.pyutils import Path
from strawberry.schema.schema import StrawberryGraphQLCoreExecutionContext

from consigne.engine.errors import too_large
from consigne.resolvers.executor.shape import Branch, Shape, Survey, remember
from consigne.resolvers.reply_size import ReplyTooLarge
from consigne.resolvers.settings import QuerySettings
from consigne.schema.context import is_pending, ready
from consigne.schema.errors import as_request_error, request_error
from consigne.schema.scalars import JsonText

_TURN_CHARACTERS = 500_000
"""After building this much of a result, the executor lets other requests run."""


@dataclass(slots=True)
class _Measured:
    """What `check_query` remembers about one operation."""

    settings: QuerySettings
    """Kept alive here, because its `id()` is part of the cache's key."""
    shape: Shape
    defaults: dict[str, int | None]
    """The variables that give page sizes, with their default values."""
    accepted: dict[str, int | None] | None = None
    """The values of those variables when the operation last passed the check."""


_measured: dict[tuple[int, int, str | None], _Measured] = {}


def check_query(
    schema: GraphQLSchema,
    document: DocumentNode,
    operation_name: str | None,
    variables: Mapping[str, Any] | None,
    settings: QuerySettings,
) -> None:
    """Raises a GraphQLError if the operation is past a limit. Call it before validation, whose cost it also bounds.

    For a document that it has seen, it costs one look-up.
    """
    key = id(document), id(settings), operation_name
    try:
        if (measured := _measured.get(key)) is None:
            measured = remember(_measured, key, document, _measure(schema, document, operation_name, settings))
        sizes = {name: _as_int((variables or {}).get(name, default)) for name, default in measured.defaults.items()}
        if sizes == measured.accepted:
            return
        objects = _objects(measured.shape, sizes, 1, settings)
    except RecursionError:
        raise _too_deep(settings) from None
    if objects > settings.max_query_objects:
        raise _over_limit(
            f"The query's page sizes multiply to {objects:,} objects, over", "max_query_objects", settings
        )
    measured.accepted = sizes


class _List(NamedTuple):
    """A list of several objects in a result."""

    path: Path
    """Kept alive here, because its `id()` is a key of `Executor._lists`."""
    content: tuple[str, str, int]
    """The name of its field, the id of its first item, and its length."""
    outer: "_List | None"


class Executor(StrawberryGraphQLCoreExecutionContext):
    """Measures a result as it grows, since a query's text does not tell how long its values and unpaged lists are."""

    _objects = 0
    _characters = 0
    """A lower bound on the bytes that the result will take once encoded."""
    _turn_ends_at = _TURN_CHARACTERS
    _lists: dict[int, _List] | None = None

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.is_awaitable = is_pending

    def _count_object(self) -> None:
        self._objects += 1
        settings = self.context_value.settings
        if self._objects > settings.max_query_objects:
            raise _over_limit("The result holds more objects than", "max_query_objects", settings)

    def complete_leaf_value(self, kind: Any, result: Any) -> Any:  # type: ignore[override]
        value = super().complete_leaf_value(kind, result)
        if type(value) in (str, JsonText):
            self._grow(len(value))
        return value

    def _grow(self, characters: int) -> None:
        self._characters += characters
        if self._characters > (limit := self.context_value.settings.max_reply_bytes):
            raise ReplyTooLarge(limit)

    def complete_list_value(self, kind: Any, details: Any, info: Any, path: Path, result: Any, position: Any) -> Any:
        if self._characters > self._turn_ends_at and len(result) > 1:
            return self._complete_list_later(kind, details, info, path, result, position)
        if len(result) > 1 and (first := getattr(next(iter(result)), "id", None)):
            self._check_cycle(path, (info.field_name, first, len(result)))
        return super().complete_list_value(kind, details, info, path, result, position)

    async def _complete_list_later(self, *arguments: Any) -> Any:
        while self._characters > (ended_at := self._turn_ends_at):
            await asyncio.sleep(0)
            self._grow(0)  # Another list may have passed the limit meanwhile.
            if self._turn_ends_at == ended_at:  # The first list to wake starts the next turn for all.
                self._turn_ends_at = self._characters + _TURN_CHARACTERS
        return await ready(self.complete_list_value(*arguments))

    def _check_cycle(self, path: Path, content: tuple[str, str, int]) -> None:
        """Refuses early a query that reaches a list again from inside each of its items, which multiplies its size.

        For example, `waits { task { waits { id } } }` gives a million objects for a task with a thousand waits.
        """
        if self._lists is None:
            self._lists = {}
        above = path.prev
        while above and id(above) not in self._lists:
            above = above.prev
        outer = self._lists.get(id(above))
        self._lists[id(path)] = _List(path, content, outer)
        objects, settings = content[2], self.context_value.settings
        while outer:
            objects *= outer.content[2]
            if outer.content == content and objects > settings.max_query_objects:
                self._objects += objects
                what = f"The query comes back to `{content[0]}` inside itself, which multiplies to more objects than"
                raise _over_limit(what, "max_query_objects", settings)
            outer = outer.outer

    def handle_field_error(self, raw_error: Exception, *arguments: Any) -> None:
        # An error usually makes its field null. Past a limit it ends the operation instead, and is reported once.
        if type(raw_error) is ReplyTooLarge or self._objects > self.context_value.settings.max_query_objects:
            raise raw_error
        super().handle_field_error(raw_error, *arguments)


def _measure(schema: GraphQLSchema, document: DocumentNode, name: str | None, settings: QuerySettings) -> _Measured:
    fragments = {node.name.value: node for node in document.definitions if isinstance(node, FragmentDefinitionNode)}
    survey, operation, shape = Survey(schema, fragments), get_operation_ast(document, name), Shape()
    for node in document.definitions:  # Validation looks at them all.
        if not isinstance(node, OperationDefinitionNode | FragmentDefinitionNode):
            continue
        found = survey.definition(node)
        if found.depth > settings.max_query_depth:
            raise _too_deep(settings)
        if max(found.selections, survey.selections) > settings.max_query_fields:
            raise _over_limit("The query names more fields and fragments than", "max_query_fields", settings)
        if node is operation:
            shape = found
    defaults: dict[str, int | None] = dict.fromkeys(survey.size_variables)
    for variable in (operation and operation.variable_definitions) or ():
        if variable.variable.name.value in defaults and isinstance(variable.default_value, IntValueNode):
            defaults[variable.variable.name.value] = int(variable.default_value.value[:20])
    return _Measured(settings, shape, defaults)


def _as_int(value: Any) -> int | None:
    """None for anything but a whole number. Such a value is refused later, when the variables are coerced."""
    return int(value) if type(value) is int or (type(value) is float and value.is_integer()) else None


def _objects(shape: Shape, sizes: Mapping[str, int | None], page: int, settings: QuerySettings) -> int:
    """The objects in one result of this shape, if all pages are full. `page` is its own size, if it is a connection."""
    total = sum(_objects(spread, sizes, page, settings) for spread in shape.spreads)
    for branch in shape.branches:
        size = _page_size(branch, sizes, settings)
        if branch.is_connection:
            total += 1 + _objects(branch.shape, sizes, size, settings)
        else:
            total += (page if branch.name in ("nodes", "edges") else size) * (
                1 + _objects(branch.shape, sizes, 1, settings)
            )
    return total


def _page_size(branch: Branch, sizes: Mapping[str, int | None], settings: QuerySettings) -> int:
    if branch.default_size is None:
        return 1
    given = []
    for argument, written in branch.sizes.items():
        if (size := sizes[written] if isinstance(written, str) else written) is None:
            continue
        if size < 0:
            raise request_error(f"`{argument}` on `{branch.name}` cannot be negative.")
        if size > settings.max_page_size:
            raise _over_limit(f"`{argument}` on `{branch.name}` is over", "max_page_size", settings)
        given.append(size)
    return max(given, default=branch.default_size)


def _too_deep(settings: QuerySettings) -> GraphQLError:
    return _over_limit("The query is nested deeper than", "max_query_depth", settings)


def _over_limit(what: str, setting: str, settings: QuerySettings) -> GraphQLError:
    return as_request_error(too_large(what, setting, getattr(settings, setting)))
