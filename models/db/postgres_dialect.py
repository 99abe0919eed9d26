"""What PostgreSQL's readers and its writer share: its SQL, and the meaning of its errors."""

from collections.abc import Iterable
from typing import Any

import asyncpg
from tortoise.exceptions import DBConnectionError

from consigne.models.db.database import Conflict, Contended, DatabaseError, Forbidden, Reader, Unavailable
from consigne.models.db.row import Table
from consigne.models.db.trimming import Trim

CHANNEL = "consigne"
CONNECT_SECONDS = 5
FAILURES = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError, DBConnectionError)
WITHHELD = (
    asyncpg.InsufficientPrivilegeError,
    asyncpg.FeatureNotSupportedError,
    asyncpg.ObjectNotInPrerequisiteStateError,
    asyncpg.UndefinedFunctionError,
)
"""A hosted or hardened server gives one of these errors for a system function or view that it does not offer."""
_REFUSALS = (asyncpg.IntegrityConstraintViolationError, asyncpg.ProgramLimitExceededError, asyncpg.DataError)
_STALE = (
    TimeoutError,
    asyncpg.ReadOnlySQLTransactionError,
    asyncpg.DatatypeMismatchError,
    asyncpg.OutdatedSchemaCacheError,
    asyncpg.InternalServerError,
    asyncpg.UndefinedObjectError,
    asyncpg.UndefinedTableError,
)
"""After one of these errors, every connection of the pool is replaced. They have probably all gone silent, lead to a
server that no longer takes writes, or remember the tables as they were before a migration or a restore."""


def _translated(error: Exception) -> DatabaseError:
    if isinstance(error, asyncpg.LockNotAvailableError | asyncpg.TransactionRollbackError):
        return Contended(str(error))
    if isinstance(error, asyncpg.InsufficientPrivilegeError):
        return Forbidden(f"The database refuses this role: {str(error).splitlines()[0]}.")
    if isinstance(error, _REFUSALS):
        return Conflict(str(error))
    return Unavailable(f"The database is unavailable: {str(error).splitlines()[0] if str(error) else 'no reply'}.")


class Dialect(Reader):
    _pool: Any

    async def _failure(self, error: Exception) -> DatabaseError:
        if isinstance(error, _STALE):
            await self._renew_connections()
        return _translated(error)

    async def _renew_connections(self) -> None:
        await self._pool.expire_connections()

    def _parameter(self, number: int) -> str:
        return f"${number}"

    def _among(self, parameter: str) -> str:
        return f"= ANY({parameter})"

    def _list(self, values: Iterable[Any]) -> list[Any]:
        return list(values)

    def _size(self, text: str) -> str:
        return f"octet_length({text})"

    def _keys(self) -> str:
        return "unnest($1::text[]) k(value)"

    def _joined(self, column: str, rest: str) -> str:
        return f"""(SELECT string_agg("{column}", '' ORDER BY id) {rest})"""

    def _for_each(self, table: Table, rest: str, trim: Trim | None) -> str:
        return f"SELECT t.* FROM {self._keys()}, LATERAL (SELECT {self._columns(table, trim)} {rest}) t"
