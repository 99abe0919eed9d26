"""Errors reach the agent as they were raised."""

from decimal import Decimal

import pytest

from consigne import App, EffectUnknown, Rejected
from tests.support.tasks import respond, summary


class OutOfStock(Rejected):
    def __init__(self, item: str, price: Decimal):
        super().__init__(f"No {item} left.")
        self.item, self.price, self.connection = item, price, object()


class GatewayDown(EffectUnknown):
    pass


@pytest.mark.parametrize("raised", [OutOfStock("paper", Decimal("1.10")), GatewayDown("504")], ids=type)
async def test_a_subclass_arrives_as_that_subclass_live_and_replayed(app, start, raised):
    caught = []

    @app.tool()
    async def reserve() -> None:
        raise raised

    @app.agent()
    async def buyer(ctx):
        try:
            await ctx.call(reserve)
        except type(raised) as error:
            caught.append((type(error), str(error), getattr(error, "item", None), getattr(error, "price", None)))
        return await ctx.ask("Go on?")

    engine = await start(max_suspended_runs=0)
    task = await engine.submit("buyer")
    await respond(engine, task, "QUESTION", "yes")

    assert await summary(engine, task) == "yes"
    assert caught == [(type(raised), str(raised), getattr(raised, "item", None), getattr(raised, "price", None))] * 2


async def test_a_result_that_no_longer_fits_names_the_call_and_is_not_retried(start):
    paid = []

    def release(result_type):
        app = App()

        @app.tool()
        async def pay() -> result_type:
            paid.append(1)
            return "receipt"

        @app.agent()
        async def payer(ctx):
            for _ in range(3):
                try:
                    await ctx.call(pay)
                    break
                except Exception:
                    continue
            return await ctx.ask("Done?")

        return app

    engine = await start(release(str))
    task = await engine.submit("payer")
    engine.app = release(int)
    await engine.restart()
    await respond(engine, task, "QUESTION", "yes")
    failure, (call,) = (await engine.get(task.id)).failure, await engine.calls(task.id)

    assert (failure.code, paid) == ("RESULT_MISMATCH", [1])
    assert f"pay (call {call.id})" in failure.message
