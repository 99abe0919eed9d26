"""Connections, such as to an MCP server, that a task keeps for as long as it is working."""

import asyncio
from contextlib import AsyncExitStack
from typing import Any

from consigne import Context, Rejected
from consigne.ai import steps
from consigne.engine.error_text import without_url_secrets


class Session:
    """Keeps an async context manager entered from its first use to the end of the attempt.

    A task that waits has no attempt, so it holds no connection.
    """

    def __init__(self, ctx: Context, connection: Any) -> None:
        self.connection = connection
        self._at_end_of_attempt = steps.at_end_of_attempt(ctx)
        self._opening: asyncio.Future[None] | None = None
        self._holder: asyncio.Task[None] | None = None
        self._unused = asyncio.Event()
        self._users = 0
        self._closing = False

    async def __aenter__(self) -> None:
        if self._holder and self._unused.is_set():
            await asyncio.wait([self._holder])
        if self._opening is None or self._holder is None or self._holder.done():
            self._opening, self._closing = asyncio.get_running_loop().create_future(), False
            self._unused.clear()
            self._holder = asyncio.create_task(self._hold(self._opening))
            self._at_end_of_attempt.append(self.close)
        await asyncio.shield(self._opening)
        self._users += 1

    async def __aexit__(self, *_: object) -> None:
        self._users -= 1
        if self._closing:
            self.close()

    async def enter_for_call(self, stack: AsyncExitStack) -> None:
        """Uses the session until `stack` closes. If it cannot be opened, the call is rejected, as nothing was sent."""
        try:
            await stack.enter_async_context(self)
        except Exception as error:
            cause = without_url_secrets(str(error))
            raise Rejected(f"The MCP server cannot be reached: {cause}", retry_after=1) from error

    def close(self) -> None:
        """Calls in flight finish first. The next use opens a new session."""
        self._closing = True
        if not self._users:
            self._unused.set()

    async def _hold(self, opening: asyncio.Future[None]) -> None:
        """One asyncio task enters and leaves the connection, as its cancel scopes require."""
        try:
            async with self.connection:
                opening.set_result(None)
                await self._unused.wait()
        except Exception as error:
            if not opening.done():
                opening.set_exception(error)
