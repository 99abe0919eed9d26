"""Opens a database by its URL and brings its tables up to date."""

import contextvars
import importlib
import pkgutil
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from tortoise.apps import Apps
from tortoise.context import TortoiseContext

from consigne import database_url
from consigne.models import migrations
from consigne.models.db.database import Contended, Database, DatabaseError, Forbidden
from consigne.models.db.querysets import open_clients
from consigne.models.db.rebuilds import losing_nothing

APPS: dict[str, Any] = {
    "consigne": {"models": ["consigne.models"], "migrations": migrations.__name__, "default_connection": "consigne"}
}
_LEDGER = "consigne_migration"
_bound_kind: type[Database] | None = None


def _parsed(url: str) -> Path | database_url.PostgresUrl:
    try:
        return database_url.parse(url)
    except database_url.InvalidUrl as error:
        raise DatabaseError(str(error)) from None


def sqlite_path(url: str) -> Path | None:
    """The file that a URL names, or None for PostgreSQL."""
    return target if isinstance(target := _parsed(url), Path) else None


def _database_at(url: str, listen_url: str | None, patience: float) -> Database:
    # Each driver is imported only if it is used, which shortens the start.
    if isinstance(target := _parsed(url), Path):
        from consigne.models.db.sqlite import Sqlite

        return Sqlite(target)
    from consigne.models.db.postgres import Postgres

    if isinstance(listen_target := _parsed(listen_url) if listen_url else None, Path):
        raise DatabaseError("The URL for LISTEN must start with postgresql://.")
    return Postgres(target, listen_url=listen_target, patience=patience)


async def open_database(
    url: str, *, listen_url: str | None = None, patience: float = 10, may_migrate: bool = True
) -> Database:
    """`patience` is how many seconds a frozen process may keep its locks."""
    database = _database_at(url, listen_url, patience)
    try:
        # `TortoiseContext.init` would reset the time zone and routers of a host application that uses Tortoise too.
        with TortoiseContext() as context:
            connections = database.tortoise_connections()
            context.connections._init_config(connections)
            database.context = contextvars.copy_context()
            _bind_models(context, type(database))
            await database.connect({name: context.connections.get(name) for name in connections})
            await _migrate(database, may_migrate)
    except BaseException as error:
        await database.close()
        if isinstance(error, (OSError, ValueError, DatabaseError, *database.failures)):
            reason = " ".join(str(error).split()) or "no reply"
            raise DatabaseError(f"Cannot open the database {database}: {reason}") from error
        raise
    open_clients[database] = database.client
    return database


def _bind_models(context: TortoiseContext, kind: type[Database]) -> None:
    """Tortoise builds each model's queries for one kind of database. That is slow, so a restart keeps them."""
    global _bound_kind
    if kind is not _bound_kind:
        Apps(APPS, context.connections)
        _bound_kind = kind


def migration_names() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(migrations.__path__))


async def _migrate(database: Database, allowed: bool) -> None:
    """Applies what is missing and records it, in one transaction and under a lock.

    If nothing is missing it only reads, so a role that may not create tables can open a migrated database.
    """
    known, writer = migration_names(), database.writer
    while True:
        try:
            await writer.begin()
            break
        except Contended:
            continue
    try:
        await writer.lock_schema()
        has_ledger = await writer.has_table(_LEDGER)
        applied = {name for (name,) in await writer.fetch(f"SELECT name FROM {_LEDGER}", ())} if has_ledger else set()
        if unknown := applied.difference(known):
            raise DatabaseError(f"a newer release of Consigne wrote it (migration {max(unknown)}). Upgrade Consigne.")
        database.migrated = [name for name in known if name not in applied]
        if database.migrated and not allowed:
            raise DatabaseError("its tables are not those of this release. Run `consigne migrate` first.")
        try:
            if not has_ledger:
                await writer.execute(f"CREATE TABLE {_LEDGER} (name TEXT PRIMARY KEY)")
            for name in database.migrated:
                await _apply(database, name)
        except Forbidden as error:
            raise DatabaseError(
                f"its tables have to be created or changed. {error} Run `consigne migrate` as the role that owns them."
            ) from error
        await writer.execute("COMMIT")
    finally:
        await writer.rollback()


async def _apply(database: Database, name: str) -> None:
    path, writer = script_path(name, postgres=database.shared), database.writer
    if not path.exists():
        raise DatabaseError(f"the migration {name} has no SQL yet. Run `python -m consigne.models.db.scripting`.")
    script = path.read_text("utf-8")
    async with nullcontext() if database.shared else losing_nothing(writer, name, script):
        await writer.execute(script)
    # Tortoise's operations cannot run our Python in this transaction, or SQL that differs between the databases.
    if finish := getattr(importlib.import_module(f"{migrations.__name__}.{name}"), "finish", None):
        await finish(database)
    await writer.execute(f"INSERT INTO {_LEDGER} VALUES ('{name}')")


def script_path(name: str, *, postgres: bool) -> Path:
    """Where `scripting.py` keeps a migration's SQL."""
    folder = Path(importlib.import_module(f"{migrations.__name__}.{name}").__file__ or "").parent
    return folder / "sql" / f"{name}.{'postgresql' if postgres else 'sqlite'}.sql"


TORTOISE = {"connections": {"consigne": "sqlite://:memory:"}, "apps": APPS}
"""For `tortoise -c consigne.models.db.opening.TORTOISE makemigrations`."""
