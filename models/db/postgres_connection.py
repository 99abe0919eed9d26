"""Opens connections to PostgreSQL as a URL asks, and refuses a server that Consigne cannot use."""

import socket
import ssl
from typing import Any

import asyncpg

from consigne.database_url import PostgresUrl
from consigne.models.db.database import DatabaseError
from consigne.models.db.postgres_dialect import CONNECT_SECONDS

OLDEST_VERSION = 12
_SOCKET_OPTIONS = {
    "keepalives_idle": "TCP_KEEPIDLE" if hasattr(socket, "TCP_KEEPIDLE") else "TCP_KEEPALIVE",
    "keepalives_interval": "TCP_KEEPINTVL",
    "keepalives_count": "TCP_KEEPCNT",
    "tcp_user_timeout": "TCP_USER_TIMEOUT",
}


async def connect(url: PostgresUrl, **options: Any) -> Any:
    """A connection to a server that takes writes. During a failover, a name can lead to a standby for a while."""
    options = {"command_timeout": CONNECT_SECONDS, "statement_cache_size": 0, **options}
    options["timeout"] = url.connect_seconds or CONNECT_SECONDS
    if url.system_certificates:
        options["ssl"] = ssl.create_default_context()
        if url.client_certificate:
            options["ssl"].load_cert_chain(*url.client_certificate)
    try:
        connection = await asyncpg.connect(url.dsn, target_session_attrs="read-write", **options)
    except asyncpg.TargetServerAttributeNotMatched as error:
        raise ConnectionError("the server is a standby, or is read-only") from error
    if url.keepalive is not None:
        _keep_alive(connection._transport.get_extra_info("socket"), url.keepalive)
    return connection


def _keep_alive(stream: socket.socket | None, settings: dict[str, int]) -> None:
    """As in libpq, a setting that the operating system lacks has no effect."""
    if stream is not None and stream.family != socket.AF_UNIX:
        stream.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in settings.items():
            if option := getattr(socket, _SOCKET_OPTIONS[name], None):
                stream.setsockopt(socket.IPPROTO_TCP, option, value)


async def check_server(connection: Any) -> None:
    version, encoding = await connection.fetchrow(
        "SELECT current_setting('server_version_num')::int / 10000, current_setting('server_encoding')"
    )
    if version < OLDEST_VERSION:
        raise DatabaseError(f"the server is PostgreSQL {version}, and Consigne needs {OLDEST_VERSION} or newer.")
    if encoding != "UTF8":
        raise DatabaseError(
            f"its encoding is {encoding}, and Consigne needs UTF8."
            " Make one with CREATE DATABASE name ENCODING 'UTF8' TEMPLATE template0."
        )


async def is_pooler(connection: Any) -> bool:
    """Whether the connection goes through a pooler such as PgBouncer, where prepared statements cannot be kept.

    A pooler gives its client a made-up process id, which differs from the one that the server reports.
    """
    return bool(connection.get_server_pid() != await connection.fetchval("SELECT pg_backend_pid()"))
