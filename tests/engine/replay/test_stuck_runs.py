"""A run that can never go on, or that returns too soon, says why."""

import asyncio

import pytest

from consigne import Effect, Rejected, Verification
from tests.support.tasks import respond, summary


def mailer(app, error):
    sent = []

    @app.tool()
    async def send(number: int) -> None:
        sent.append(number)
        if number == 1:
            raise error

    @app.agent()
    async def mailer(ctx):
        queue = asyncio.Queue()
        for number in range(3):
            queue.put_nowait(number)

        async def work():
            while True:
                await ctx.call(send, await queue.get())
                queue.task_done()

        worker = asyncio.create_task(work())
        await queue.join()
        worker.cancel()
        return "sent"

    return sent


async def test_a_pool_whose_worker_died_fails_with_the_cause(app, start):
    mailer(app, Rejected("No such mailbox."))
    failure = (await (await start()).submit("mailer")).failure

    assert failure.code == "DEADLOCK"
    assert "Rejected: No such mailbox." in failure.message


async def test_a_pool_whose_worker_died_of_an_unknown_effect_goes_on_after_the_verdict(app, start):
    sent = mailer(app, ConnectionResetError())
    engine = await start()
    task = await engine.submit("mailer")
    await respond(engine, task, "VERIFICATION", Verification(True))

    assert (await summary(engine, task), sent) == ("sent", [0, 1, 2])


async def test_waiting_for_nothing_is_a_deadlock(app, start):
    @app.agent()
    async def idle(ctx):
        await asyncio.gather(ctx.now(), asyncio.Event().wait())

    assert (await (await start()).submit("idle")).failure.code == "DEADLOCK"


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
async def test_an_effect_that_is_never_awaited_fails_the_task_unless_the_agent_cancelled_it(app, start):
    sent = []
    send = app.tool("send")(lambda: sent.append(1))
    guarded = app.tool("guarded", approval=True)(lambda: sent.append(1))
    look = app.tool("look", effect=Effect.READ)(lambda: None)

    @app.agent()
    async def hasty(ctx):
        async def helper():
            await ctx.call(send)

        ways = {
            "no await": lambda: ctx.call(send),
            "no await of a child": lambda: ctx.delegate("hasty", "read"),
            "task": lambda: asyncio.create_task(ctx.call(send)),
            "task of a helper": lambda: asyncio.create_task(helper()),
            "awaits approval": lambda: asyncio.create_task(ctx.call(guarded)),
            "cancelled": lambda: asyncio.create_task(ctx.call(send)).cancel(),
            "read": lambda: ctx.call(look),
        }
        ways[ctx.request]()
        if ctx.request == "awaits approval":
            await ctx.now()
        return "done"

    engine = await start()
    for way in ("no await", "no await of a child", "task", "task of a helper", "awaits approval"):
        failure = (await engine.submit("hasty", way)).failure
        assert (way, failure and failure.code) == (way, "NEVER_AWAITED")
    assert "its call of guarded" in failure.message
    assert [(await engine.submit("hasty", way)).state for way in ("cancelled", "read")] == ["COMPLETED"] * 2
    assert sent == []
