"""When a probe's "did not happen" counts, and how it is asked again."""

from contextlib import suppress

import pytest

from consigne import App, EffectUnknown, Verification
from tests.support.tasks import call_states, kinds, state, summary, wait_of


def shop(bank, *, declared=True, **options):
    """An app whose first charge times out. `bank[0]` counts the tries, and its other items are booked charges."""
    app = App()

    async def charge() -> str:
        bank[0] += 1
        if bank[0] == 1:
            raise TimeoutError
        return "second try"

    async def find_charge():
        return Verification(len(bank) > 1, bank[-1])

    tool = (app if declared else App()).tool(probe=find_charge, **options)(charge)

    @app.agent()
    async def payer(ctx):
        with suppress(*[EffectUnknown] * (ctx.request == "careless")):
            return await ctx.call(tool)
        return "gave up"

    return app


async def test_without_settles_in_a_probe_can_only_confirm(start):
    engine = await start(shop(bank := [0]))
    task = await engine.submit("payer")
    await engine.advance(10**6)

    assert "no settles_in" in (await wait_of(engine, task, "VERIFICATION")).note
    assert bank == [1]


async def test_finding_nothing_counts_only_after_the_pause_which_survives_a_crash(start):
    engine = await start(shop(bank := [0], settles_in=600))
    task = await engine.submit("payer")
    await engine.crash()
    await engine.advance(500)
    assert "may work on it until" in (await wait_of(engine, task, "VERIFICATION")).note
    assert bank == [1]
    await engine.advance(100)

    assert await summary(engine, task) == "second try"


@pytest.mark.parametrize(("request_", "result"), [("plain", "booked late"), ("careless", "gave up")])
async def test_a_late_booking_closes_the_wait_by_itself_even_after_a_restart(start, request_, result):
    engine = await start(shop(bank := [0], settles_in=10**6))
    task = await engine.submit("payer", request_)
    engine.app = shop(bank, settles_in=10**6)
    await engine.restart()
    await engine.advance(60)
    bank.append("booked late")
    await engine.advance(120)

    assert (await summary(engine, task), await kinds(engine, task)) == (result, [])
    assert await call_states(engine, task) == ["SUCCEEDED"]


async def test_the_probe_of_a_tool_that_only_agent_code_knows_is_found_by_a_replay(start):
    engine = await start(shop(bank := [0], declared=False))
    task = await engine.submit("payer")
    engine.app = shop(bank, declared=False)
    await engine.restart()
    assert await state(engine, task) == "WAITING"
    bank.append("booked late")
    await engine.advance(60)

    assert await summary(engine, task) == "booked late"
