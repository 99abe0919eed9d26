"""A replay reads large results as it comes to them."""

import tracemalloc

from consigne import Effect
from tests.support.tasks import respond, summary

PAGES, SIZE = 40, 1_000_000


async def test_a_replay_holds_a_few_results_at_a_time(app, start):
    @app.tool(effect=Effect.READ)
    async def page(number: int) -> str:
        return str(number % 10) * SIZE

    @app.agent()
    async def crawler(ctx):
        digits = [(await ctx.call(page, number))[-1] for number in range(PAGES)]
        await ctx.ask("Done?")
        return "".join(digits)

    engine = await start(max_suspended_runs=0)
    task = await engine.submit("crawler")
    tracemalloc.start()
    try:
        await respond(engine, task, "QUESTION", "yes")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert await summary(engine, task) == "0123456789" * 4
    assert peak < PAGES * SIZE / 3
