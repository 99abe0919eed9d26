"""Writing to PostgreSQL. A batch's rows and its notification travel as one statement."""

import secrets
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache
from itertools import count
from typing import Any

import asyncpg

from consigne.models import Process, RestoreState, Row, Tree
from consigne.models.db.database import Changes, Discontinuity, Guess, Location, R, Record, Writer, listed, starts_with
from consigne.models.db.packing import by_name
from consigne.models.db.postgres_dialect import CHANNEL, CONNECT_SECONDS, FAILURES, WITHHELD, Dialect
from consigne.models.db.postgres_location import UNFINISHED_TABLES, LocationSql
from consigne.models.db.row import Table, table_of

_NOTICE_BYTES = 7_900
_SCHEMA_LOCK = 0x636F6E7369676E65
_LONG_SECONDS = 3600
"""For migrations and erasures, whose work has no bound."""
_CLOCK_MICROS = 250_000
_USE_LZ4 = (
    "SELECT set_config(name, 'lz4', {local}) FROM pg_settings"
    " WHERE name = 'default_toast_compression' AND source = 'default' AND 'lz4' = ANY(enumvals)"
)
"""PostgreSQL's default compression takes most of the time of a large write. An operator's own choice is kept."""


_GUESS = f"""(
    SELECT count(*) FROM (
        SELECT FROM {table_of(Tree).name} t JOIN unnest($5::text[], $6::bigint[]) k(id, version) USING (id, version)
        FOR UPDATE OF t SKIP LOCKED
    ) unchanged
) = cardinality($5) AND EXISTS (
    SELECT FROM {table_of(Process).name} WHERE id = $3 AND commits >= $4 AND commits < $7 FOR UPDATE
)"""
_OWN_COMMITS = f"($4::bigint = 0 OR EXISTS (SELECT FROM {table_of(Process).name} WHERE id = $3 AND commits >= $4))"


async def may_use_lz4(connection: Any) -> bool:
    """Tries the setting for one statement. A hardened server may withhold `pg_settings`."""
    try:
        return bool(await connection.fetchval(_USE_LZ4.format(local=True)))
    except WITHHELD:
        return False


@cache
def _write(
    inserts: tuple[Table, ...],
    updates: tuple[tuple[Table, tuple[str, ...]], ...],
    location: LocationSql | None,
    guessed: bool,
) -> str:
    """The parameters: the notices, three for continuity if `location` is given, three for a guess, then the rows."""
    restore_state = table_of(RestoreState).name
    steps, holds, numbers = [], "true", count(2)
    if location:
        steps.append(
            f"conditions AS MATERIALIZED (SELECT EXISTS (SELECT FROM {restore_state} WHERE id = '{RestoreState.ID}'"
            f" AND restored_at = $2 AND identity = {location.identity} AND timeline = {location.timeline})"
            f" AND {_GUESS if guessed else _OWN_COMMITS} AS holds)"
        )
        holds, numbers = "(SELECT holds FROM conditions)", count(8 if guessed else 5)
    parts = [
        f"INSERT INTO {t.name} SELECT * FROM unnest(${next(numbers)}::{t.name}[]) WHERE {holds}{t.on_conflict}"
        for t in inserts
    ]
    for table, columns in updates:
        assignments = ", ".join(f'"{column}" = u."{column}"' for column in columns)
        rows = f"unnest(${next(numbers)}::{table.name}[]) u"
        parts.append(f"UPDATE {table.name} t SET {assignments} FROM {rows} WHERE t.id = u.id AND {holds}")
    steps += [f"w{number} AS ({part})" for number, part in enumerate(parts)]
    notify = f"SELECT count(pg_notify('{CHANNEL}', notice)) FROM unnest($1::text[]) notice WHERE {holds}"
    return f"WITH {', '.join(steps)} SELECT {holds}, ({notify})"


class PostgresWriter(Dialect, Writer):
    def __init__(
        self, pool: asyncpg.Pool, sender: str, patience: float, location: LocationSql, *, pooled: bool, lz4: bool
    ) -> None:
        self._location = location
        self.guesses = not pooled
        self._pool = pool
        self._sender = sender
        self._connection: Any = None
        self._timeout: float | None = None
        """For the rest of the transaction, in place of the pool's."""
        self._time = self._read_at = 0
        self._updated: dict[Table, tuple[str, ...]] = {}
        # Every statement here goes by key. A plan made while a table is small would scan it, and stay cached.
        settings = {
            "lock_timeout": 250,
            "idle_in_transaction_session_timeout": max(int(patience * 1000), 250),
            "plan_cache_mode": "force_generic_plan",
            "enable_seqscan": "off",
            "enable_hashjoin": "off",
            "enable_mergejoin": "off",
            "enable_bitmapscan": "off",
            "jit": "off",
        }
        # Behind a pooler the session is not ours, so it keeps nothing. Otherwise it ends with this writer.
        script = "".join(f"SET {'LOCAL ' * pooled}{name} = {value};" for name, value in settings.items())
        self._mark = secrets.randbits(31), secrets.randbits(31)
        """An advisory lock that each transaction holds, by which `evict` finds its session even behind a pooler."""
        self._begin = f"BEGIN ISOLATION LEVEL READ COMMITTED;{script * pooled}SELECT pg_advisory_xact_lock{self._mark}"
        use_lz4 = _USE_LZ4.format(local=pooled) if lz4 else ""
        self._session = "" if pooled else f"SET default_transaction_isolation = 'read committed';{script}{use_lz4}"
        self._before_bulky_write = use_lz4 if pooled else ""

    async def _connected(self) -> Any:
        if self._connection is None:
            self._connection = await self._pool.acquire()
            try:
                if self._session:
                    await self._connection.execute(self._session)
            except FAILURES:
                await self.release()
                raise
        return self._connection

    async def fetch(self, sql: str, parameters: Sequence[Any]) -> Sequence[Record]:
        try:
            connection = await self._connected()
            return await connection.fetch(sql, *parameters, timeout=self._timeout)  # type: ignore[no-any-return]
        except FAILURES as error:
            raise await self._failure(error) from error

    async def execute(self, script: str) -> None:
        try:
            await (await self._connected()).execute(script, timeout=self._timeout)
        except FAILURES as error:
            raise await self._failure(error) from error

    async def begin(self) -> int:
        self._timeout = None
        await self.execute(self._begin)
        return await self.now()

    async def now(self) -> int:
        # Reading the database's clock is a round trip, so between readings our own clock measures what has passed.
        passed = time.time_ns() // 1000 - self._read_at
        if not 0 <= passed < _CLOCK_MICROS:
            passed, self._time = 0, await self._read_clock()
            self._read_at = time.time_ns() // 1000
        return self._time + passed

    async def _read_clock(self) -> int:
        """A slow reply is out of date, as when this process was suspended meanwhile, so it then asks again."""
        for _ in range(3):
            asked = time.monotonic()
            ((now,),) = await self.fetch("SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint", ())
            if time.monotonic() - asked < _CLOCK_MICROS / 1e6:
                break
        return int(now)

    async def lock(self, model: type[R], ids: Collection[str], *, wait: bool) -> tuple[list[R], Collection[str]]:
        table = table_of(model)
        tail = " FOR UPDATE" if wait else " FOR UPDATE SKIP LOCKED"
        records = await self._run(table, f"SELECT {listed(table.columns)}", {"id__in": ids}, order="id", tail=tail)
        rows: list[R] = self._rows(table, None, records)
        if wait or len(rows) == len(ids):
            return rows, ()
        return rows, await self.count_each(model, "id", id__in={*ids} - {row.id for row in rows})

    async def _write(self, changes: Changes, *guess: Any) -> bool:
        inserts = sorted(changes.inserts.items(), key=lambda item: item[0].name)
        updates = [
            (table, (self._widened(table, columns), rows))
            for table, (columns, rows) in sorted(changes.updates.items(), key=lambda item: item[0].name)
        ]
        parameters: list[Any] = [self._payloads(changes.notices)]
        if continuity := changes.continuity:
            parameters += continuity.restored_at, continuity.process_id, continuity.commits, *guess
        parameters += [by_name(table, rows, table.columns) for table, rows in inserts]
        parameters += [by_name(table, rows, (*columns, "id")) for table, (columns, rows) in updates]
        shape = tuple(table for table, _ in inserts), tuple((table, columns) for table, (columns, _) in updates)
        ((held, _),) = await self.fetch(_write(*shape, self._location if continuity else None, bool(guess)), parameters)
        return bool(held)

    def _widened(self, table: Table, columns: tuple[str, ...]) -> tuple[str, ...]:
        """An update writes every column that ever changed in its table, which keeps the prepared statements few."""
        if not set(known := self._updated.get(table, ())).issuperset(columns):
            known = self._updated[table] = tuple(sorted({*known, *columns}))
        return known

    async def commit_if(self, changes: Changes, guess: Guess) -> bool:
        assert changes.continuity
        self._timeout, trees = None, guess.versions
        return await self._write(changes, list(trees), list(trees.values()), guess.commits)

    async def commit(self, changes: Changes) -> None:
        if changes.bulky and self._before_bulky_write:
            await self.execute(self._before_bulky_write)
        if (changes.inserts or changes.updates) and not await self._write(changes):
            raise Discontinuity
        for table, prefix in changes.erasures:
            self._timeout = _LONG_SECONDS
            await self.fetch(f"DELETE FROM {table.name} WHERE {starts_with('id', '$1')}", (prefix,))
        self._timeout = None
        await self.execute("COMMIT")

    def _payloads(self, notices: list[str]) -> list[str]:
        payloads: list[str] = []
        for notice in notices:
            if not payloads or len(payloads[-1]) + len(notice) > _NOTICE_BYTES:
                payloads.append(self._sender)
            payloads[-1] += " " + notice
        return payloads

    async def rollback(self) -> None:
        if self._connection is not None:
            try:
                if self._connection.is_closed() or self._connection.is_in_transaction():
                    await self._connection.execute("ROLLBACK", timeout=CONNECT_SECONDS)
            except FAILURES:
                await self.release()

    async def evict(self, other: Writer) -> None:
        # The idle timeout is not enough: it does not run between a statement's preparation and its execution.
        assert isinstance(other, PostgresWriter)
        await self.fetch(
            "SELECT pg_terminate_backend(pid) FROM pg_locks"
            " WHERE locktype = 'advisory' AND classid = $1 AND objid = $2 AND objsubid = 2",
            other._mark,
        )

    async def _renew_connections(self) -> None:
        await self.release()
        await super()._renew_connections()

    async def release(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(*FAILURES):
                connection.terminate()
                await self._pool.release(connection)

    async def location(self, recorded_commits: int) -> Location:
        ((identity, timeline),) = await self.fetch(f"SELECT {self._location.identity}, {self._location.timeline}", ())
        return Location(identity, timeline)

    async def has_whole(self, models: Collection[type[Row]]) -> bool:
        ((unfinished,),) = await self.fetch(UNFINISHED_TABLES, ([table_of(model).name for model in models],))
        return not unfinished

    async def has_table(self, name: str) -> bool:
        sql = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = $1"
        return bool(await self.fetch(sql, (name,)))

    async def lock_schema(self) -> None:
        self._timeout = _LONG_SECONDS
        await self.execute(
            "SET LOCAL lock_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 60000;"
            f" SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})"
        )
