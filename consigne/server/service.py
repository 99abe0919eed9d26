"""The objects that all request handlers share while the server is running."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

from starlette.requests import HTTPConnection

from consigne.app import Authenticator
from consigne.credentials import ensure_token
from consigne.engine.auth import issued_tokens
from consigne.engine.auth.caller import Caller
from consigne.engine.auth.download_links import Links
from consigne.engine.auth.tokens import Tokens
from consigne.engine.lifecycle import RunningEngine
from consigne.engine.live.subscriptions import Watch
from consigne.metrics import Metrics
from consigne.models.db.opening import sqlite_path
from consigne.resolvers.api import Api
from consigne.resolvers.executor.strawberry_schema import Schema
from consigne.server.persisted_queries import PersistedQueries
from consigne.server.scrapers import Scrapers
from consigne.server.sign_in import SignIn
from consigne.settings import Settings


class Service:
    def __init__(
        self,
        engine: RunningEngine,
        settings: Settings,
        tokens: Tokens,
        extended: Schema | None = None,
        authenticator: Authenticator | None = None,
    ) -> None:
        self.engine = engine
        self.settings = settings
        self.tokens = tokens
        self.sign_in = SignIn(tokens, settings, authenticator)
        self.watch = Watch(engine.store)
        self.api = Api(engine, settings, self.watch, extended)
        self.persisted_queries = PersistedQueries()
        self.scrapers = Scrapers(tokens, Metrics(engine, lambda: self.api.subscribers), self.authenticate)
        self._streams: set[Callable[[], None]] = set()
        self._draining: asyncio.Task[None] | None = None
        # This listener goes first. Otherwise subscribers would be told that the tasks a restore lost were deleted.
        engine.store.restore_listeners.insert(0, self._end_streams)

    @classmethod
    @asynccontextmanager
    async def over(
        cls,
        engine: RunningEngine,
        settings: Settings,
        private_token: str | None = None,
        extended: Schema | None = None,
        authenticator: Authenticator | None = None,
    ) -> AsyncIterator["Service"]:
        """Runs a service, and its background loops, on an engine that is already running.

        A `private_token` is the admin token of this process alone. It is not stored, and revokes no other token.
        """
        if private_token:
            links = await Links.open(engine.store, settings.link_seconds)
            tokens = Tokens(engine.store, links, issued_tokens.hash_of(private_token))
        else:
            admin_token = settings.token.get_secret_value() if settings.token else ensure_token(settings.db)
            # Servers on one PostgreSQL each have a token file of their own, and must not revoke each other's.
            revoke_earlier = bool(settings.token or sqlite_path(settings.db))
            tokens = await Tokens.open(
                engine.store, admin_token, revoke_earlier=revoke_earlier, link_seconds=settings.link_seconds
            )
        service = cls(engine, settings, tokens, extended, authenticator)
        loops = {"token revocations": tokens.run, "token expiry": tokens.erase_expired, **service.watch.loops()}
        started = [engine.supervisor.start(name, loop) for name, loop in loops.items()]
        try:
            yield service
        finally:
            service.sign_in.close()
            await asyncio.gather(service.wind_down(), engine.supervisor.stop(started), return_exceptions=True)

    @property
    def stopping(self) -> bool:
        return self._draining is not None

    def wind_down(self) -> asyncio.Task[None]:
        """Ends the open streams, and starts to release this process's tasks. Requests under way can still finish."""
        if self._draining is None:
            self._draining = asyncio.create_task(self.engine.drain())
            self._end_streams()
        return self._draining

    def _end_streams(self) -> None:
        for end in list(self._streams):
            end()

    @contextmanager
    def stream(self, end: Callable[[], None]) -> Iterator[None]:
        """Calls `end` when the server stops, or finds that its database was restored."""
        self._streams.add(end)
        if self.stopping:
            end()
        try:
            yield
        finally:
            self._streams.remove(end)

    async def authenticate(self, connection: HTTPConnection, authorization: str | None = None) -> Caller:
        """Signs the caller in, or raises `Unauthenticated`. `authorization` replaces the header of that name."""
        return await self.sign_in.authenticate(connection, authorization)
