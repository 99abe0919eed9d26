import re
import sqlite3
import sys
from contextlib import closing

import pytest

from consigne import Limits, NewTask, TaskState, Verification, WaitKind
from consigne.engine.clock import Clock
from consigne.models import Goal, Task, Wait, migrations
from consigne.models.db import opening, scripting
from consigne.models.db.database import DatabaseError
from consigne.testing import TestEngine
from tests.faults.audit import Snapshot
from tests.operations.sample import agents, storage
from tests.support.processes import ROOT

SAMPLES = sorted(storage.FOLDER.glob("*.jsonl"))


async def let_go_on(engine, wait):
    if wait.kind is WaitKind.VERIFICATION:
        await engine.reply(wait, Verification(True, f"{wait.task_title} before"))
    elif wait.kind in (WaitKind.QUESTION, WaitKind.APPROVAL, WaitKind.SIGNAL):
        await engine.reply(wait, "yes")
    elif wait.kind is WaitKind.BUDGET:
        await engine.set_budget(wait.task_id, Limits())
    elif wait.kind is WaitKind.PREDECESSOR and not (await engine.get(wait.subject_id)).stop_proof:
        await engine.confirm_stop(wait.subject_id, "Its machine is gone.")


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)
async def test_the_stored_database_of_each_release_opens_and_its_tasks_finish(sample, empty_db_url):
    clock = Clock()
    clock.offset = await storage.load(sample.read_text(), empty_db_url) - clock.now()
    async with TestEngine(agents.app, empty_db_url, work=False, clock=clock) as engine:
        before = await Snapshot.of(engine.db)
    assert {task.state for task in before[Task]} == set(TaskState)
    assert {wait.kind for wait in before[Wait] if wait.open_in} == set(WaitKind)
    tasks = {task.title: task.id for task in before[Task]}

    agents.effects.clear()
    async with TestEngine(agents.app, empty_db_url, clock=clock) as engine:
        assert (await engine.create_task(NewTask("sample", "question", idempotency_key="question"))).id in before.rows
        await engine.retry_task(tasks["fail"])
        await engine.resume_task(tasks["paused"])
        for _ in range(3):
            await engine.settle()
            await engine.advance(4000)
            for wait in await engine.db.select(Wait, place__ne=None):
                await let_go_on(engine, wait)
        await engine.settle()
        after = await Snapshot.of(engine.db)

    after.audit()
    stopped = {task.title: task.state for task in after[Task] if task.state is not TaskState.COMPLETED}
    assert stopped == {"cancelled": "CANCELLED", "stopping": "CANCELLED", "replaced": "REPLACED"}
    assert [(goal.state, goal.recorded[:2]) for goal in after[Goal]] == [("CLOSED", (14, 2))]
    due = [(name, "before") for name in ("approval", "queued", "successor", "cycle")] + [("delivery", "sent")]
    due += [(name, "after") for name in tasks.keys() - stopped.keys() - {"plain", "delivery"}]
    assert sorted(agents.effects) == sorted(due)


def test_there_is_a_stored_database():
    assert SAMPLES


async def test_the_migrations_build_what_the_models_describe(tmp_path):
    sources = "".join(path.read_text("utf-8") for path in (ROOT / "models/migrations").glob("0*.py"))
    written_by_hand = re.findall(r"CREATE (?:UNIQUE )?INDEX (\w+)", sources)
    db = await opening.open_database(str(tmp_path / "db"))
    try:
        for table in storage.TABLES:
            columns = await db.fetch(f"SELECT name FROM pragma_table_info('{table.name}')", ())
            assert {name for (name,) in columns} == set(table.columns)
            indexes = await db.fetch(f"SELECT name FROM pragma_index_list('{table.name}') WHERE origin = 'c'", ())
            generated = [name for (name,) in indexes if name not in written_by_hand]
            assert len(generated) == len(table.model._meta.indexes), table.name
    finally:
        await db.close()


@pytest.fixture
def next_release(tmp_path, monkeypatch):
    """Adds a migration with one operation."""

    async def add(operation):
        (tmp_path / "9999_next.py").write_text(
            "from tortoise import fields, migrations\n"
            "from tortoise.migrations import operations as ops\n"
            "class Migration(migrations.Migration):\n"
            f"    dependencies = [('consigne', {opening.migration_names()[-1]!r})]\n"
            f"    operations = [{operation}]\n"
        )
        monkeypatch.setattr(migrations, "__path__", [*migrations.__path__, str(tmp_path)])
        monkeypatch.setattr("tortoise.migrations.loader.reload", lambda module: None)
        await scripting.write_scripts()

    yield add
    sys.modules.pop(f"{migrations.__name__}.9999_next", None)


def contents(path):
    with closing(sqlite3.connect(path)) as connection:
        return list(connection.iterdump())


@pytest.mark.parametrize(
    ("operation", "loss"),
    [
        ("ops.AlterField('Wait', 'since', fields.BigIntField(null=True))", "the index"),
        ("ops.RunSQL('DELETE FROM consigne_entry')", "rows of consigne_entry"),
    ],
)
async def test_a_migration_that_would_lose_rows_or_indexes_on_sqlite_is_undone(tmp_path, next_release, operation, loss):
    await storage.load(SAMPLES[-1].read_text(), str(tmp_path / "db"))
    before = contents(tmp_path / "db")
    await next_release(operation)
    with pytest.raises(DatabaseError, match=f"9999_next would lose {loss}"):
        await (await opening.open_database(str(tmp_path / "db"))).close()
    assert contents(tmp_path / "db") == before


async def test_a_new_column_is_added_under_a_running_release_which_then_cannot_start_again(
    db_url, next_release, monkeypatch
):
    async with TestEngine(agents.app, db_url) as old:
        await old.submit("sample", "plain")
        await next_release("ops.AddField('Task', 'colour', fields.TextField(null=True))")
        await (await opening.open_database(db_url)).close()
        assert (await old.submit("sample", "plain")).state is TaskState.COMPLETED
    monkeypatch.undo()
    with pytest.raises(DatabaseError, match="a newer release of Consigne wrote it"):
        await opening.open_database(db_url)
