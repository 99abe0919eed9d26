"""An executor that works out once for each document how to read its fields. graphql-core does so for each object."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from functools import cache, partial
from inspect import CORO_CREATED, getcoroutinestate
from operator import attrgetter
from typing import Any, NamedTuple, Self, cast

from graphql import (
    ExecutionResult,
    GraphQLError,
    GraphQLObjectType,
    OperationType,
    get_argument_values,
    get_nullable_type,
    is_composite_type,
    is_enum_type,
    is_leaf_type,
    is_list_type,
    is_non_null_type,
)
from graphql.execution import VariableValues
from graphql.execution.collect_fields import GroupedFieldSet, collect_fields
from graphql.pyutils import Path, gather_with_cancel
from strawberry.types.field import StrawberryField

from consigne.resolvers.executor.limits import Executor
from consigne.schema.context import is_pending, ready
from consigne.schema.scalars import JsonText

MESSAGE_SOURCE = "consigne-message-source"
"""The key, in the `extensions` of a subscription's field, of the function that yields its `PendingMessages`."""
_PUNCTUATION = len('"":0,')
"""The fewest characters that a field adds to a reply, besides its name."""


class _Plain(NamedTuple):
    """A field that is a function of its object alone."""

    read: Callable[[Any], Any]
    nullable: bool
    coerce: Callable[[Any], Any] | None
    """For a scalar or an enum."""
    is_list: bool


class PlannedExecutor(Executor):
    """Reads the simplest fields itself, and leaves the others, and all errors, to its base class.

    One instance is made for each operation, and each request executes a `fresh` copy of it. The copies share one
    plan, which is valid for any variables unless a directive such as `@skip` reads them.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        schema, operation, fragments, variables = self.schema, self.operation, self.fragments, self.variable_values
        root_type = schema.get_root_type(operation.operation)
        assert root_type
        self._root_type = root_type
        self._root_fields = collect_fields(schema, fragments, variables, root_type, operation).grouped_field_set
        self._serial = operation.operation is OperationType.MUTATION and len(self._root_fields) > 1
        self._steps: dict[int, tuple[GroupedFieldSet, list[tuple[str, _Plain | None]], int]] = {}
        """The plan of each selection, by its `id()`. The entry keeps the selection alive, so that id is not reused."""

    def __copy__(self) -> Self:
        """The same as the default, in a fifth of the time."""
        copy = object.__new__(type(self))
        copy.__dict__ = self.__dict__.copy()
        return copy

    def fresh(self, root: Any, context: Any, variables: VariableValues) -> Self:
        executor = cast(Self, self.build_per_event_executor(root))
        executor.context_value, executor.variable_values = context, variables
        return executor

    async def result(self) -> ExecutionResult:
        execute = self.execute_fields_serially if self._serial else self.execute_fields
        try:
            data = await ready(execute(self._root_type, self.root_value, None, self._root_fields, None))
        except GraphQLError as error:
            self.collected_errors.add(error, None)
            data = None
        return ExecutionResult(data, self.collected_errors.errors or None)

    def source(self) -> Awaitable[AsyncGenerator[Any]]:
        """Calls a subscription's one root field."""
        ((name, details),) = self._root_fields.items()
        nodes = [detail.node for detail in details]
        field = self._root_type.fields[nodes[0].name.value]
        info = self.build_resolve_info(field, nodes, self._root_type, Path(None, name, self._root_type.name))
        arguments = get_argument_values(field, nodes[0], self.variable_values)
        return ready(field.extensions[MESSAGE_SOURCE](self.root_value, info, **arguments))

    def execute_fields(
        self,
        parent_type: GraphQLObjectType,
        source_value: Any,
        path: Path | None,
        grouped_field_set: GroupedFieldSet,
        position_context: Any,
    ) -> Any:
        _, steps, characters = self._steps.get(id(grouped_field_set)) or self._plan(parent_type, grouped_field_set)
        results: dict[str, Any] = {}
        others: GroupedFieldSet = {}
        for name, plain in steps:
            results[name] = None
            if plain:
                read, nullable, coerce, is_list = plain
                try:
                    if (value := read(source_value)) is None:
                        if nullable:
                            continue
                    elif coerce:
                        results[name] = value = coerce(value)
                        if type(value) in (str, JsonText):
                            characters += len(value)
                        continue
                    elif is_list and not len(value):
                        results[name] = []
                        continue
                except Exception:
                    pass  # The base class reads the field again below, and reports the error.
            others[name] = grouped_field_set[name]
        self._grow(characters)
        pending: list[str] = []
        try:
            for name, details in others.items():
                field_path = Path(path, name, parent_type.name)
                results[name] = self.execute_field(parent_type, source_value, details, field_path, position_context)
                if is_pending(results[name]):
                    pending.append(name)
        except Exception:
            self.settle_in_background([results[name] for name in pending])
            raise
        return _completed(results, pending) if pending else results

    def complete_value(self, kind: Any, details: Any, info: Any, path: Path, result: Any, position: Any) -> Any:
        """Goes straight to an object's fields. The base class would check the types of our own rows on the way."""
        if result is None or (composite := _composite(kind)) is None or isinstance(result, Exception):
            return super().complete_value(kind, details, info, path, result, position)
        if type(composite) is not GraphQLObjectType:
            composite = self.schema.type_map[composite.resolve_type(result, info, composite)]
        self._count_object()
        selection = self.collect_subfields(composite, details).grouped_field_set
        return self.execute_fields(composite, result, path, selection, position)

    def complete_list_item_value(self, item: Any, completed: list[Any], *arguments: Any) -> bool:
        if is_later := super().complete_list_item_value(item, completed, *arguments):
            completed[-1] = _Branch(completed[-1])
        return is_later

    def _plan(self, parent_type: GraphQLObjectType, selection: GroupedFieldSet) -> Any:
        observed = self.middleware_manager and self.middleware_manager.middlewares  # Middleware must see every field.
        steps = [
            (name, None if observed else _plain(parent_type, details[0].node.name.value))
            for name, details in selection.items()
        ]
        characters = sum(len(name) + _PUNCTUATION for name in selection)
        return self._steps.setdefault(id(selection), (selection, steps, characters))


class _Branch(asyncio.Task[Any]):
    """Completes one field or list item, concurrently with others.

    If it is cancelled before it has started, it first runs one step. Otherwise Python would warn that the coroutines
    which it was given were "never awaited".
    """

    def cancel(self, msg: Any = None) -> bool:
        if getcoroutinestate(cast(Any, self.get_coro())) != CORO_CREATED:
            return super().cancel(msg)
        self.get_loop().call_soon(super().cancel, msg)
        return True


async def _completed(results: dict[str, Any], pending: list[str]) -> dict[str, Any]:
    if len(pending) == 1:
        results[pending[0]] = await results[pending[0]]
    else:
        values = await gather_with_cancel(*(_Branch(results[name]) for name in pending))
        results.update(zip(pending, values, strict=True))
    return results


@cache
def _composite(kind: Any) -> Any:
    """The object type, interface or union that the type stands for. None for a list, a scalar or an enum."""
    return nullable if is_composite_type(nullable := get_nullable_type(kind)) else None


@cache
def _plain(parent_type: GraphQLObjectType, name: str) -> _Plain | None:
    if name == "__typename":
        return _Plain(lambda _: parent_type.name, False, str, False)
    field = parent_type.fields.get(name)
    declared = field.extensions.get("strawberry-definition") if field else None
    if field is None or declared is None or not declared.is_basic_field:
        return None
    if type(declared) is StrawberryField:
        read: Any = attrgetter(declared.python_name)
    else:
        read = partial(declared.get_result, info=None, args=[], kwargs={})
    returned: Any = get_nullable_type(field.type)
    coerce = returned.coerce_output_value if is_leaf_type(returned) else None
    if coerce and is_enum_type(returned):
        coerce = cache(coerce)
    return _Plain(read, not is_non_null_type(field.type), coerce, is_list_type(returned))
