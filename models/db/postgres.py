"""PostgreSQL: connecting, reading and listening."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import asyncpg
from tortoise.backends.asyncpg.client import AsyncpgDBClient
from tortoise.backends.base.client import BaseDBAsyncClient

from consigne.database_url import PostgresUrl
from consigne.models import ids
from consigne.models.db.database import RECONNECTED, Database, DatabaseError, Record, shielded
from consigne.models.db.postgres_connection import check_server, connect, is_pooler
from consigne.models.db.postgres_dialect import CHANNEL, CONNECT_SECONDS, FAILURES, Dialect
from consigne.models.db.postgres_location import LocationSql
from consigne.models.db.postgres_writer import PostgresWriter, may_use_lz4
from consigne.models.db.querysets import open_clients

_POLL_SECONDS = 0.2
_POOL_SIZE = 6
_COMMITTER = "committer"
"""A notification starts with its sender's id. The committer of `process_KEY` sends as `committer_KEY`."""


class Client(AsyncpgDBClient):
    """Tortoise's client, with connections opened by `connect`."""

    async def create_pool(self, **options: Any) -> asyncpg.Pool:
        for part in ("host", "port", "user", "password", "database"):
            del options[part]
        return await asyncpg.create_pool(reset=_skip_reset, **options)


client_class = Client
"""Tortoise looks for this name in the module that `tortoise_connections` gives as the engine."""


async def _skip_reset(connection: asyncpg.Connection) -> None:
    """Reads leave no state on a session and the writer closes its own, so a released connection needs no reset."""


async def _connect_for_pool(url: PostgresUrl, dsn: None, **options: Any) -> Any:
    return await connect(url, **options)


class Postgres(Dialect, Database):
    shared = True
    failures = FAILURES
    writer: PostgresWriter

    def __init__(self, url: PostgresUrl, *, listen_url: PostgresUrl | None, patience: float) -> None:
        super().__init__()
        self._url = url
        self._listen_url = listen_url
        self._patience = patience
        self._sender = ids.twin(_COMMITTER, self.process_id)
        self._pool = None

    def __str__(self) -> str:
        return self._url.name

    def tortoise_connections(self) -> dict[str, Any]:
        credentials = {
            "connect": partial(_connect_for_pool, self._url),
            "minsize": 0,  # With a minimum, asyncpg logs a traceback for each try during an outage.
            # The writer keeps one connection, so reads need a second.
            "maxsize": max(2, min(self._url.connection_limit or _POOL_SIZE, _POOL_SIZE)),
            # A failover or a lost route leaves connections open and silent.
            "command_timeout": max(3 * self._patience, CONNECT_SECONDS),
            "max_cacheable_statement_size": 0,
            "max_cached_statement_lifetime": 0,
            "application_name": "consigne",
        }
        return {"consigne": {"engine": __name__, "credentials": credentials}}

    async def connect(self, clients: dict[str, BaseDBAsyncClient]) -> None:
        self.client = clients["consigne"]
        assert isinstance(self.client, Client)
        connection, cache = await connect(self._url), self._url.statement_cache
        try:
            await check_server(connection)
            self._location = await LocationSql.for_server(connection)
            pooled = cache == 0 or await is_pooler(connection)
            lz4 = await may_use_lz4(connection)
            if self._url.schema and await connection.fetchval("SELECT current_schema()") is None:
                raise DatabaseError(f"there is no schema {self._url.schema} that this role may use. Create it first.")
        finally:
            await connection.close()
        self.client.extra["statement_cache_size"] = cache or (0 if pooled else 512)
        await self.client.create_connection(with_db=True)
        self._pool = self.client._pool
        self.writer = PostgresWriter(self._pool, self._sender, self._patience, self._location, pooled=pooled, lz4=lz4)

    @asynccontextmanager
    async def second_writer(self) -> AsyncIterator[PostgresWriter]:
        connect = partial(_connect_for_pool, self._url)
        pool = await asyncpg.create_pool(connect=connect, min_size=0, max_size=1, reset=_skip_reset)
        writer = PostgresWriter(pool, ids.new("sender"), self._patience, self._location, pooled=True, lz4=False)
        try:
            yield writer
        finally:
            await writer.release()
            pool.terminate()

    async def close(self) -> None:
        open_clients.pop(self, None)
        if self._pool is not None:
            await self.writer.release()
            await self.client.close()

    async def fetch(self, sql: str, parameters: Sequence[Any]) -> Sequence[Record]:
        try:
            # Cancelling a query takes a new connection, which costs more than any of these reads.
            read: asyncio.Task[Sequence[Record]] = asyncio.create_task(self._pool.fetch(sql, *parameters))
            return await shielded(read)
        except FAILURES as error:
            raise await self._failure(error) from error

    async def listen(self, hear: Callable[[list[str] | None], None]) -> None:
        def notified(connection: object, pid: int, channel: str, payload: str) -> None:
            if not payload.startswith(self._sender):
                sender, *notices = payload.split() or [""]
                if sender.startswith(_COMMITTER):
                    self.heard[ids.twin("process", sender)] = time.monotonic()
                hear(notices)

        # A pooler would give notifications to the wrong client, so this polls. Only behind one is `guesses` false.
        while not (self._listen_url or self.writer.guesses):
            hear(None)
            await asyncio.sleep(_POLL_SECONDS)
        was_connected = False
        while True:
            with suppress(*FAILURES):
                connection = await connect(self._listen_url or self._url)
                try:
                    await connection.add_listener(CHANNEL, notified)
                    hear(None)
                    if was_connected:
                        hear([RECONNECTED])
                    was_connected = True
                    while not connection.is_closed():
                        await asyncio.sleep(0.5)
                finally:
                    connection.terminate()
            await asyncio.sleep(0.5)
