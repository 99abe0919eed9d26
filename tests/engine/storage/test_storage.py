"""What the engine needs of Tortoise and of the two databases, where their defaults would not give it."""

import asyncio

from consigne import NewTask
from consigne.models import Event, Task, ids
from consigne.models.db.opening import open_database
from consigne.testing import TestEngine
from tests.support.tasks import begin, reaches, summary


def echo(app):
    @app.agent()
    async def echo(ctx):
        return ctx.request


async def test_callers_cancelled_at_any_moment_leak_no_lock(app, start):
    echo(app)
    engine = await start()
    for ticks in range(40):
        callers = [
            asyncio.create_task(engine.create_task(NewTask("echo", "abandoned"))),
            asyncio.create_task(engine.db.select(Task, owner="admin")),
            asyncio.create_task(engine.db.query(lambda: Task.all().count())),
        ]
        for _ in range(ticks):
            await asyncio.sleep(0)
        for caller in callers:
            caller.cancel()
        await asyncio.gather(*callers, return_exceptions=True)

    assert await summary(engine, await engine.submit("echo", "alive")) == "alive"
    assert await engine.db.query(lambda: Task.exclude(state="COMPLETED").count()) == 0


async def test_two_engines_that_write_to_one_tree_lose_nothing_and_number_its_events_without_gaps(app, start):
    @app.agent()
    async def adder(ctx):
        return str(sum([await ctx.wait_for_signal("n") for _ in range(40)]))

    engines = [await start(), await start()]
    task = await begin(engines[0], "adder")

    async def send(engine, numbers):
        for number in numbers:
            await engine.signal_task(task.id, "n", number)

    await asyncio.gather(send(engines[0], range(20)), send(engines[1], range(20, 40)))
    assert (await reaches(engines[0], task, "COMPLETED")).outcome.summary == str(sum(range(40)))
    events = [event.id for event in await engines[1].db.select(Event, task_id=task.id, order="id")]
    assert events == [ids.event(ids.tree_of(task.id), number + 1) for number in range(len(events))]


async def test_a_reader_sees_nothing_of_a_transaction_under_way(app, start, db_url):
    echo(app)
    task = await begin(await start(work=False), "echo")
    db = await open_database(db_url)
    try:
        await db.writer.begin()
        await db.writer.execute("UPDATE consigne_task SET title = 'uncommitted'")
        assert (await db.get(Task, task.id)).title == (await db.query(lambda: Task.get(id=task.id))).title == "test"
    finally:
        await db.writer.rollback()
        await db.close()


async def test_a_look_up_takes_more_ids_than_a_statement_has_parameters(app, start):
    echo(app)
    engine = await start()
    task = await engine.submit("echo")
    wanted = [ids.numbered("task", ids.tree_of(task.id), number) for number in range(70_000)]

    assert [row.id for row in await engine.db.select(Task, id__in=wanted)] == [task.id]


async def test_sqlite_commits_are_written_ahead_and_synced(app):
    async with TestEngine(app) as engine:
        pragmas = [await engine.db.writer.fetch(f"PRAGMA {name}", ()) for name in ("journal_mode", "synchronous")]
    assert pragmas == [[("wal",)], [(2,)]]
