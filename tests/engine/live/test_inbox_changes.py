"""An inbox hears of what changes around a wait while the wait stays open."""

import asyncio
from contextlib import aclosing, suppress

from consigne import EffectUnknown, Limits
from consigne.engine.live.subscriptions import Watch
from consigne.models.values import WaitState


async def heard_of(engine, change):
    """The ids of the open waits that an inbox is sent when it was opened before the change."""
    await engine.settle()
    async with aclosing(Watch(engine.store).waits.changes(lambda wait: wait.state is WaitState.OPEN)) as changes:
        await anext(changes)
        await engine.advance(1)
        await change
        return {wait.id for wait in await asyncio.wait_for(anext(changes), 20)}


async def test_a_childs_wait_comes_again_when_the_root_is_paused_resumed_or_given_limits(app, start):
    @app.agent()
    async def writer(ctx):
        async with ctx.phase("write", tokens=500):
            return "Written"

    @app.agent()
    async def editor(ctx):
        return await (await ctx.delegate("writer", "Write", contribution="A draft")).outcome()

    engine = await start()
    root = await engine.submit("editor", limits=Limits(tokens=10))
    (child,) = await engine.children(root.id)
    (wait,) = await engine.waits(child.id)

    assert wait.id in await heard_of(engine, engine.pause_task(root.id))
    assert wait.id in await heard_of(engine, engine.resume_task(root.id))
    assert wait.id in await heard_of(engine, engine.set_budget(root.id, Limits(tokens=20)))


async def test_a_verification_comes_again_when_its_task_finishes_or_is_retried(app, start):
    @app.tool()
    async def pay() -> None:
        raise TimeoutError

    @app.agent()
    async def payer(ctx):
        with suppress(EffectUnknown):
            await ctx.call(pay)
        raise ValueError(await ctx.ask("Why not?"))

    engine = await start()
    task = await engine.submit("payer")
    waits = {wait.kind.name: wait for wait in await engine.waits(task.id)}

    assert waits["VERIFICATION"].id in await heard_of(engine, engine.answer_question(waits["QUESTION"].id, "No"))
    assert waits["VERIFICATION"].id in await heard_of(engine, engine.retry_task(task.id))
