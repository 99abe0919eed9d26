"""What the engine asks of a database. Statements are derived from the models' metadata, once for each shape."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from contextvars import Context
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

from tortoise.backends.base.client import BaseDBAsyncClient

from consigne.models import ids
from consigne.models.db.row import UNREADABLE, Row, Table, table_of
from consigne.models.db.trimming import LEFT_OUT, Trim, trimmed

R = TypeVar("R", bound=Row)
T = TypeVar("T")
Record = Sequence[Any]

AFTER_ANY_KEY = "~"
RECONNECTED = "reconnected"
"""A notice that the connection for notices was lost and made again, perhaps to another server."""
_COMPARISONS = {"": "=", "ne": "<>", "gt": ">", "gte": ">=", "lt": "<", "lte": "<="}


class DatabaseError(Exception):
    """The database cannot be used. The message is one line for a person."""


class Unavailable(DatabaseError):
    """The database cannot be reached or written for now."""


class Forbidden(Unavailable):
    """The role lacks a right."""


class Contended(DatabaseError):
    """Another transaction was in the way; trying again may work."""


class Conflict(DatabaseError):
    """The database refused a row."""


class Discontinuity(DatabaseError):
    """The database is not as a commit's `Continuity` describes it, so nothing was written."""


@dataclass(frozen=True)
class Location:
    """Which copy of the tables a connection leads to. Restoring a backup changes it."""

    identity: str
    """Identifies the SQLite file, or the PostgreSQL cluster, database and tables."""
    timeline: str = ""
    """PostgreSQL starts a new one at each promotion and point-in-time recovery."""
    commits: int = 0
    """How many commits a SQLite file must hold, according to the mark outside it."""


@dataclass
class Continuity:
    """What must be true for a commit to go ahead. The `RestoreState` row must also match the `Location`."""

    restored_at: int
    """The latest hold that the process knows of."""
    process_id: str
    commits: int = 0
    """The process's stored count of commits is at least this."""


@dataclass
class Changes:
    """One transaction's writes."""

    inserts: dict[Table, list[Row]] = field(default_factory=dict)
    updates: dict[Table, tuple[tuple[str, ...], list[Row]]] = field(default_factory=dict)
    """The columns to write, then the rows."""
    erasures: list[tuple[Table, str]] = field(default_factory=list)
    """Each deletes the table's rows whose id starts with the text. They run after the inserts and updates."""
    notices: list[str] = field(default_factory=list)
    """What the other processes are told: tree ids, and the words in `storage/store.py`."""
    bulky: bool = False
    """Whether writing them may take long enough to hold up the event loop."""
    continuity: Continuity | None = None


@dataclass
class Guess:
    """What a batch assumed from its cache, without locking or reading. `Writer.commit_if` checks it."""

    versions: dict[str, int]
    """The version of each tree, by id."""
    commits: int
    """The process's stored count of commits is still below this."""


class Reader(ABC):
    """Indexed reads.

    Conditions are written as in Tortoise: `column=value` (None is NULL), or a suffix among `__ne`, `__gt`, `__gte`,
    `__lt`, `__lte`, `__in` and `__startswith` (for keys). An order is a column, with `-` before it to descend.
    With `trim`, rows come without their large values, which `read_rest` fetches.
    """

    _statements: ClassVar[dict[Any, str]] = {}
    statements_run = 0
    on_unreadable: Callable[[Row], None] | None = None
    """Called with each row that is read without some value, because that value is not valid."""

    @abstractmethod
    async def fetch(self, sql: str, parameters: Sequence[Any]) -> Sequence[Record]: ...

    @abstractmethod
    def _parameter(self, number: int) -> str: ...

    @abstractmethod
    def _among(self, parameter: str) -> str: ...

    @abstractmethod
    def _list(self, values: Iterable[Any]) -> Any: ...

    @abstractmethod
    def _size(self, text: str) -> str:
        """The size in bytes of an SQL expression's value."""

    @abstractmethod
    def _for_each(self, table: Table, rest: str, trim: Trim | None) -> str:
        """Selects the table's columns `rest` for each `k.value` of the list in the first parameter."""

    @abstractmethod
    def _keys(self) -> str:
        """A table `k` whose column `value` holds the list in the first parameter."""

    @abstractmethod
    def _joined(self, column: str, rest: str) -> str:
        """A subquery that joins a column's texts in id order. `rest` is its FROM and WHERE."""

    def _columns(self, table: Table, trim: Trim | None, prefix: str = "") -> str:
        """The list of a SELECT whose records `decoder(table, trim)` turns into rows."""
        shape = (type(self), table, trim, prefix)
        if (sql := self._statements.get(shape)) is None:
            values = {column: f'{prefix}"{column}"' for column in table.columns}
            if trim:
                for column in trimmed(table, trim).large:
                    value, size = values[column], self._size(values[column])
                    values[column] = f"CASE WHEN {size} > {trim.over:d} THEN '{LEFT_OUT}' || {size} ELSE {value} END"
            sql = self._statements[shape] = ", ".join(values.values())
        return sql

    def _rows(self, table: Table, trim: Trim | None, records: Sequence[Record]) -> list[Any]:
        rows = list(map(decoder(table, trim), records))
        for row in rows:
            if UNREADABLE in row.__dict__ and self.on_unreadable:
                self.on_unreadable(row)
        return rows

    async def get(self, model: type[R], id: str) -> R | None:
        rows = await self.select(model, id=id)
        return rows[0] if rows else None

    async def select(
        self, model: type[R], *, order: str = "", limit: int | None = None, trim: Trim | None = None, **where: Any
    ) -> list[R]:
        table = table_of(model)
        records = await self._run(table, f"SELECT {self._columns(table, trim)}", where, order=order, limit=limit)
        return self._rows(table, trim, records)

    async def select_column(self, model: type[Row], column: str, ids: Collection[str]) -> dict[str, Any]:
        """One column's current value for each of the rows that exist, by id."""
        table = table_of(model)
        decode = table.decoders.get(column)
        records = await self._run(table, f'SELECT id, "{column}"', {"id__in": ids})
        return {id: decode(value) if decode and value is not None else value for id, value in records}

    async def read_rest(self, rows: Sequence[Row], column: str) -> None:
        """Gives trimmed rows of one model the column's current value. A row deleted since still lacks it."""
        if lacking := [row for row in rows if column not in row.__dict__]:
            found = await self.select_column(type(lacking[0]), column, {row.id for row in lacking})
            for row in lacking:
                if row.id in found:
                    row.__dict__[column] = found[row.id]

    async def select_each(
        self,
        model: type[R],
        column: str,
        keys: Collection[str],
        *,
        order: str,
        limit: int,
        trim: Trim | None = None,
        **where: Any,
    ) -> dict[str, list[R]]:
        """The first `limit` rows for each key, in one statement whose cost does not depend on the other rows."""
        table = table_of(model)
        found: dict[str, list[R]] = {key: [] for key in keys}
        records = await self._run(table, "", where, order=order, limit=limit, each=column, keys=keys, trim=trim)
        for row in self._rows(table, trim, records):
            found[getattr(row, column)].append(row)
        for rows in found.values():
            rows.sort(key=lambda row: getattr(row, order.lstrip("-")), reverse=order[0] == "-")
        return found

    async def count_each(self, model: type[Row], column: str, **where: Any) -> dict[Any, int]:
        """How many rows match, for each value of the column."""
        table = table_of(model)
        records = await self._run(table, f'SELECT "{column}", COUNT(*)', where, tail=f' GROUP BY "{column}"')
        decode = table.decoders.get(column)
        return {decode(value) if decode and value is not None else value: count for value, count in records}

    async def count_each_pair(self, model: type[Row], first: str, second: str, **where: Any) -> dict[Any, int]:
        """Like `count_each`, for each pair of values of two text columns."""
        table, columns = table_of(model), f'"{first}", "{second}"'
        records = await self._run(table, f"SELECT {columns}, COUNT(*)", where, tail=f" GROUP BY {columns}")
        return {(a and table.decoders[first](a), b and table.decoders[second](b)): count for a, b, count in records}

    async def distinct(self, model: type[Row], column: str) -> list[str]:
        """The values of an indexed key column, with one index probe for each."""
        first = f'SELECT MIN("{column}") FROM {table_of(model).name} WHERE "{column}" >'
        sql = (
            f"WITH RECURSIVE found(value) AS ({first} '' UNION ALL SELECT ({first} value) FROM found"
            " WHERE value IS NOT NULL) SELECT value FROM found WHERE value IS NOT NULL"
        )
        return [value for (value,) in await self.fetch(sql, ())]

    async def _run(
        self,
        table: Table,
        head: str,
        where: dict[str, Any],
        *,
        order: str = "",
        limit: int | None = None,
        each: str = "",
        keys: Collection[str] = (),
        tail: str = "",
        trim: Trim | None = None,
    ) -> Sequence[Record]:
        parameters = [self._list(map(table.encoders.get(each, str), keys))] if each else []
        conditions = []
        for condition, value in where.items():
            conditions.append((condition, value is None))
            if value is not None:
                column, _, lookup = condition.partition("__")
                encode = table.encoders.get(column)
                if lookup == "in":
                    parameters.append(self._list(map(encode, value) if encode else value))
                else:
                    parameters.append(encode(value) if encode else value)
        if limit is not None:
            parameters.append(limit)
        shape = (type(self), table, head, tuple(conditions), order, limit is not None, each, tail, trim)
        if (sql := self._statements.get(shape)) is None:
            sql = self._statements[shape] = self._derive(*shape[1:])
        return await self._count_and_fetch(sql, parameters)

    def _count_and_fetch(self, sql: str, parameters: Sequence[Any]) -> Awaitable[Sequence[Record]]:
        self.statements_run += 1
        return self.fetch(sql, parameters)

    def _derive(
        self,
        table: Table,
        head: str,
        conditions: tuple[tuple[str, bool], ...],
        order: str,
        limited: bool,
        each: str,
        tail: str,
        trim: Trim | None,
    ) -> str:
        parameters = map(self._parameter, range(2 if each else 1, 100))
        terms = [f'"{each}" = k.value'] if each else []
        for condition, null in conditions:
            column, _, lookup = condition.partition("__")
            if null:
                terms.append(f'"{column}" IS {"NOT " if lookup == "ne" else ""}NULL')
            elif lookup == "in":
                terms.append(f'"{column}" {self._among(next(parameters))}')
            elif lookup == "startswith":
                terms.append(starts_with(column, next(parameters)))
            else:
                terms.append(f'"{column}" {_COMPARISONS[lookup]} {next(parameters)}')
        rest = f"FROM {table.name}" + (" WHERE " + " AND ".join(terms) if terms else "")
        if order:
            rest += f' ORDER BY "{order.lstrip("-")}"' + (" DESC" if order[0] == "-" else "")
        if limited:
            rest += f" LIMIT {next(parameters)}"
        return self._for_each(table, rest, trim) if each else f"{head} {rest}{tail}"


class Writer(Reader):
    """The connection that writes. One task owns it and is never cancelled inside a transaction."""

    guesses = False
    """Whether this writer supports `commit_if`, which saves round trips."""
    undisturbed_since: object | None = None
    """Stays the same object for as long as no other connection writes. None if this writer cannot tell."""

    @abstractmethod
    async def now(self) -> int:
        """The database's time."""

    @abstractmethod
    async def begin(self) -> int:
        """Starts a transaction and returns the database's time."""

    async def commit_if(self, changes: Changes, guess: Guess) -> bool:
        """Outside any transaction: locks, checks the guess and, if it holds, writes and commits, all in one step."""
        return False

    @abstractmethod
    async def lock(self, model: type[R], ids: Collection[str], *, wait: bool) -> tuple[list[R], Collection[str]]:
        """Locks rows in id order. Returns them, and without `wait` the ids that another transaction holds."""

    @abstractmethod
    async def commit(self, changes: Changes) -> None:
        """Writes and commits, or raises `Discontinuity`. After `Unavailable`, it may or may not have taken effect."""

    async def evict(self, other: "Writer") -> None:
        """Ends the open transaction of another writer of this process, whose event loop is blocked, to free its locks.

        That writer then gets `Unavailable`. On SQLite, a transaction never outlasts a step of the loop.
        """

    @abstractmethod
    async def rollback(self) -> None:
        """Ends the transaction, if there is one. Never raises."""

    @abstractmethod
    async def execute(self, script: str) -> None:
        """Runs a statement of a migration."""

    @abstractmethod
    async def location(self, recorded_commits: int) -> Location:
        """Needs a transaction. `recorded_commits` is the count in the `RestoreState` row, or 0 if there is none."""

    async def has_whole(self, models: Collection[type[Row]]) -> bool:
        """False while a restore that is not atomic has yet to finish these tables."""
        return True

    @abstractmethod
    async def has_table(self, name: str) -> bool: ...

    @abstractmethod
    async def lock_schema(self) -> None:
        """Keeps other processes from migrating until the transaction ends."""


class Database(Reader):
    """Reads see the latest commit."""

    writer: Writer
    client: BaseDBAsyncClient
    """Tortoise's connection for reads."""
    shared: ClassVar[bool]
    """True for PostgreSQL, where transactions of different processes overlap and can commit out of time order."""
    failures: ClassVar[tuple[type[Exception], ...]]
    """What a queryset raises when the database is unavailable."""

    process_id: str
    """The id of the engine that opened it."""
    heard: dict[str, float]
    """Other processes whose commits were announced to this one, by id, with the `time.monotonic` of the latest."""
    migrated: Sequence[str] = ()
    """The migrations that this process applied as it opened the database."""
    context: Context
    """Context variables in which Tortoise sees our connections, whatever a host application does with it."""

    def __init__(self) -> None:
        self.process_id, self.heard = ids.new("process"), {}

    async def query(self, queryset: Callable[[], Awaitable[T]]) -> T:
        """Builds and runs a Tortoise queryset, for searches and counts that may scan. Safe to cancel."""

        async def run() -> T:
            try:
                return await queryset()
            except self.failures as error:
                raise Unavailable(f"The database is unavailable: {error}.") from error

        self.statements_run += 1
        return await shielded(asyncio.create_task(run(), context=self.context.copy()))

    @abstractmethod
    def tortoise_connections(self) -> dict[str, Any]:
        """Tortoise's configuration. The connection named `consigne` reads."""

    @abstractmethod
    async def connect(self, clients: dict[str, BaseDBAsyncClient]) -> None: ...

    @abstractmethod
    def second_writer(self) -> AbstractAsyncContextManager[Writer]:
        """A writer on a new connection, for another thread's event loop. It works while this one's is blocked."""

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def listen(self, hear: Callable[[list[str] | None], None]) -> None:
        """Until cancelled, passes on other processes' notices, or None when anything may have changed."""


def shielded(read: asyncio.Task[T]) -> Awaitable[T]:
    """Like `asyncio.shield`. If the caller is cancelled, a later error of the read is not logged as unretrieved."""
    read.add_done_callback(lambda _: read.cancelled() or read.exception())
    return asyncio.shield(read)


def decoder(table: Table, trim: Trim | None) -> Callable[[Record], Any]:
    return trimmed(table, trim).decode if trim else table.decode


def listed(columns: Iterable[str], prefix: str = "") -> str:
    return ", ".join(f'{prefix}"{column}"' for column in columns)


def starts_with(column: str, parameter: str) -> str:
    return f'"{column}" >= {parameter} AND "{column}" < {parameter} || \'{AFTER_ANY_KEY}\''
