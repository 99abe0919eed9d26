"""Lets a metrics scraper read `/metrics` while the database is down, when its token cannot be checked."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import ExitStack

from starlette.requests import Request

from consigne.engine.auth import issued_tokens
from consigne.engine.auth.caller import Caller
from consigne.engine.auth.tokens import Tokens
from consigne.metrics import READ_SECONDS, Metrics
from consigne.models.db.database import DatabaseError, Unavailable

TRUST_SECONDS = 900.0
"""How long after its last successful check a token is trusted. Trust gives it only this process's own metrics."""
_MOST_TRUSTED = 100


class Scrapers:
    def __init__(self, tokens: Tokens, metrics: Metrics, sign_in: Callable[[Request], Awaitable[Caller]]) -> None:
        self._tokens = tokens
        self._metrics = metrics
        self._sign_in = sign_in
        self._trusted: dict[str, ExitStack] = {}
        """By the hash of the Authorization header. Each stack holds the timer and the watch that end the trust."""

    async def scrape(self, request: Request) -> bytes:
        key = issued_tokens.hash_of(request.headers.get("authorization", ""))
        try:
            async with asyncio.timeout(READ_SECONDS if key in self._trusted else None) as timeout:
                caller = await self._sign_in(request)
        except (DatabaseError, TimeoutError):
            if key in self._trusted:
                return self._metrics.text_during_outage()
            if timeout.expired():
                raise Unavailable("The database is unavailable.") from None
            raise
        self._metrics.check_reader(caller.viewer)
        if caller.grant.lineage:
            self._trust(key, caller)
        return await self._metrics.text(caller.viewer)

    def _trust(self, key: str, caller: Caller) -> None:
        """Trusts the token for `TRUST_SECONDS`, or until it expires or this server learns that it was revoked."""
        self._distrust(key)
        if len(self._trusted) < _MOST_TRUSTED:
            stack = self._trusted[key] = ExitStack()
            stack.callback(asyncio.get_running_loop().call_later(TRUST_SECONDS, self._distrust, key).cancel)
            stack.enter_context(self._tokens.watching(caller.grant, lambda reason: self._distrust(key)))

    def _distrust(self, key: str) -> None:
        if stack := self._trusted.pop(key, None):
            stack.close()
