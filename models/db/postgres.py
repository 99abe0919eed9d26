"""PostgreSQL: connecting, reading and listening."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import asyncpg
from tortoise.backends.asyncpg.client import AsyncpgDBClient
from tortoise.backends.base.client import BaseDBAsyncClient

from consigne.models import ids
from consigne.models.db.database import Database, Record, to_the_end
from consigne.models.db.postgres_dialect import CHANNEL, CONNECT_SECONDS, FAILURES, Dialect
from consigne.models.db.postgres_writer import PostgresWriter

_POLL_SECONDS = 0.2


class Client(AsyncpgDBClient):
    """Tortoise's client, with the URL left to asyncpg, which knows all of its forms."""

    async def create_pool(self, **options: Any) -> asyncpg.Pool:
        for part in ("host", "port", "user", "password", "database"):
            del options[part]
        return await asyncpg.create_pool(reset=_keep, **options)


client_class = Client


async def _keep(connection: asyncpg.Connection) -> None:
    """Reads leave no state on a session and the writer closes its own, so a released connection needs no reset."""


async def _connect(url: str) -> Any:
    return await asyncpg.connect(url, timeout=CONNECT_SECONDS, command_timeout=CONNECT_SECONDS, statement_cache_size=0)


async def _is_pooler(url: str) -> bool:
    """A pooler greets its clients with a process id of its own making. Prepared statements do not survive it."""
    connection = await _connect(url)
    try:
        return bool(connection.get_server_pid() != await connection.fetchval("SELECT pg_backend_pid()"))
    finally:
        await connection.close()


class Postgres(Dialect, Database):
    shared = True
    failures = FAILURES
    writer: PostgresWriter

    def __init__(self, url: str, *, listen_url: str | None, patience: float) -> None:
        parts = urlsplit(url)
        query = dict(parse_qsl(parts.query))
        self._statement_cache = int(query["statement_cache_size"]) if "statement_cache_size" in query else None
        query.pop("statement_cache_size", None)
        self._url = url.partition("?")[0] + (f"?{urlencode(query)}" if query else "")
        self._listen_url = listen_url
        self._name = f"postgresql://{parts.netloc.rpartition('@')[2]}{parts.path}"
        self._patience = patience
        self._sender = ids.new("sender")
        self._pool = None

    def __str__(self) -> str:
        return self._name

    def tortoise_connections(self) -> dict[str, Any]:
        credentials = {
            "dsn": self._url,
            "maxsize": 6,
            "timeout": CONNECT_SECONDS,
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
        pooled = await _is_pooler(self._url) or self._statement_cache == 0
        if self._statement_cache is None:
            self._statement_cache = 0 if pooled else 512
        self.client.extra["statement_cache_size"] = self._statement_cache
        await self.client.create_connection(with_db=True)
        self._pool = self.client._pool
        self.writer = PostgresWriter(self._pool, self._sender, self._patience, pooled=pooled)

    async def close(self) -> None:
        if self._pool is not None:
            await self.writer.release()
            await self.client.close()

    async def fetch(self, sql: str, parameters: Sequence[Any]) -> Sequence[Record]:
        try:
            # Cancelling a query takes a new connection, which costs more than any of these reads.
            read: asyncio.Task[Sequence[Record]] = asyncio.create_task(self._pool.fetch(sql, *parameters))
            return await to_the_end(read)
        except FAILURES as error:
            raise await self._failure(error) from error

    async def listen(self, hear: Callable[[list[str] | None], None]) -> None:
        def notified(connection: object, pid: int, channel: str, payload: str) -> None:
            if not payload.startswith(self._sender):
                hear(payload.split()[1:])

        while not (self._listen_url or self.writer.guesses):  # A pooler gives notifications to the wrong client.
            hear(None)
            await asyncio.sleep(_POLL_SECONDS)
        while True:
            with suppress(*FAILURES):
                connection = await _connect(self._listen_url or self._url)
                try:
                    await connection.add_listener(CHANNEL, notified)
                    hear(None)
                    while not connection.is_closed():
                        await asyncio.sleep(0.5)
                finally:
                    connection.terminate()
            await asyncio.sleep(0.5)
