"""A line of BUDGET waits is read by the page, and not at all while none of it can fit."""

import asyncio

from consigne import App, Limits
from consigne.testing import TestEngine


async def test_a_small_phase_at_the_end_of_a_long_line_is_found_after_a_restart(db_url):
    app, ran = App(), []

    @app.agent()
    async def spender(ctx):
        async def spend(name, tokens):
            async with ctx.phase(name, tokens=tokens):
                ran.append(name)
                await ctx.record_usage(tokens=tokens)

        large = [asyncio.create_task(spend(f"large {number}", 100)) for number in range(150)]
        await ctx.ask("Go on?")
        await asyncio.gather(spend("small", 10), *large)
        return "Spent"

    async with TestEngine(app, db_url) as engine:
        task = await engine.submit("spender", limits=Limits(tokens=5))
        await engine.reply(next(wait for wait in await engine.waits(task.id) if wait.question), "Yes")
        for tokens, count in ((10, 1), (310, 4), (15_010, 151)):
            await engine.restart()
            await engine.set_budget(task.id, Limits(tokens=tokens))
            await engine.settle()
            assert (ran[0], len(set(ran))) == ("small", count)
        assert (await engine.outcome(task.id)).summary == "Spent"
