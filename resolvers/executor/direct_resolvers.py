"""Calls resolvers directly. Strawberry would go through six wrappers, and inspect the arguments' types each time."""

from collections.abc import Callable
from functools import update_wrapper
from typing import Any

import strawberry
from graphql import GraphQLField, GraphQLObjectType, GraphQLResolveInfo, get_nullable_type, is_leaf_type
from strawberry.types.arguments import convert_argument
from strawberry.types.base import StrawberryMaybe
from strawberry.types.field import StrawberryField


def call_resolvers_directly(schema: strawberry.Schema) -> None:
    """Applies to each resolver whose parameters start with `(parent, info)` or `(info)`. Strawberry calls the rest."""
    for kind in schema._schema.type_map.values():
        for field in kind.fields.values() if isinstance(kind, GraphQLObjectType) else ():
            declared = field.extensions.get("strawberry-definition")
            if declared and _can_be_direct(declared):
                role = "subscribe" if declared.is_subscription else "resolve"
                setattr(field, role, update_wrapper(_direct(schema, field, declared), getattr(field, role)))


def _can_be_direct(field: StrawberryField) -> bool:
    if (resolver := field.base_resolver) is None or field.extensions:
        return False
    source = resolver.parent_parameter or resolver.root_parameter
    leading = [source, resolver.info_parameter] if source else [resolver.info_parameter]
    return list(resolver.signature.parameters.values())[: len(leading)] == leading


def _direct(schema: strawberry.Schema, field: GraphQLField, declared: StrawberryField) -> Callable[..., Any]:
    resolver, scalars = declared.base_resolver, schema.schema_converter.scalar_registry
    assert resolver
    function, takes_source = resolver._unbound_wrapped_func, bool(resolver.parent_parameter or resolver.root_parameter)
    # By its name in the API, an argument's name in Python and, if its value has to be converted, its type.
    parameters: dict[str, tuple[str, Any]] = {}
    for name, argument in field.args.items():
        own = argument.extensions["strawberry-definition"]
        is_plain = is_leaf_type(get_nullable_type(argument.type)) and not isinstance(own.type, StrawberryMaybe)
        parameters[name] = own.python_name, None if is_plain else own.type

    def resolve(source: Any, raw_info: GraphQLResolveInfo[Any], /, **given: Any) -> Any:
        info: strawberry.Info[Any, Any] = strawberry.Info(raw_info, declared)
        arguments = {}
        for name, value in given.items():
            python_name, kind = parameters[name]
            if kind is not None:
                value = convert_argument(value, kind, scalars, schema.config, info, path=(name,))
            arguments[python_name] = value
        return function(source, info, **arguments) if takes_source else function(info, **arguments)

    return resolve
