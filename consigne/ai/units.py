"""A unit of Pydantic AI's work as one journalled call."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from pydantic_ai import _utils
from pydantic_ai.durable_exec import durable_unit_scope, record_durable_unit

from consigne import Context, Tool

Body = Callable[[], Awaitable[Any]]
"""Does the work, and returns its result as JSON."""


async def _signature(**arguments: Any) -> Any: ...


_TEMPLATE: Tool[..., Any] = Tool(_signature)


async def call(ctx: Context, body: Body, arguments: Mapping[str, Any], **options: Any) -> Any:
    """`arguments` are what the journal shows and a replay matches. `options` are those of `@app.tool`."""
    executed = False

    async def function(**_: Any) -> Any:
        nonlocal executed
        executed = True
        _utils._disable_threads.set(False)  # Agent code goes without threads; a tool has a context of its own.
        with durable_unit_scope():
            return await body()

    try:
        return await ctx.call(_TEMPLATE.bound(function, **options), **arguments)
    finally:
        record_durable_unit(executed=executed)
