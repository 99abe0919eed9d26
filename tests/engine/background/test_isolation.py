"""Tasks that kill their process, and their neighbours."""

import asyncio

import pytest

from consigne import Effect
from consigne.engine.background.isolation import Isolation
from consigne.engine.clock import Clock
from consigne.models import Task
from tests.support.client import until
from tests.support.latches import Latch
from tests.support.tasks import begin


async def test_only_the_tasks_that_kill_the_process_fail(app, start):
    """The neighbour's call ends only when it runs alone, so it suffers every crash unless isolation keeps it apart."""
    killing, latch = [], Latch()

    @app.tool(effect=Effect.READ)
    async def slow() -> str:
        await latch
        return "survived"

    @app.tool(effect=Effect.READ)
    async def kill() -> None:
        killing.append(True)
        await asyncio.Event().wait()

    @app.agent()
    async def killer(ctx):
        await ctx.call(kill)

    @app.agent()
    async def neighbour(ctx):
        return await ctx.call(slow)

    engine = await start()
    innocent = await begin(engine, "neighbour")

    async def crash_or_end(task):
        while not (await engine.get(task.id)).finished:
            if killing:
                killing.clear()
                await engine.crash()
            elif not await engine.running.worker.claim_queued() and engine.running.worker.task_ids == {innocent.id}:
                latch.open()
            await asyncio.sleep(0.002)
        return await engine.get(task.id)

    async with asyncio.timeout(60):
        for _ in range(2):
            assert (await crash_or_end(await begin(engine, "killer"))).failure.code == "CRASH_LOOP"
    latch.open()
    await until(lambda: engine.running.worker.idle)
    await engine.settle()

    assert (await engine.get(innocent.id)).state == "COMPLETED"


def tasks(*crashes):
    return [Task(id=str(number), crashes=count) for number, count in enumerate(crashes)]


@pytest.mark.parametrize(
    ("running", "queued", "allowed"),
    [
        ([], [0, 1, 2, 2], [0, 1, 2, 2]),
        ([], [2] * 20 + [0], [2] * 16 + [0]),
        ([], [3, 3, 2, 0], [3, 0]),
        ([2], [3, 2, 1], [2, 1]),
        ([3], [2, 1], [1]),
        ([], [0, 4, 4, 2], [4]),
    ],
)
def test_the_more_often_a_task_has_crashed_the_fewer_tasks_run_beside_it(running, queued, allowed):
    isolation = Isolation(Clock(), 30)
    for task in tasks(*running):
        isolation.started(task)

    assert [task.crashes for task in isolation.allowed(tasks(*queued), idle=not running)] == allowed


def test_a_busy_worker_holds_new_tasks_back_for_a_lone_one_only_now_and_then():
    isolation = Isolation(clock := Clock(), 30)
    seen = []
    for seconds in (0, 31, 200, 301):
        clock.offset = seconds * 1_000_000
        seen.append(len(isolation.allowed(tasks(4, 0), idle=False)))

    assert seen == [0, 1, 1, 0]
