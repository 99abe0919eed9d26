"""Tortoise's querysets read our models, and refuse to write them."""

import pytest
from tortoise.exceptions import ConfigurationError, OperationalError
from tortoise.functions import Count

from consigne import App, Context, NewTask
from consigne.models import ALL_TABLES, Task
from consigne.models.db.row import table_of
from consigne.models.values import TaskState
from consigne.testing import TestEngine

app = App()


@app.agent()
async def greeter(ctx: Context) -> str:
    await ctx.progress("Greeting \x00 them")
    return "Hello"


@pytest.fixture
async def engine(db_url):
    async with TestEngine(app, db=db_url) as engine:
        await engine.create_task(NewTask("greeter", "Greet \x01 Ada"))
        await engine.settle()
        yield engine


def columns(row):
    return {name: (getattr(row, name), type(getattr(row, name))) for name in table_of(type(row)).columns}


async def test_querysets_read_what_the_engine_reads(engine):
    for model in ALL_TABLES:
        for row in await model.all():
            if model.KIND != "process":  # Its heartbeat can change between the two reads.
                assert columns(row) == columns(await engine.db.get(model, row.id))
    task = await Task.get(title="Greet \x01 Ada")
    assert task.outcome.summary == "Hello"
    await task.refresh_from_db()
    assert await Task.filter(state=TaskState.COMPLETED, agent__in=["greeter"]).order_by("-created_at") == [task]
    assert (await Task.all().only("id", "state").first()).state is TaskState.COMPLETED
    assert await Task.exclude(id=task.id).count() == 0 and await Task.exists(id=task.id)
    assert await Task.annotate(n=Count("id")).group_by("state").values("state", "n") == [{"state": "COMPLETED", "n": 1}]


async def test_every_way_to_write_is_refused_and_points_to_the_committer(engine):
    task = await Task.first()
    task.title = "Changed"
    for write in (
        task.save,
        task.delete,
        lambda: task.save(using_db=engine.db.client),
        lambda: Task(id="task_new").save(),
        lambda: Task.create(id="task_new"),
        lambda: Task.get_or_create(id="task_new"),
        lambda: Task.update_or_create(id=task.id, defaults={"title": "Changed"}),
        lambda: Task.bulk_create([task]),
        lambda: Task.bulk_update([task], ["title"]),
        lambda: Task.filter(id=task.id).update(title="Changed"),
        lambda: Task.all().delete(),
    ):
        with pytest.raises(OperationalError, match="committer"):
            await write()
    assert await Task.all().values_list("title", flat=True) == ["Greet \x01 Ada"]


async def test_with_two_databases_open_a_queryset_reads_the_one_that_runs_it(tmp_path):
    async with TestEngine(app, db=str(tmp_path / "a.db")) as one, TestEngine(app, db=str(tmp_path / "b.db")) as other:
        await one.create_task(NewTask("greeter", "Greet"))
        assert [await engine.db.query(lambda: Task.all().count()) for engine in (one, other)] == [1, 0]
        with pytest.raises(ConfigurationError, match="With several"):
            await Task.all()
