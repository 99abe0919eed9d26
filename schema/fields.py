"""Helpers that declare a GraphQL field, one for each way in which a field gets its value from a row."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import strawberry
from strawberry.types.field import StrawberryField

from consigne.engine.errors import ErrorCode
from consigne.models import Row
from consigne.schema.context import Info, loaders, then
from consigne.schema.errors import request_error
from consigne.schema.scalars import decoded

T = TypeVar("T")


class _Derived(StrawberryField):
    """A computed field that has no resolver, for speed: most of a resolver's cost is its Info and its arguments."""

    read: Callable[[Any], Any]

    def get_result(self, source: Any, info: Any, args: list[Any], kwargs: Any) -> Any:
        return self.read(source)


def plain(description: str, *, name: str | None = None) -> Any:
    """A field that reads the attribute of the same name. Pass `name` if the API calls it something else."""
    return strawberry.field(description=description, name=name)


def derived(description: str, read: Callable[[Any], Any]) -> Any:
    """A field whose value is `read(row)`. That function must not return an awaitable."""
    field = _Derived(description=description)
    field.read = read
    return field


def stored_json(description: str, column: str) -> Any:
    """A field whose value is the JSON text in that column."""
    return derived(description, lambda row: decoded(getattr(row, column)))


def related(description: str, model: type[Row], id_of: Callable[[Any], str | None]) -> Any:
    """A field that loads another row by its id. It is null if the viewer may not see that row."""

    def resolve(root: Any, info: Info) -> Any:
        return loaders(info).one(model, id_of(root))

    return strawberry.field(resolve, description=description)


def required(description: str, model: type[Row], id_of: Callable[[Any], str | None]) -> Any:
    """As `related`, for a field that cannot be null. It is an error if the viewer may not see the row."""

    def resolve(root: Any, info: Info) -> Any:
        return then(loaders(info).one(model, id_of(root)), present)

    def present(row: Row | None) -> Row:
        if row is None:
            raise request_error(f"That {model.KIND} is deleted, or this token may not see it.", ErrorCode.NOT_FOUND)
        return row

    return strawberry.field(resolve, description=description)


def related_list(description: str, model: type[Row], ids_of: Callable[[Any], Iterable[str] | None]) -> Any:
    """A field that loads other rows by their ids, and leaves out those that the viewer may not see."""

    def resolve(root: Any, info: Info) -> Any:
        return loaders(info).many(model, wanted) if (wanted := ids_of(root)) else ()

    return strawberry.field(resolve, description=description)


def named_agent(description: str) -> Any:
    """The agent that the row's `agent` names."""

    def resolve(root: Any, info: Info) -> Any:
        return loaders(info).agent(root.agent)

    return strawberry.field(resolve, description=description)


def resolved(graphql_type: Any, description: str) -> Callable[[T], T]:
    """Makes a field of a resolver. The GraphQL type is given here, so the resolver can be annotated with its row."""

    def decorate(resolver: Any) -> Any:
        return without_null_defaults(strawberry.field(resolver, graphql_type=graphql_type, description=description))

    return decorate


def without_null_defaults(field: Any) -> Any:
    """An argument that defaults to None in Python is simply optional in the schema, with no `= null`."""
    for argument in field.arguments:
        if argument.default is None:
            argument.default = strawberry.UNSET
    return field
