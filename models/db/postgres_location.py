"""Which copy of the tables a PostgreSQL connection leads to. It reads only what an ordinary role may read."""

from dataclasses import dataclass
from typing import Any, Self

from consigne.models.db.postgres_dialect import WITHHELD

_TABLES = "(SELECT oid FROM pg_database WHERE datname = current_database()), to_regclass('consigne_tree')::oid"
_CLUSTER = "(SELECT system_identifier FROM pg_control_system())"
_TIMELINE = "left(pg_walfile_name(pg_current_wal_lsn()), 8)"
"""`pg_control_checkpoint` would give the old timeline until the first checkpoint after a promotion."""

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
        cluster = await _if_public(connection, _CLUSTER, "pg_control_system()")
        timeline = await _if_public(connection, _TIMELINE, "pg_walfile_name(pg_lsn)", "pg_current_wal_lsn()")
        return cls(f"concat_ws(' ', {cluster}, {_TABLES})", timeline)


async def _if_public(connection: Any, expression: str, *functions: str) -> str:
    """The expression if every role may evaluate it, or else an empty text.

    If only some roles could, processes with different roles would work out different locations for one database, and
    each would take it for a restored copy.
    """
    public = " AND ".join(f"has_function_privilege('public', '{function}', 'execute')" for function in functions)
    try:
        allowed = await connection.fetchval(f"SELECT {public}") and await connection.fetchval(f"SELECT {expression}")
    except WITHHELD:
        allowed = False
    return expression if allowed else "''::text"
