"""Tells Pydantic AI which of its work runs inside a journalled call, and whether a replay skipped it.

"Durable unit" is Pydantic AI's term for what Consigne calls a call.
"""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, Self

from pydantic_ai.durable_exec import durable_unit_scope, record_durable_unit

from consigne.ai.pydantic_ai import private

inside_call: ContextVar[bool] = ContextVar("consigne_inside_call", default=False)
"""Whether the running code is part of a journalled call, which records all of it as one result."""


class DurableUnit:
    """`with DurableUnit() as unit:` goes around a journalled call, and `unit.run` around its work."""

    _executed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        record_durable_unit(executed=self._executed)  # Pydantic AI drops the spans of work that was skipped.

    async def run(self, work: Callable[..., Awaitable[Any]], *args: Any) -> Any:
        self._executed = True
        # Each call runs in an asyncio task of its own, so neither of these settings reaches agent code.
        inside_call.set(True)
        private.allow_threads()
        with durable_unit_scope():
            return await work(*args)
