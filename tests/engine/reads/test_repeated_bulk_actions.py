"""A bulk action that is sent again with the same idempotency key, as a client does when it has lost the reply."""

from contextlib import suppress
from functools import partial

import pytest

from consigne import App, Unavailable
from consigne.engine import bulk
from consigne.engine.storage.receipts import KeyedRequest, at_most_once
from consigne.testing import TestEngine
from tests.resolvers.graph_world import admin_on

COUNTS = "matched applied nextCursor refusals { code count }"
app = App()


@app.agent()
async def asker(ctx):
    raise ValueError(await ctx.ask("Why not?"))


@pytest.fixture
async def engine(db_url):
    async with TestEngine(app, db_url) as engine:
        yield engine


async def waiting_tasks(engine, count):
    return [await engine.submit("asker") for _ in range(count)]


async def states(engine, tasks):
    await engine.settle()
    return [(await engine.get(task.id)).state for task in tasks]


async def test_a_repeat_does_not_go_on_past_the_limit(engine):
    tasks, admin = await waiting_tasks(engine, 5), await admin_on(engine)
    pause = partial(admin.do, "tasksApply", COUNTS, filter={"states": ["WAITING"]}, action="PAUSE", limit=2)

    first = await pause(idempotencyKey="first")
    assert await pause(idempotencyKey="first") == first
    assert await states(engine, tasks) == ["PAUSED"] * 2 + ["WAITING"] * 3

    await pause(idempotencyKey="second", after=first["nextCursor"])
    assert await states(engine, tasks) == ["PAUSED"] * 4 + ["WAITING"]


async def test_a_repeat_spares_the_tasks_that_were_created_or_came_to_match_since(engine):
    (older, failed), admin = await waiting_tasks(engine, 2), await admin_on(engine)
    delete = partial(admin.do, "tasksApply", COUNTS, filter={"states": ["FAILED"]}, action="DELETE", idempotencyKey="k")

    async def fail(task):
        await engine.reply((await engine.waits(task.id))[0], "No")

    await fail(failed)
    first = await delete()
    await fail(older)
    await fail(newer := await engine.submit("asker"))

    assert await delete() == first
    assert first["applied"] == 1
    assert await states(engine, [older, newer]) == ["FAILED"] * 2


async def test_a_repeat_finishes_an_action_that_a_crash_cut_short_and_goes_no_further(engine, monkeypatch):
    monkeypatch.setattr(bulk, "_WRITTEN_AT_ONCE", 1)
    tasks = await waiting_tasks(engine, 5)

    async def pause():
        with at_most_once(KeyedRequest("admin", "tasksApply", "key", "digest")):
            return await engine.apply_to_tasks("pause", states=["WAITING"], limit=3)

    engine.crash_at(3)
    with suppress(Unavailable):
        await pause()
    assert (await states(engine, tasks)).count("PAUSED") == 2
    result = await pause()

    assert (result.matched, result.applied, result.next_cursor) == (3, 3, tasks[2].place)
    assert await states(engine, tasks) == ["PAUSED"] * 3 + ["WAITING"] * 2
