"""A plain `def` transport whose thread ends after its timeout."""

import asyncio
from dataclasses import replace

import pytest

from consigne import Contract, Destination, Outcome
from consigne.engine.calls import threads
from consigne.models import Delivery
from tests.support.client import until


def fails_on_another_file_after_sending(file):
    asyncio.run(replace(file, id="file_of_another_task").read())


def leaves_the_sending_to_a_coroutine(file):
    return asyncio.sleep(0, "receipt")


@pytest.mark.parametrize("ending", [fails_on_another_file_after_sending, leaves_the_sending_to_a_coroutine])
async def test_an_ending_that_proves_nothing_leaves_the_send_to_be_verified(app, start, release, ending):
    @app.transport(timeout=0.05)
    def slow(file, to):
        release.wait(30)
        return ending(file)

    @app.agent()
    async def writer(ctx):
        return Outcome.deliverable("written", files=[await ctx.write_file("a.txt", "a")])

    engine = await start()
    task = await engine.submit("writer", contract=Contract(deliver_to=(Destination("slow"),)))
    release.set()
    await until(lambda: not threads.pool()._total)
    await engine.settle()

    assert [delivery.state for delivery in await engine.db.select(Delivery)] == ["UNKNOWN"]
    assert [wait.kind for wait in await engine.waits(task.id)] == ["VERIFICATION"]
