"""Opens a database by its URL and brings its tables up to date."""

import contextvars
import importlib
import pkgutil
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from tortoise.apps import Apps
from tortoise.context import TortoiseContext

from consigne.models import migrations
from consigne.models.db.database import Contended, Database, DatabaseError
from consigne.models.db.rebuilds import losing_nothing

APPS: dict[str, Any] = {
    "consigne": {"models": ["consigne.models"], "migrations": migrations.__name__, "default_connection": "consigne"}
}
_LEDGER = "consigne_migration"
_scripts: dict[tuple[type[Database], str], list[str]] = {}


def sqlite_path(url: str) -> Path | None:
    """The file that a URL names, or None for PostgreSQL."""
    scheme, separator, rest = url.strip().partition("://")
    if separator and scheme in ("postgresql", "postgres"):
        return None
    if separator and scheme != "sqlite":
        raise DatabaseError(
            f"A database URL starts with sqlite:// or postgresql://, or is a file path; got {scheme}://."
        )
    path = rest if separator else scheme
    if path.strip("/") in ("", ":memory:"):
        raise DatabaseError("A SQLite database needs a file path: tasks have to outlive the process.")
    return Path(path).expanduser().resolve()


def _database_at(url: str, listen_url: str | None, patience: float) -> Database:
    # Each driver is imported only if it is used, which shortens the start.
    if path := sqlite_path(url):
        from consigne.models.db.sqlite import Sqlite

        return Sqlite(path)
    from consigne.models.db.postgres import Postgres

    try:
        return Postgres(url.strip(), listen_url=listen_url, patience=patience)
    except ValueError as error:
        raise DatabaseError("The PostgreSQL URL is malformed.") from error


async def open_database(url: str, *, listen_url: str | None = None, patience: float = 10) -> Database:
    """`patience` is how many seconds a frozen process may keep its locks."""
    database = _database_at(url, listen_url, patience)
    try:
        # `TortoiseContext.init` would reset the time zone and routers of a host application that uses Tortoise too.
        with TortoiseContext() as context:
            connections = database.tortoise_connections()
            context.connections._init_config(connections)
            database.context = contextvars.copy_context()
            Apps(APPS, context.connections)
            await database.connect({name: context.connections.get(name) for name in connections})
            await _migrate(database)
    except BaseException as error:
        await database.close()
        if isinstance(error, (OSError, ValueError, DatabaseError, *database.failures)):
            reason = " ".join(str(error).split()) or "no reply"
            raise DatabaseError(f"Cannot open the database {database}: {reason}") from error
        raise
    return database


def migration_names() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(migrations.__path__))


async def _migrate(database: Database) -> None:
    """Applies what is missing and records it, in one transaction and under a lock."""
    known, writer = migration_names(), database.writer
    while True:
        try:
            await writer.begin()
            break
        except Contended:
            continue
    try:
        await writer.lock_schema()
        await writer.execute(f"CREATE TABLE IF NOT EXISTS {_LEDGER} (name TEXT PRIMARY KEY)")
        applied = {name for (name,) in await writer.fetch(f"SELECT name FROM {_LEDGER}", ())}
        if unknown := applied.difference(known):
            raise DatabaseError(f"a newer release of Consigne wrote it (migration {max(unknown)}). Upgrade Consigne.")
        for name in known:
            if name not in applied:
                scripts = await _scripts_of(database, name)
                async with nullcontext() if database.shared else losing_nothing(writer, name, scripts):
                    for script in scripts:
                        await writer.execute(script)
                await writer.execute(f"INSERT INTO {_LEDGER} VALUES ('{name}')")
        await writer.execute("COMMIT")
    finally:
        await writer.rollback()


async def _scripts_of(database: Database, name: str) -> list[str]:
    if (type(database), name) not in _scripts:
        scripting = importlib.import_module("consigne.models.db.scripting")  # Only a start that migrates needs it.
        earlier = [each for each in migration_names() if each < name]
        _scripts[type(database), name] = await scripting.statements_of(database, earlier, name)
    return _scripts[type(database), name]


TORTOISE = {"connections": {"consigne": "sqlite://:memory:"}, "apps": APPS}
"""For `tortoise -c consigne.models.db.opening.TORTOISE makemigrations`."""
