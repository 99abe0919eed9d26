"""The client's token, and its renewal."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import TypeVar

from consigne.client.errors import ClientError, Unauthenticated, Unreachable

T = TypeVar("T")
TokenSource = str | Callable[[], str] | Callable[[], Awaitable[str]]


class RenewableToken:
    def __init__(self, source: TokenSource) -> None:
        self._source = source
        self._token = None if callable(source) else _checked_token(source)
        self._renewing = asyncio.Lock()

    async def use(self, request: Callable[[str], Awaitable[T]]) -> T:
        """If the server refuses the token and a function gave it, asks that function for another, once."""
        token = self._token or await self._renew(None)
        try:
            return await request(token)
        except Unauthenticated:
            if isinstance(self._source, str):
                raise
        return await request(await self._renew(token))

    async def _renew(self, refused: str | None) -> str:
        """Requests that were refused together share one new token."""
        source = self._source
        assert callable(source)
        async with self._renewing:
            if self._token is None or self._token == refused:
                try:
                    # A plain function may block, so it gets a thread. An async one only makes its coroutine there.
                    token = await asyncio.to_thread(source)
                    token = await token if inspect.isawaitable(token) else token
                except Exception as error:
                    if self._token is None or isinstance(error, ClientError):
                        raise
                    # The function has worked before, so the back end that it asks may only be restarting.
                    raise Unreachable(f"Cannot get a new token: {error!r}.") from error
                self._token = _checked_token(token)
            return self._token


def _checked_token(token: object) -> str:
    if not isinstance(token, str) or not token.strip():
        raise ValueError("The client needs a token, as a string that is not empty.")
    if not (token.strip().isascii() and token.strip().isprintable()):
        raise ValueError("That is not a token: it holds characters other than printable ASCII.")
    return token.strip()
