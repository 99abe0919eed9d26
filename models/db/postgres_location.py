"""Which copy of the tables a PostgreSQL connection leads to. It reads only what an ordinary role may read."""

from dataclasses import dataclass
from typing import Any, Self

import asyncpg

_TABLES = "(SELECT oid FROM pg_database WHERE datname = current_database()), to_regclass('consigne_tree')::oid"
_CLUSTER = "(SELECT system_identifier FROM pg_control_system())"
_TIMELINE = "left(pg_walfile_name(pg_current_wal_lsn()), 8)"
"""`pg_control_checkpoint` would give the old timeline until the first checkpoint after a promotion."""
_WITHHELD = (
    asyncpg.InsufficientPrivilegeError,
    asyncpg.FeatureNotSupportedError,
    asyncpg.ObjectNotInPrerequisiteStateError,
    asyncpg.UndefinedFunctionError,
)

UNFINISHED_TABLES = """SELECT count(*) FROM unnest($1::text[]) name
WHERE NOT EXISTS (SELECT FROM pg_index WHERE indrelid = to_regclass(name) AND indisprimary)"""
"""`pg_restore` drops the primary keys first, and makes each again only once its table has all of its rows."""


@dataclass(frozen=True)
class LocationSql:
    """The SQL expressions for a `Location`."""

    identity: str
    timeline: str

    @classmethod
    async def for_server(cls, connection: Any) -> Self:
        """Leaves out the functions that this server withholds, as some hosted ones do."""
        cluster, timeline = [await _if_allowed(connection, expression) for expression in (_CLUSTER, _TIMELINE)]
        return cls(f"concat_ws(' ', {cluster}, {_TABLES})", timeline)


async def _if_allowed(connection: Any, expression: str) -> str:
    try:
        await connection.execute(f"SELECT {expression}")
    except _WITHHELD:
        return "''::text"
    return expression
