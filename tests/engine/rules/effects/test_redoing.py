"""Doing a step again never hides the effects that followed its error."""

import pytest

from consigne import App, Effect, EffectUnknown, Rejected, Verification
from tests.support.tasks import respond, state, summary, wait_of


class Shop:
    """While `broken`, the card is refused or its reply is lost, and the agent has a bug."""

    def __init__(self, handler, error=Rejected, effect=Effect.EXTERNAL):
        self.app, self.money, self.broken = App(), [], True

        @self.app.tool(effect=effect)
        async def card() -> str:
            if self.broken:
                raise error("The card network is down.")
            self.money += ["card"] * (effect is not Effect.READ)
            return "by card"

        @self.app.tool()
        async def transfer() -> str:
            self.money.append("transfer")
            return "by transfer"

        @self.app.agent()
        async def payer(ctx):
            try:
                return await ctx.call(card)
            except error as failure:
                receipt = await ctx.call(transfer) if handler != "explains" else None
                if handler == "re-raises":
                    raise
                if handler == "raises from":
                    raise RuntimeError("The card failed.") from failure
                if self.broken:
                    raise KeyError("id")  # noqa: B904
                return receipt

    async def retried(self, start):
        engine = await start(self.app)
        task = await engine.submit("payer")
        assert task.state == "FAILED"
        self.broken = False
        await engine.retry_task(task.id)
        await engine.settle()
        return engine, task


async def test_a_retry_does_not_redo_a_step_whose_error_the_agent_handled(start):
    engine, task = await (shop := Shop("has a bug")).retried(start)
    assert (await summary(engine, task), shop.money) == ("by transfer", ["transfer"])


async def test_a_retry_redoes_a_step_whose_error_the_agent_only_explained(start):
    engine, task = await (shop := Shop("explains")).retried(start)
    assert (await summary(engine, task), shop.money) == ("by card", ["card"])


@pytest.mark.parametrize("handler", ["re-raises", "raises from"])
@pytest.mark.parametrize(("answer", "money"), [("new", ["transfer", "card"]), ("same", ["transfer"])])
async def test_a_redone_step_shows_what_followed_its_error(start, handler, answer, money):
    engine, task = await (shop := Shop(handler)).retried(start)
    wait, (_, transfer) = await wait_of(engine, task, "APPROVAL"), await engine.calls(task.id)
    assert (wait.approval.kind, wait.approval.unreached_ids, shop.money) == ("DIVERGENCE", (transfer.id,), ["transfer"])
    await engine.reply(wait, same_as=transfer.id if answer == "same" else None)

    assert (await summary(engine, task), shop.money) == (f"by {money[-1]}", money)


@pytest.mark.parametrize(("approve", "ending"), [(True, "COMPLETED"), (False, "FAILED")])
async def test_a_retry_that_needs_no_more_effects_still_shows_what_followed(start, approve, ending):
    engine, task = await Shop("re-raises", effect=Effect.READ).retried(start)
    assert "wants to finish" in (await wait_of(engine, task, "APPROVAL")).reason
    await respond(engine, task, "APPROVAL", approve)

    assert await state(engine, task) == ending


async def test_a_rerun_after_a_verdict_shows_what_followed_the_error(start):
    shop = Shop("re-raises", EffectUnknown)
    engine = await start(shop.app)
    task = await engine.submit("payer")
    shop.broken = False
    await respond(engine, task, "VERIFICATION", Verification(False))

    assert ((await wait_of(engine, task, "APPROVAL")).approval.kind, shop.money) == ("DIVERGENCE", ["transfer"])
