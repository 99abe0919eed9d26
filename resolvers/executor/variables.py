"""Bounds the lists in a request's variables before they are coerced, which is slow and blocks other requests."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple

from graphql import (
    GraphQLInputObjectType,
    GraphQLList,
    GraphQLSchema,
    Node,
    OperationDefinitionNode,
    VariableNode,
    Visitor,
    get_nullable_type,
    type_from_ast,
    visit,
)

from consigne.engine.errors import too_large


class ListHolder(NamedTuple):
    """A variable that is a list, or may have one inside. A JSON value is not coerced, so it does not count."""

    name: str
    type: Any
    uses: int
    """How often the query uses it. Each use converts the value again."""


def list_holders(
    schema: GraphQLSchema, operation: OperationDefinitionNode, fragments: Iterable[Node]
) -> tuple[ListHolder, ...]:
    uses = _Uses()
    for part in (operation.selection_set, *fragments):
        visit(part, uses)
    declared: dict[str, Any] = {
        each.variable.name.value: type_from_ast(schema, each.type) for each in operation.variable_definitions or ()
    }
    return tuple(
        ListHolder(name, get_nullable_type(kind), uses.counts[name] or 1)
        for name, kind in declared.items()
        if _may_hold_a_list(kind)
    )


def check_lists(holders: Iterable[ListHolder], variables: Mapping[str, Any], limit: int) -> None:
    """Raises a Refusal if the lists together have more items than the limit. It takes any values, valid or not."""
    total = 0
    for name, kind, uses in holders:
        total += uses * _items(variables.get(name), kind, limit)
        if total > limit:
            raise too_large(f"With ${name}, the lists in the variables have more items than", "max_input_items", limit)


def _items(value: Any, kind: Any, limit: int) -> int:
    """Stops counting once it is past the limit."""
    total = 0
    if type(kind) is GraphQLList and value is not None:
        items = value if type(value) is list else [value]
        total = len(items)
        if _may_hold_a_list(inner := get_nullable_type(kind.of_type)):
            for item in items:
                if total > limit:
                    break
                total += _items(item, inner, limit)
    elif type(value) is dict:
        for name, inner in _fields_with_lists(kind):
            if name in value:
                total += _items(value[name], inner, limit)
    return total


def _may_hold_a_list(kind: Any) -> bool:
    kind = get_nullable_type(kind)
    return type(kind) is GraphQLList or (type(kind) is GraphQLInputObjectType and bool(_fields_with_lists(kind)))


@cache
def _fields_with_lists(kind: GraphQLInputObjectType) -> tuple[tuple[str, Any], ...]:
    fields = kind.fields.items()
    return tuple((name, get_nullable_type(field.type)) for name, field in fields if _may_hold_a_list(field.type))


class _Uses(Visitor):
    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[str] = Counter()

    def enter_variable(self, node: VariableNode, *_: Any) -> None:
        self.counts[node.name.value] += 1
