"""SQLite.

Indexed statements run on the event loop's thread. They take microseconds, whereas another thread would have to win
the interpreter lock back for every row. What can block runs in aiosqlite's thread: bulky writes, querysets, and a
commit's flush, unless the commit is small and the disk has been quick. A step in that thread also ends its
transaction there, so a blocked event loop never keeps the file locked.
"""

import asyncio
import math
import os
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Sequence
from contextlib import asynccontextmanager, closing, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

import aiosqlite
from pydantic_core import to_json
from tortoise.backends.base.client import BaseDBAsyncClient
from tortoise.backends.sqlite.client import SqliteClient
from tortoise.exceptions import OperationalError

from consigne.models import Origin, RestoreState
from consigne.models.db import word_index
from consigne.models.db.database import (
    Changes,
    Conflict,
    Contended,
    Continuity,
    Database,
    DatabaseError,
    Discontinuity,
    Location,
    R,
    Reader,
    Record,
    Unavailable,
    Writer,
    listed,
    starts_with,
)
from consigne.models.db.packing import Shape, in_records, pack
from consigne.models.db.querysets import open_clients
from consigne.models.db.row import Table, table_of
from consigne.models.db.sqlite_mark import Mark, identity_of, refuse_foreign_log
from consigne.models.db.trimming import Trim

_POLL_SECONDS = 0.025
_BUSY_SECONDS = 2.0
_STATEMENTS = 1024
_QUICK_FLUSH_SECONDS = 0.0005
"""While small commits take less than this, handing one to another thread would cost about as much as the commit."""
_SMALL_COMMIT_ROWS = 40
_ROWS_IN_AN_INSERT = 8
"""Inserting this many rows with one statement takes half as long as one by one."""
_RESTORE_STATE = table_of(RestoreState).name
WAL_BYTES = 16 << 20
"""The write-ahead log is checkpointed when its file grows past this, and is then cut back to it."""


class Client(SqliteClient):
    """Tortoise's client, with a connection that the event loop's thread may use between awaits."""

    async def create_connection(self, with_db: bool) -> None:
        self._connection = await aiosqlite.connect(
            self.filename,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=_STATEMENTS,
            factory=sqlite3.Connection,  # The default is a slower subclass, which watches for use by agent code.
        )
        for pragma, value in self.pragmas.items():
            await self._set(self._connection, f"PRAGMA {pragma}={value}")

    @staticmethod
    async def _set(connection: aiosqlite.Connection, pragma: str) -> None:
        # Turning WAL on ignores the busy timeout, so two first starts have to take turns by themselves.
        for _ in range(500):
            try:
                await connection.execute_fetchall(pragma)
                return
            except sqlite3.OperationalError as error:
                if not _is_busy(error):
                    raise
                await asyncio.sleep(0.01)
        raise Contended("the database file stays locked")


client_class = Client


def _is_busy(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


def _translated(error: sqlite3.Error) -> DatabaseError:
    if _is_busy(error):
        return Contended(str(error))
    if isinstance(error, sqlite3.IntegrityError | sqlite3.DataError | sqlite3.ProgrammingError):
        return Conflict(str(error))
    return Unavailable(f"The database is unavailable: {error}.")


def _connection_of(client: BaseDBAsyncClient) -> aiosqlite.Connection:
    assert isinstance(client, Client) and client._connection
    return client._connection


class _Dialect(Reader):
    _direct: sqlite3.Connection

    async def fetch(self, sql: str, parameters: Sequence[Any]) -> Sequence[Record]:
        try:
            return self._direct.execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            raise _translated(error) from error

    def _parameter(self, number: int) -> str:
        return f"?{number}"

    def _among(self, parameter: str) -> str:
        return f"IN (SELECT value FROM json_each({parameter}))"

    def _list(self, values: Iterable[Any]) -> str:
        return to_json(list(values)).decode()

    def _size(self, text: str) -> str:
        return f"octet_length({text})" if sqlite3.sqlite_version_info >= (3, 43) else f"length(CAST({text} AS BLOB))"

    def _keys(self) -> str:
        return "json_each(?1) k"

    def _joined(self, column: str, rest: str) -> str:
        # SQLite keeps a subquery's order for `group_concat`, which takes an ORDER BY of its own only from 3.44.
        return f"""(SELECT group_concat("{column}", '') FROM (SELECT "{column}" {rest} ORDER BY id))"""

    def _for_each(self, table: Table, rest: str, trim: Trim | None) -> str:
        return (
            f"SELECT {self._columns(table, trim, 't.')} FROM {self._keys()}"
            f" CROSS JOIN {table.name} t ON t.rowid IN (SELECT rowid {rest})"
        )


@lru_cache(maxsize=_STATEMENTS)
def _insert(shape: Shape, rows: int) -> str:
    """A failure undoes the whole transaction, so `OR FAIL` spares SQLite a journal for undoing just this statement."""
    records = ", ".join([f"({', '.join('?' * len(shape.columns))})"] * rows)
    return f"INSERT OR FAIL INTO {shape.table.name} ({listed(shape.columns)}) VALUES {records}{shape.table.on_conflict}"


@lru_cache(maxsize=_STATEMENTS)
def _update(shape: Shape) -> str:
    """The shape's last column is the id."""
    assignments = [f'"{column}" = ?' for column in shape.columns[:-1]]
    assignments += [f'"{column}" = NULL' for column in shape.null_columns]
    return f"UPDATE {shape.table.name} SET {', '.join(assignments)} WHERE id = ?"


def _checkpoint(path: Path) -> None:
    # A connection cannot checkpoint inside its own transaction, so this takes another.
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA fullfsync=ON")
        connection.execute("PRAGMA wal_checkpoint(PASSIVE)")


class _Writer(_Dialect, Writer):
    def __init__(self, connection: aiosqlite.Connection, path: Path) -> None:
        self._threaded = connection
        self._path = path
        self._wal = f"{path}-wal"
        self._inode = path.stat().st_ino
        self._mark = Mark(path)
        self._direct = connection._conn
        self._data_version = None
        self._counted: tuple[int, int] | None = None
        """`RestoreState.commits` and `restored_at` as this writer left them. None if another may have written."""
        self._flush_seconds = math.inf
        """A running average for small commits."""
        self.idle = True

    async def now(self) -> int:
        return time.time_ns() // 1000

    async def begin(self) -> int:
        self._require_same_file()
        await self._lock_file()
        if self._wal_is_full():
            await self._checkpoint()
            await self._lock_file()
        ((data_version,),) = await self.fetch("PRAGMA data_version", ())
        if data_version != self._data_version:  # Another connection has written.
            self._data_version, self._counted, self.undisturbed_since = data_version, None, object()
        return await self.now()

    def _require_same_file(self) -> None:
        """SQLite would go on writing to a file that has lost its name, and all of that would be lost."""
        with suppress(OSError):
            if os.stat(self._path).st_ino == self._inode:
                return
        raise Unavailable("The database file was replaced or removed while in use. Restart this process.")

    def _wal_is_full(self) -> bool:
        try:
            return os.stat(self._wal).st_size > WAL_BYTES
        except OSError as error:
            raise Unavailable(f"The database is unavailable: {error}.") from error

    async def _checkpoint(self) -> None:
        """Checkpoints under the write lock, then releases that lock: only a later transaction can restart the log.

        Before SQLite 3.51.3, a checkpoint that overlaps another connection's restart of the log can corrupt the
        database (the WAL-reset bug). SQLite's automatic checkpoints take no write lock, so they are turned off.
        """

        def checkpoint() -> None:
            try:
                _checkpoint(self._path)
            finally:
                self._direct.rollback()

        try:
            await self._threaded._execute(checkpoint)  # type: ignore[no-untyped-call]
        except sqlite3.Error as error:
            raise _translated(error) from error
        finally:
            await self.rollback()

    async def _lock_file(self) -> None:
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                await self.fetch("BEGIN IMMEDIATE", ())
            except Contended:
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(0.001)
            else:
                self.idle = False
                return

    async def lock(self, model: type[R], ids: Collection[str], *, wait: bool) -> tuple[list[R], Collection[str]]:
        return await self.select(model, id__in=ids), ()

    async def commit(self, changes: Changes) -> None:
        try:
            counted = self._count_commit(changes.continuity) if changes.continuity else None
            self._counted = None
            if changes.bulky or changes.erasures:
                await self._threaded._execute(self._finish, changes)  # type: ignore[no-untyped-call]
            elif self._write(changes) > _SMALL_COMMIT_ROWS:
                await self._threaded._execute(self._finish, Changes())  # type: ignore[no-untyped-call]
            elif self._flush_seconds < _QUICK_FLUSH_SECONDS:
                self._finish_small()
            else:
                await self._threaded._execute(self._finish_small)  # type: ignore[no-untyped-call]
        except sqlite3.Error as error:
            raise _translated(error) from error
        self.idle = True
        if not (counted and changes.continuity):  # Not the committer's commit, so what it remembers may be stale.
            self.undisturbed_since = object()
        elif self._mark.advance(*counted):
            self._counted = counted[1], changes.continuity.restored_at

    def _count_commit(self, continuity: Continuity) -> tuple[int, int]:
        """Returns the mark and the new count. The mark covers every process's commits, this one's included."""
        mark: int | None
        restored_at: int | None
        if self._counted:
            mark = commits = self._counted[0]
            restored_at = self._counted[1]
        else:
            found = self._direct.execute(f"SELECT commits, restored_at FROM {_RESTORE_STATE}").fetchall()
            commits, restored_at = found[0] if found else (0, None)
            mark = self._mark.read()
        if mark is None or commits < mark or restored_at != continuity.restored_at:
            raise Discontinuity
        self._direct.execute(f"UPDATE {_RESTORE_STATE} SET commits = commits + 1")
        return mark, commits + 1

    async def location(self, recorded_commits: int) -> Location:
        try:
            if (mark := self._mark.read()) is None:
                # A database that has had a mark and lost it is a copy. A mark ahead of it keeps that evidence.
                self._mark.create(mark := recorded_commits + 1 if recorded_commits else 0)
            return Location(identity_of(self._path), commits=mark)
        except OSError as error:
            raise Unavailable(f"The database's mark cannot be read or written: {error}.") from error

    def _finish(self, changes: Changes) -> None:
        try:
            self._write(changes)
            self._direct.commit()
        finally:
            self._direct.rollback()

    def _finish_small(self) -> None:
        started = time.monotonic()
        try:
            self._direct.commit()
        finally:
            self._direct.rollback()
        seconds = time.monotonic() - started
        self._flush_seconds = seconds if self._flush_seconds == math.inf else 0.9 * self._flush_seconds + 0.1 * seconds

    def _write(self, changes: Changes) -> int:
        """Returns how many rows it changed."""
        before = self._direct.total_changes
        for table, rows in changes.inserts.items():
            for shape, values in pack(table, rows, table.columns).items():
                self._insert_rows(shape, values)
            if table.model is Origin:
                word_index.add(self._direct, cast(list[Origin], rows))
        for table, (columns, rows) in changes.updates.items():
            for shape, values in pack(table, rows, (*columns, "id")).items():
                self._direct.executemany(_update(shape), in_records(values, len(shape.columns)))
        for table, prefix in changes.erasures:
            self._direct.execute(f"DELETE FROM {table.name} WHERE {starts_with('id', '?1')}", (prefix,))
            if table.model is Origin:
                word_index.erase(self._direct, prefix)
        return self._direct.total_changes - before

    def _insert_rows(self, shape: Shape, values: list[Any]) -> None:
        width = len(shape.columns)
        if in_groups := len(values) - len(values) % (group := _ROWS_IN_AN_INSERT * width):
            self._direct.executemany(_insert(shape, _ROWS_IN_AN_INSERT), in_records(values[:in_groups], group))
        self._direct.executemany(_insert(shape, 1), in_records(values[in_groups:], width))

    async def rollback(self) -> None:
        with suppress(sqlite3.Error):
            self._direct.rollback()
        self.idle = True

    async def execute(self, script: str) -> None:
        # `executescript` would commit first, and a migration must be all or nothing.
        statement = ""
        for part in script.split(";"):
            statement += part + ";"
            if sqlite3.complete_statement(statement):
                await self.fetch(statement, ())
                statement = ""

    async def has_table(self, name: str) -> bool:
        return bool(await self.fetch("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)))

    async def lock_schema(self) -> None:
        """A transaction already holds the whole file."""


class Sqlite(_Dialect, Database):
    shared = False
    failures = (sqlite3.Error, OperationalError)
    writer: _Writer

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self._clients: list[BaseDBAsyncClient] = []

    def __str__(self) -> str:
        return str(self.path)

    def tortoise_connections(self) -> dict[str, Any]:
        def connection(**pragmas: Any) -> dict[str, Any]:
            # On macOS, a plain fsync leaves the data in the drive's cache. Elsewhere, `fullfsync` changes nothing.
            common = {"file_path": str(self.path), "journal_size_limit": WAL_BYTES, "fullfsync": "ON"}
            return {"engine": __name__, "credentials": common | pragmas}

        return {
            "writer": connection(synchronous="FULL", cache_size=-16_000, wal_autocheckpoint=0, busy_timeout=0),
            "direct": connection(query_only="ON"),
            "consigne": connection(query_only="ON"),
        }

    async def connect(self, clients: dict[str, BaseDBAsyncClient]) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self.path.exists():  # Closing a descriptor would drop this process's locks on a file in use.
            self.path.touch(mode=0o600)
        refuse_foreign_log(self.path)
        for client in clients.values():
            self._clients.append(client)
            await client.create_connection(with_db=True)
        self.writer = _Writer(_connection_of(clients["writer"]), self.path)
        self._direct = _connection_of(clients["direct"])._conn
        self.client = clients["consigne"]
        _connection_of(self.client).row_factory = sqlite3.Row

    @asynccontextmanager
    async def second_writer(self) -> AsyncIterator[Writer]:
        client = Client(connection_name="second writer", **self.tortoise_connections()["writer"]["credentials"])
        try:
            await client.create_connection(with_db=True)
            yield _Writer(_connection_of(client), self.path)
        except sqlite3.Error as error:
            raise _translated(error) from error
        finally:
            await client.close()

    async def close(self) -> None:
        open_clients.pop(self, None)
        for client in reversed(self._clients):
            await client.close()

    async def listen(self, hear: Callable[[list[str] | None], None]) -> None:
        # Asked on the writing connection, this number moves only when another process commits.
        known = None
        while True:
            if self.writer.idle:
                with suppress(DatabaseError):
                    version = await self.writer.fetch("PRAGMA data_version", ())
                    if version != known:
                        known = version
                        hear(None)
            await asyncio.sleep(_POLL_SECONDS)
