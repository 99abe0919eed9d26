"""A retry loop around several delegations must not have the children that it never awaited repeat their effects."""

import asyncio
from contextlib import suppress

import pytest

from consigne import DelegationFailed, WaitExpired
from consigne.models.values import ApprovalKind
from consigne.testing import TestEngine


@pytest.fixture
def ledger(app):
    """Declares `payer`, a child that pays its request. The child for "stuck" never does: it asks a question."""
    ledger = []

    @app.tool()
    async def pay(invoice: str) -> str:
        ledger.append(invoice)
        return f"Receipt {len(ledger)}"

    @app.agent()
    async def payer(ctx):
        return await (ctx.ask("Which account?") if ctx.request == "stuck" else ctx.call(pay, ctx.request))

    return ledger


@pytest.mark.parametrize("setback", ["timeout", "cancelled child"])
async def test_a_second_round_asks_before_repeating_a_child_that_the_first_never_awaited(app, ledger, db_url, setback):
    @app.agent()
    async def batch(ctx):
        for _ in range(2):
            try:
                async with asyncio.timeout(60):
                    children = [await ctx.delegate("payer", invoice) for invoice in ("stuck", "A")]
                    return ", ".join([(await child.outcome()).summary for child in children])
            except (TimeoutError, DelegationFailed):
                continue
        return "Gave up"

    async with TestEngine(app, db_url) as engine:
        task = await engine.submit("batch")
        await engine.restart()
        if setback == "cancelled child":
            await engine.cancel_task((await engine.children(task.id))[0].id)
        await engine.advance(61 if setback == "timeout" else 0)
        assert ledger == ["A"]
        (repeat,) = await engine.waits((await engine.children(task.id))[3].id)
        assert repeat.approval.kind is ApprovalKind.REPEAT


async def test_identical_children_with_no_error_between_them_each_make_their_effect(app, ledger, db_url):
    @app.agent()
    async def rent(ctx):
        children = []
        for _ in range(2):
            children.append(await ctx.delegate("payer", "rent"))
            await asyncio.sleep(60)
        return ", ".join([(await child.outcome()).summary for child in children])

    async with TestEngine(app, db_url) as engine:
        task = await engine.submit("rent")
        await engine.advance(61)
        await engine.advance(61)
        assert (await engine.outcome(task.id)).summary == "Receipt 1, Receipt 2"


@pytest.mark.parametrize("fallback", ["other words", "another agent", "the parent itself"])
async def test_any_fallback_asks_before_repeating_a_child_that_was_never_awaited(app, db_url, fallback):
    ledger = []

    @app.tool()
    async def pay(invoice: str) -> str:
        ledger.append(invoice)
        return "Paid"

    async def pays_last_word(ctx):
        return await ctx.call(pay, ctx.request.split()[-1])

    app.agent(name="payer")(pays_last_word)
    app.agent(name="deputy")(pays_last_word)

    @app.agent()
    async def boss(ctx):
        await ctx.delegate("payer", "Pay A")
        with suppress(WaitExpired):
            await ctx.wait_for_signal("paid", timeout=60)
        for invoice in "BA":
            if fallback == "the parent itself":
                await ctx.call(pay, invoice)
            else:
                agent = "payer" if fallback == "other words" else "deputy"
                await (await ctx.delegate(agent, f"Please do pay {invoice}")).outcome()

    async with TestEngine(app, db_url) as engine:
        task = await engine.submit("boss")
        await engine.restart()
        await engine.advance(61)
        assert ledger == ["A", "B"]
        asking = task if fallback == "the parent itself" else (await engine.children(task.id))[2]
        (repeat,) = await engine.waits(asking.id)
        assert repeat.approval.kind is ApprovalKind.REPEAT
