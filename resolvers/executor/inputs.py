"""Builds input objects from a table made once. Strawberry would inspect every field's type again for each request."""

from collections.abc import Mapping
from dataclasses import MISSING
from typing import Any

from graphql import GraphQLInputObjectType, GraphQLSchema, get_nullable_type, is_leaf_type
from strawberry.types.arguments import InputContext
from strawberry.types.base import StrawberryMaybe


def build_inputs_from_tables(schema: GraphQLSchema) -> None:
    """Leaves an input with a `Maybe` field to Strawberry, which validates those only if it builds them."""
    for kind in schema.type_map.values():
        if isinstance(kind, GraphQLInputObjectType):
            definition = kind.extensions["strawberry-definition"]
            if not any(isinstance(field.type, StrawberryMaybe) for field in definition.fields):
                definition.from_input = _InputTable(kind)


class _InputTable:
    def __init__(self, kind: GraphQLInputObjectType) -> None:
        self._omitted: dict[str, Any] = {}
        """None for each field that has no default."""
        self._fields: dict[str, tuple[str, Any]] = {}
        """By its name in the API, a field's name in Python and, if its value has to be converted, its type."""
        for name, field in kind.fields.items():
            declared = field.extensions["strawberry-definition"]
            is_leaf = is_leaf_type(get_nullable_type(field.type))
            self._fields[name] = declared.python_name, None if is_leaf else declared.type
            if declared.default_value is MISSING and declared.default_factory is MISSING:
                self._omitted[declared.python_name] = None

    def __call__(self, cls: type, given: Mapping[str, Any], context: InputContext) -> Any:
        values = self._omitted.copy()
        for name, value in given.items():
            python_name, kind = self._fields[name]
            values[python_name] = value if kind is None else context.convert(value, kind, name)
        return cls(**values)
