"""Turns a Tortoise migration into SQL, for us to apply in a transaction of our own."""

import importlib

from tortoise.migrations.operations import AddIndex, CreateModel, Operation
from tortoise.migrations.schema_editor import AsyncpgSchemaEditor, SqliteSchemaEditor
from tortoise.migrations.schema_generator.state import State
from tortoise.migrations.schema_generator.state_apps import StateApps

from consigne.models import migrations
from consigne.models.db.database import Database, DatabaseError

_APP = "consigne"


def _operations(name: str) -> list[Operation]:
    return list(importlib.import_module(f"{migrations.__name__}.{name}").Migration.operations)


async def statements_of(database: Database, earlier: list[str], name: str) -> list[str]:
    state = State(models={}, apps=StateApps(default_connections={_APP: _APP}))
    for each in earlier:
        for operation in _operations(each):
            operation.state_forward(_APP, state)
    editor = (AsyncpgSchemaEditor if database.shared else SqliteSchemaEditor)(database.client, False, collect_sql=True)
    for operation in _operations(name):
        if not operation.reduces_to_sql:
            raise DatabaseError(f"the migration {name} has a step that is not SQL: {operation.describe()}")
        # Tortoise's own executor clones every model before every operation, which takes most of a second.
        before = state if isinstance(operation, CreateModel | AddIndex) else state.clone()
        operation.state_forward(_APP, state)
        await operation.database_forward(_APP, before, state, editor)
    return list(editor.collected_sql)
