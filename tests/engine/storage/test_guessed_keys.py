"""On PostgreSQL, a commit guesses that its idempotency keys are new. A wrong guess must change nothing."""

import asyncio
from collections import Counter

import pytest

from consigne import NewTask
from consigne.engine.errors import ErrorCode, Refusal
from consigne.engine.storage.receipts import AlreadyDone, KeyedRequest, at_most_once
from consigne.models import Task


@pytest.fixture
def db_url(postgres_url):
    return postgres_url


async def test_repeated_and_conflicting_keys_in_mixed_batches_on_two_servers(app, start):
    paid = Counter()

    @app.tool()
    async def pay(order: str) -> None:
        paid[order] += 1

    @app.agent()
    async def payer(ctx):
        await ctx.call(pay, ctx.request)
        return "Paid"

    async def create(engine, key, request=None):
        try:
            return (await engine.create_task(NewTask("payer", request or key, idempotency_key=key))).id
        except Refusal as refusal:
            return refusal.code

    # With few slots, a claim that a wrong guess leaked would soon stop the workers.
    engines = [await start(max_running_tasks=2), await start(max_running_tasks=2)]
    first = await create(engines[0], "first")
    for number in range(6):
        new, other = f"new {number}", f"other {number}"
        requests = [(new,), ("first",), (other,), ("first", "changed"), (new,)]
        here, there = await asyncio.gather(
            asyncio.gather(*(create(engines[0], *request) for request in requests)),
            asyncio.gather(*(create(engines[1], *request) for request in reversed(requests))),
        )
        assert here == there[::-1] == [here[0], first, here[2], ErrorCode.IDEMPOTENCY_CONFLICT, here[0]]
        assert await create(engines[number % 2], new) == here[0]
    tasks = await engines[0].db.select(Task)
    await asyncio.gather(*(engines[0].finished(task.id) for task in tasks))
    assert len(tasks) == len(paid) == paid.total() == 13


async def test_a_repeat_that_its_rule_would_now_refuse_is_still_known_by_its_receipt(app, start):
    @app.agent()
    async def asker(ctx):
        await ctx.ask("Go on?")

    @app.agent()
    async def idler(ctx):
        return "Done"

    async def resume():
        with at_most_once(KeyedRequest("admin", "taskResume", "key", "digest")):
            return await engine.resume_task(task.id)

    engine = await start()
    task = await engine.submit("asker")
    await engine.pause_task(task.id)
    await resume()
    # The other write in its batch gives the commit something to write, but not the receipt.
    repeat, _ = await asyncio.gather(resume(), engine.create_task(NewTask("idler", "Idle")), return_exceptions=True)
    assert isinstance(repeat, AlreadyDone)

    await engine.pause_task(task.id)
    with pytest.raises(AlreadyDone):
        await resume()
    assert (await engine.get(task.id)).pauses
