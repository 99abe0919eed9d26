"""A retry from a call starts the timeout around that call again, even if the agent had caught it."""

import asyncio

import pytest

from consigne import Effect, Rejected
from consigne.models.values import ApprovalKind
from tests.support.tasks import kinds, summary, wait_of


async def retry_from(engine, task, tool, how="from_call"):
    call = next(call for call in await engine.calls(task.id) if call.name == tool)
    await engine.retry_task(task.id, **{how: call.id if how == "from_call" else tool})
    await engine.settle()


@pytest.mark.parametrize(("seconds", "how"), [(60, "from_call"), (0.9, "reread_tool")])
async def test_a_read_that_timed_out_gets_its_time_again_and_a_later_sleep_stays_done(app, start, seconds, how):
    reads = []

    @app.tool(effect=Effect.READ)
    async def quote() -> str:
        reads.append(None)
        if len(reads) == 1:
            raise Rejected("Busy", retry_after=600)
        return "Quoted"

    @app.agent()
    async def clerk(ctx):
        try:
            async with asyncio.timeout(seconds):
                result = await ctx.call(quote)
        except TimeoutError:
            result = "Late"
        await asyncio.sleep(86400)
        await ctx.wait_for_signal("done")
        return result

    engine = await start()
    task = await engine.submit("clerk")
    await engine.advance(61)
    await engine.advance(86400)
    await retry_from(engine, task, "quote", how)
    assert await kinds(engine, task) == ["SIGNAL"]
    await engine.reply(await wait_of(engine, task, "SIGNAL"))
    assert await summary(engine, task) == "Quoted"


async def test_a_timeout_that_fired_after_the_call_had_returned_starts_again_too(app, start):
    @app.tool(effect=Effect.READ)
    async def quote() -> int:
        return 7

    @app.agent()
    async def clerk(ctx):
        try:
            async with asyncio.timeout(60):
                return await ctx.ask(f"Is {await ctx.call(quote)} right?")
        except TimeoutError:
            raise ValueError("Nobody answered.") from None

    engine = await start()
    task = await engine.submit("clerk")
    await engine.advance(61)
    await retry_from(engine, task, "quote")
    await engine.reply(await wait_of(engine, task, "QUESTION"), "Yes")
    assert await summary(engine, task) == "Yes"


@pytest.mark.parametrize("effect", [Effect.READ, Effect.IDEMPOTENT])
async def test_the_fallback_that_followed_a_timeout_is_shown_and_no_effect_is_repeated(app, start, effect):
    tries, apologies = [], []

    @app.tool(effect=effect)
    async def book() -> str:
        tries.append(None)
        if len(tries) == 1:
            raise Rejected("Busy", retry_after=600)
        return "Booked"

    @app.tool()
    async def apologise() -> None:
        apologies.append(None)

    @app.agent()
    async def clerk(ctx):
        try:
            return await asyncio.wait_for(ctx.call(book), 60)
        except TimeoutError:
            await ctx.call(apologise)
            await ctx.wait_for_signal("forgiven")

    engine = await start()
    task = await engine.submit("clerk")
    await engine.advance(61)
    await engine.advance(600)  # An effect that is tried again still waits as long as it was asked to.
    await retry_from(engine, task, "book")
    wait = await wait_of(engine, task, "APPROVAL")
    assert wait.approval.kind is ApprovalKind.DIVERGENCE
    await engine.reply(wait, True)
    assert (await summary(engine, task), len(tries), len(apologies)) == ("Booked", 2, 1)


async def test_an_effect_that_outlived_its_timeout_gives_its_result_to_the_retry(app, start):
    ledger, timed_out = [], asyncio.Event()

    @app.tool()
    async def pay() -> str:
        ledger.append("paid")
        await timed_out.wait()
        return "Receipt"

    @app.tool()
    async def apologise() -> None:
        ledger.append("apologised")
        timed_out.set()

    @app.agent()
    async def payer(ctx):
        try:
            return await asyncio.wait_for(ctx.call(pay), 0.2)
        except TimeoutError:
            await ctx.call(apologise)
            await ctx.wait_for_signal("forgiven")

    engine = await start()
    task = await engine.submit("payer")
    await retry_from(engine, task, "pay")
    await engine.reply(await wait_of(engine, task, "APPROVAL"), True)
    assert (await summary(engine, task), sorted(ledger)) == ("Receipt", ["apologised", "paid"])
