"""Tells Pydantic AI which of its work runs inside a journalled call, and whether a replay skipped it."""

from collections.abc import Awaitable, Callable
from typing import Any, Self

from pydantic_ai.durable_exec import durable_unit_scope, record_durable_unit

from consigne.ai.pydantic_ai import private


class Unit:
    """`with Unit() as unit:` goes around a journalled call, and `unit.run` around its work."""

    _executed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        record_durable_unit(executed=self._executed)  # The spans of skipped work are dropped.

    async def run(self, work: Callable[..., Awaitable[Any]], *args: Any) -> Any:
        self._executed = True
        private.allow_threads()  # Agent code goes without threads; a call has a context of its own.
        with durable_unit_scope():
            return await work(*args)
