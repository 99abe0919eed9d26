"""One scenario with a delegation, a question, an approval and an effect, crashed at every commit in turn."""

from contextlib import suppress
from itertools import count

import pytest

from consigne import ApprovalKind, Contract, Effect, NewTask, Outcome, Unavailable, Verification, current_call
from consigne.models import File
from tests.support.tasks import events


@pytest.mark.parametrize("moment", ["before", "after"])
async def test_a_crash_at_any_commit_changes_nothing(app, start_both, moment):
    orders, verified = [], 0

    @app.tool(effect=Effect.READ)
    async def price(supplier: str) -> int:
        return len(supplier)

    @app.tool()
    async def order(supplier: str) -> str:
        orders.append(current_call().task_id)
        return f"order from {supplier}"

    @app.agent()
    async def quoter(ctx):
        return Outcome.synthesis("Quoted", data=await ctx.call(price, ctx.request))

    @app.agent()
    async def buyer(ctx):
        quote = await (await ctx.delegate("quoter", "north")).outcome()
        await ctx.progress("Resumed")
        supplier = await ctx.ask(f"Buy at {quote.data}?", choices=["north", "south"])
        receipt = await ctx.write_file("order.txt", await ctx.call(order, supplier))
        return Outcome.deliverable(f"Ordered at {quote.data}", files=[receipt])

    async def play(key):
        """Acts as a client and a person would: repeats what got no reply, and looks before giving a verdict."""
        nonlocal verified
        new = NewTask("buyer", "Buy", contract=Contract(approvals=(ApprovalKind.EFFECTS,)), idempotency_key=key)
        task = None
        for _ in range(12):
            with suppress(Unavailable):
                task = task or await engine.create_task(new)
                await engine.settle()
                if (await engine.get(task.id)).finished:
                    return task
                (wait,) = await engine.waits(task.id)
                verified += wait.kind == "VERIFICATION"
                replies = {"QUESTION": "north", "VERIFICATION": Verification(task.id in orders, "order from north")}
                await engine.reply(wait, replies.get(wait.kind))
            await engine.settle()
        raise AssertionError("The task never finished.")

    engine = await start_both()
    for commit in count(1):
        engine.crash_at(commit, moment)
        task = await play(str(commit))
        outcome = await engine.outcome(task.id)

        assert (outcome.summary, await engine.read_file(outcome.files[0].id)) == ("Ordered at 5", b"order from north")
        assert orders.count(task.id) == 1
        assert [child.state for child in await engine.children(task.id)] == ["COMPLETED"]
        assert len(await events(engine, task, "PROGRESS")) == 1
        assert len(await engine.db.select(File, task_id=task.id)) == 1
        if not engine.crashed:
            break
    assert commit > 12 and verified and len(orders) == commit
