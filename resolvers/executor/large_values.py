"""Reads a row's large values only when a selected field uses them.

The loaders leave those values out. A resolver that uses one raises `NotRead`; the value is then read, together with
those that other fields lack, and the resolver runs again. So a resolver reads any column as a plain attribute.
"""

from collections.abc import Awaitable, Callable
from functools import partial, update_wrapper
from types import CoroutineType
from typing import Any

from graphql import GraphQLObjectType, GraphQLResolveInfo, GraphQLSchema

from consigne.models.db.trimming import NotRead
from consigne.schema.context import ready


def read_on_demand(schema: GraphQLSchema) -> None:
    """Applies to every field but the mutations and subscriptions themselves, which must not run twice."""
    for name, kind in schema.type_map.items():
        is_root = kind in (schema.mutation_type, schema.subscription_type)
        if isinstance(kind, GraphQLObjectType) and not is_root and not name.startswith("__"):
            for field in kind.fields.values():
                assert field.resolve
                # Tracing extensions skip a plain field by an attribute of its resolver, which the wrapper has to keep.
                field.resolve = update_wrapper(partial(_resolve, field.resolve), field.resolve)


def _resolve(resolver: Callable[..., Any], source: Any, info: GraphQLResolveInfo[Any], /, **arguments: Any) -> Any:
    try:
        result = resolver(source, info, **arguments)
    except NotRead as lacking:
        return _read_and_retry(lacking, partial(_resolve, resolver, source, info, **arguments), info)
    if type(result) is CoroutineType:
        return _await_or_retry(result, partial(_resolve, resolver, source, info, **arguments), info)
    return result


async def _await_or_retry(result: Awaitable[Any], resolve: Callable[[], Any], info: GraphQLResolveInfo[Any]) -> Any:
    try:
        return await result
    except NotRead as lacking:
        return await _read_and_retry(lacking, resolve, info)


async def _read_and_retry(lacking: NotRead, resolve: Callable[[], Any], info: GraphQLResolveInfo[Any]) -> Any:
    await info.context.loaders_for(info).read_rest(lacking.row, lacking.column)
    return await ready(resolve())
