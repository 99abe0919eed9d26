"""asyncio's timers in agent code are durable."""

import asyncio

import pytest
from tenacity import AsyncRetrying, retry_if_exception_type, wait_random

from consigne import Effect, Rejected
from tests.support.client import until
from tests.support.latches import Latch
from tests.support.tasks import begin, events, kinds, respond, state, summary, wait_of

DAY = 86_400


async def by_timeout(asking):
    async with asyncio.timeout(DAY):
        return await asking


async def by_wait(asking):
    done, pending = await asyncio.wait([asyncio.create_task(asking)], timeout=DAY)
    if pending:
        pending.pop().cancel()
        raise TimeoutError
    return done.pop().result()


@pytest.mark.parametrize("limit", [by_timeout, by_wait, lambda asking: asyncio.wait_for(asking, DAY)])
async def test_a_timeout_around_a_question_holds_no_worker_and_keeps_its_deadline_across_a_crash(
    app, start_both, limit
):
    @app.agent()
    async def asker(ctx):
        try:
            answer = await limit(ctx.ask("Colour?"))
        except TimeoutError:
            answer = "no answer"
        return f"{answer} {await ctx.ask('Done?')}"

    engine = await start_both()
    answered, ignored = await engine.submit("asker"), await engine.submit("asker")
    assert (ignored.state, await kinds(engine, ignored)) == ("WAITING", ["DEADLINE", "QUESTION"])
    await engine.advance(DAY / 2)
    await respond(engine, answered, "QUESTION", "red")
    await engine.crash()
    await engine.advance(DAY / 2)
    for task in (answered, ignored):
        assert await kinds(engine, task) == ["QUESTION"]
        await respond(engine, task, "QUESTION", "yes")

    assert [await summary(engine, task) for task in (answered, ignored)] == ["red yes", "no answer yes"]


async def test_a_timeout_that_is_soon_cancelled_leaves_no_trace(app, start):
    @app.agent()
    async def quick(ctx):
        async with asyncio.timeout(600):
            await ctx.now()
        return "done"

    engine = await start()
    task = await engine.submit("quick")
    assert (task.state, await events(engine, task, "WAIT_OPENED")) == ("COMPLETED", [])


async def test_a_long_timeout_fires_while_a_tool_is_running(app, start):
    latch = Latch()

    @app.tool(effect=Effect.READ)
    async def stall() -> None:
        await latch

    @app.agent()
    async def impatient(ctx):
        try:
            await asyncio.wait_for(ctx.call(stall), 10)
        except TimeoutError:
            return "timed out"

    engine = await start()
    task = await begin(engine, "impatient")
    await until(lambda: engine.waits(task.id))
    await engine.advance(10)

    assert await summary(engine, task) == "timed out"


async def test_tenacity_with_jitter_sleeps_each_pause_once(app, start):
    tries = []

    @app.tool()
    async def order() -> str:
        tries.append(1)
        if len(tries) < 4:
            raise Rejected("Closed.")
        return "ordered"

    @app.agent()
    async def buyer(ctx):
        return await AsyncRetrying(wait=wait_random(50, 60), retry=retry_if_exception_type(Rejected))(ctx.call, order)

    engine = await start(max_suspended_runs=0)
    task = await engine.submit("buyer")
    for _ in range(3):
        await wait_of(engine, task, "DEADLINE")
        await engine.advance(60)

    assert (await summary(engine, task), len(tries)) == ("ordered", 4)


async def test_the_loops_time_follows_the_task_and_is_the_same_in_each_replay(app, start):
    runs = []

    @app.agent()
    async def poller(ctx):
        loop = asyncio.get_running_loop()
        runs.append(times := [])
        deadline = loop.time() + 250
        while loop.time() < deadline:
            await (ctx.sleep(100) if times else asyncio.sleep(100))
            times.append(loop.time())
        return str(len(times))

    engine = await start(max_suspended_runs=0)
    task = await engine.submit("poller")
    for _ in range(3):
        await engine.advance(100)

    assert await summary(engine, task) == "3"
    assert all(times == runs[-1][: len(times)] for times in runs)


async def test_a_branch_that_polls_gets_its_result(app, start):
    @app.agent()
    async def poller(ctx):
        reading = asyncio.create_task(ctx.now())
        while not reading.done():
            await asyncio.sleep(0)
        return "done"

    engine = await start()
    assert await state(engine, await engine.submit("poller")) == "COMPLETED"
