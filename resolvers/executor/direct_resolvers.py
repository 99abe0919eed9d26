"""Calls the resolvers that take no arguments directly. Strawberry would wrap each call in six more."""

from collections.abc import Callable
from functools import update_wrapper
from typing import Any

import strawberry
from graphql import GraphQLObjectType, GraphQLResolveInfo, GraphQLSchema
from strawberry.types.field import StrawberryField


def call_resolvers_directly(schema: GraphQLSchema) -> None:
    """Applies to each resolver whose parameters are just its object and `info`, in that order."""
    for kind in schema.type_map.values():
        for field in kind.fields.values() if isinstance(kind, GraphQLObjectType) else ():
            declared = field.extensions.get("strawberry-definition")
            if declared and field.resolve and _takes_object_and_info(declared):
                field.resolve = update_wrapper(_direct(declared), field.resolve)


def _takes_object_and_info(field: StrawberryField) -> bool:
    if (resolver := field.base_resolver) is None or field.extensions:
        return False
    wanted = [resolver.parent_parameter or resolver.root_parameter, resolver.info_parameter]
    return list(resolver.signature.parameters.values()) == wanted


def _direct(field: StrawberryField) -> Callable[..., Any]:
    assert field.base_resolver
    function = field.base_resolver._unbound_wrapped_func

    def resolve(source: Any, info: GraphQLResolveInfo[Any]) -> Any:
        return function(source, strawberry.Info(info, field))

    return resolve
