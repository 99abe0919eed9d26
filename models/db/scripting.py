"""`python -m consigne.models.db.scripting` writes the SQL of each migration that is new or has changed.

Tortoise takes several seconds to derive that SQL, so a starting process reads it from these files instead.
"""

import asyncio
import hashlib
import importlib
from pathlib import Path

from tortoise.backends.asyncpg.client import AsyncpgDBClient
from tortoise.backends.sqlite.client import SqliteClient
from tortoise.context import TortoiseContext
from tortoise.migrations.operations import AddIndex, CreateModel, Operation
from tortoise.migrations.schema_editor import AsyncpgSchemaEditor, SqliteSchemaEditor
from tortoise.migrations.schema_generator.state import State
from tortoise.migrations.schema_generator.state_apps import StateApps

from consigne.models import migrations
from consigne.models.db import opening

_APP = "consigne"


def _operations(name: str) -> list[Operation]:
    return list(importlib.import_module(f"{migrations.__name__}.{name}").Migration.operations)


def _heading(name: str) -> str:
    source = Path(importlib.import_module(f"{migrations.__name__}.{name}").__file__ or "").read_text("utf-8")
    return f"-- Generated from {name}.py, whose digest is {hashlib.sha256(source.encode()).hexdigest()[:16]}.\n"


def outdated() -> list[str]:
    """The migrations whose SQL is missing, or was generated from another version of them."""

    def is_current(name: str, postgres: bool) -> bool:
        path = opening.script_path(name, postgres=postgres)
        return path.exists() and path.read_text("utf-8").startswith(_heading(name))

    return [name for name in opening.migration_names() if not (is_current(name, False) and is_current(name, True))]


async def write_scripts() -> None:
    if not (wanted := outdated()):
        return
    with TortoiseContext() as context:
        context.connections._init_config({_APP: "sqlite://:memory:"})
        state = State(models={}, apps=StateApps(default_connections={_APP: _APP}))
        for name in opening.migration_names():
            if name in wanted:
                await _write_scripts_of(name, state)
            elif name < wanted[-1]:
                for operation in _operations(name):
                    operation.state_forward(_APP, state)


async def _write_scripts_of(name: str, state: State) -> None:
    """Also moves the state past the migration. Neither client ever connects."""
    editors = {
        False: SqliteSchemaEditor(SqliteClient(":memory:", connection_name=_APP), False, collect_sql=True),
        True: AsyncpgSchemaEditor(AsyncpgDBClient(connection_name=_APP), False, collect_sql=True),
    }
    for operation in _operations(name):
        if not operation.reduces_to_sql:
            raise SystemExit(f"The migration {name} has a step that is not SQL: {operation.describe()}")
        before = state if isinstance(operation, CreateModel | AddIndex) else state.clone()  # Cloning is slow.
        operation.state_forward(_APP, state)
        for editor in editors.values():
            await operation.database_forward(_APP, before, state, editor)
    for postgres, editor in editors.items():
        statements = "".join(f"{sql.strip().removesuffix(';')};\n" for sql in editor.collected_sql)
        path = opening.script_path(name, postgres=postgres)
        path.parent.mkdir(exist_ok=True)
        path.write_text(_heading(name) + statements, "utf-8")


if __name__ == "__main__":
    asyncio.run(write_scripts())
