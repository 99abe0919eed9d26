"""Retrying from a call, reading a tool again, and forking. None of them repeats an effect."""

import asyncio
from types import SimpleNamespace

import pytest

from consigne import Contract, Destination, Effect, NewFile, Outcome, Rejected, Role, Verification, Viewer
from consigne.models import Delivery, Entry, Event, Task, Wait
from tests.support.latches import Latch
from tests.support.refusals import raises_refusal
from tests.support.tasks import begin, kinds, respond, state, summary, wait_of


@pytest.fixture
def shop(app):
    """`biller` reads a price, greets, charges that price, and then follows the words of its request."""
    world = SimpleNamespace(price=1, reads=0, effects=[], declined=False, lost=False, broken=False)

    @app.tool(effect=Effect.READ)
    async def price() -> int:
        world.reads += 1
        return world.price

    @app.tool()
    async def greet() -> str:
        world.effects.append("greet")
        return f"greeting {len(world.effects)}"

    @app.tool()
    async def charge(amount: int) -> int:
        if world.declined:
            raise Rejected("declined")
        world.effects.append(f"charge {amount}")
        if world.lost:
            raise OSError("no reply")
        return amount

    @app.tool()
    async def invoice() -> None:
        world.effects.append("invoice")

    @app.agent()
    async def biller(ctx):
        amount = await ctx.call(price)
        greeting = await ctx.call(greet)
        if "ask" in ctx.request:
            await ctx.ask("Charge?")
        if amount < 0:
            raise ValueError("a negative price")
        try:
            await ctx.call(charge, amount)
        except Rejected:
            await ctx.call(invoice)
        if "wait" in ctx.request:
            await ctx.wait_for_signal("shipped")
        if world.broken:
            raise ValueError("broken")
        return f"{greeting}, {amount}"

    world.tools = SimpleNamespace(price=price, greet=greet, charge=charge)
    return world


async def call_of(engine, task, tool):
    return next(call.id for call in await engine.calls(task.id) if call.name == tool)


async def forked(engine, task, tool, **options):
    fork = await engine.fork_task(task.id, await call_of(engine, task, tool), **options)
    await engine.settle()
    return fork


async def test_reading_a_tool_again_rescues_failed_and_waiting_tasks(shop, start_both):
    engine = await start_both()
    shop.price = -1
    failed, waiting = await engine.submit("biller"), await engine.submit("biller", "ask")
    shop.price = 5
    await engine.retry_task(failed.id)
    await engine.settle()
    assert await state(engine, failed) == "FAILED"

    for task in (failed, waiting):
        await engine.retry_task(task.id, reread_tool=" price ")
        await engine.settle()
    await respond(engine, waiting, "QUESTION", "yes")

    assert [await summary(engine, task) for task in (failed, waiting)] == ["greeting 1, 5", "greeting 2, 5"]
    assert (shop.reads, shop.effects) == (4, ["greet", "greet", "charge 5", "charge 5"])


async def test_an_effect_made_on_a_bad_reading_is_shown_before_another_runs(shop, start):
    engine = await start()
    task = await engine.submit("biller", "wait")
    shop.price = 5
    await engine.retry_task(task.id, from_call=await call_of(engine, task, "price"))
    await engine.settle()

    wait = await wait_of(engine, task, "APPROVAL")
    assert (wait.approval.kind, wait.approval.unreached_ids) == ("DIVERGENCE", (await call_of(engine, task, "charge"),))
    assert shop.effects == ["greet", "charge 1"]
    await engine.reply(wait, True)
    assert shop.effects == ["greet", "charge 1", "charge 5"]


@pytest.mark.parametrize("how", ["retry", "fork"])
async def test_redoing_a_failed_effect_shows_the_fallback_that_followed_it(shop, start, how):
    engine = await start()
    shop.declined = shop.broken = True
    task = await engine.submit("biller")
    shop.declined = shop.broken = False
    if how == "fork":
        task = await forked(engine, task, "charge")
    else:
        await engine.retry_task(task.id, from_call=await call_of(engine, task, "charge"))
        await engine.settle()

    wait = await wait_of(engine, task, "APPROVAL")
    assert wait.approval.unreached_ids == (await call_of(engine, task, "invoice"),)
    assert shop.effects == ["greet", "invoice"]
    await engine.reply(wait, True)
    assert (await summary(engine, task), shop.reads) == ("greeting 1, 1", 1)
    assert shop.effects == ["greet", "invoice", "charge 1"]


async def test_an_effect_that_went_through_on_its_second_call_is_not_made_a_third_time(app, shop, start):
    @app.agent()
    async def insistent(ctx):
        await ctx.call(shop.tools.price)
        for _ in range(3):
            try:
                await ctx.call(shop.tools.charge, 7)
                break
            except Rejected:
                shop.declined = False
        return await ctx.ask("Done?")

    engine = await start()
    shop.declined = True
    task = await engine.submit("insistent")
    fork = await forked(engine, task, "charge")
    await engine.retry_task(task.id, from_call=await call_of(engine, task, "price"))
    await engine.settle()

    assert [await kinds(engine, each) for each in (task, fork)] == [["QUESTION"], ["QUESTION"]]
    assert shop.effects == ["charge 7"]


async def test_a_keyed_read_and_the_reads_of_a_failed_child_are_read_again(app, shop, start):
    @app.agent()
    async def pricer(ctx):
        keyed = shop.tools.price.options(key="today")
        assert await ctx.call(keyed) == await ctx.call(keyed) > 0
        return "priced"

    @app.agent()
    async def manager(ctx):
        return (await (await ctx.delegate(pricer, "Price it")).outcome()).summary

    engine = await start()
    shop.price = -1
    task = await engine.submit("manager")
    shop.price = 5
    await engine.retry_task(task.id, reread_tool="price")
    await engine.settle()

    assert (await summary(engine, task), shop.reads) == ("priced", 2)


async def test_what_cannot_be_redone_is_refused_with_the_cause(app, shop, start):
    latch = Latch()

    @app.tool()
    async def slow() -> None:
        await latch

    @app.agent()
    async def busy(ctx):
        await ctx.call(shop.tools.price)
        await ctx.call(slow)
        return "done"

    engine = await start()
    done, waiting = await engine.submit("biller"), await engine.submit("biller", "wait")
    with raises_refusal("INVALID_STATE", "Fork it instead"):
        await engine.retry_task(done.id, reread_tool="price")
    with raises_refusal("INVALID_INPUT", "not a READ tool"):
        await engine.retry_task(waiting.id, reread_tool="charge")
    with raises_refusal("INVALID_INPUT", "no recorded call of a tool named 'prize'"):
        await engine.retry_task(waiting.id, reread_tool="prize")
    with raises_refusal("INVALID_STATE", "Nothing would run again"):
        await engine.retry_task(waiting.id, from_call=await call_of(engine, waiting, "charge"))
    for call_id in ("nonsense", await call_of(engine, done, "price")):
        with raises_refusal("NOT_FOUND", "no such call in this task"):
            await engine.retry_task(waiting.id, from_call=call_id)
        with raises_refusal("NOT_FOUND", "no such call in this task"):
            await engine.fork_task(waiting.id, call_id)
    with raises_refusal("NOT_FOUND", "no such task"):
        await engine.fork_task(done.id, await call_of(engine, done, "price"), viewer=Viewer("eve", Role.MEMBER))

    shop.lost = True
    with raises_refusal("UNVERIFIED_EFFECT"):
        await forked(engine, await engine.submit("biller"), "price")

    running = await begin(engine, "busy")
    await latch.reached()
    with raises_refusal("INVALID_STATE", "Pause it first"):
        await engine.retry_task(running.id, reread_tool="price")
    with raises_refusal("INVALID_STATE", "Pause it first"):
        await engine.fork_task(running.id, await call_of(engine, running, "price"))
    latch.open()
    await engine.settle()


async def rows_of(engine, task):
    found = [await engine.db.select(model, task_id=task.id, order="id") for model in (Entry, Wait, Event)]
    return [vars(row) for rows in found for row in rows]


async def test_a_fork_of_a_completed_task_takes_identical_effects_and_asks_about_others(shop, start_both):
    engine = await start_both()
    original = await engine.submit("biller", labels=["customer:42"])
    before = await rows_of(engine, original)

    same = await forked(engine, original, "price", idempotency_key="once")
    assert (await summary(engine, same), shop.reads) == ("greeting 1, 1", 2)
    assert (same.forked_from_id, same.labels) == (original.id, ("customer:42",))
    assert (await forked(engine, original, "price", idempotency_key="once")).id == same.id

    shop.price = 5
    other = await forked(engine, same, "price")
    wait = await wait_of(engine, other, "APPROVAL")
    assert (wait.approval.kind, shop.effects) == ("DIVERGENCE", ["greet", "charge 1"])
    with raises_refusal("INVALID_STATE", "linked to this one by a fork"):
        await engine.delete_task(original.id)
    await engine.reply(wait, True)

    assert (await summary(engine, other), shop.effects) == ("greeting 1, 5", ["greet", "charge 1", "charge 5"])
    assert await rows_of(engine, original) == before
    await engine.delete_task(original.id)
    assert await summary(engine, await forked(engine, other, "greet")) == "greeting 1, 5"


async def test_a_task_and_its_forks_never_both_make_an_effect_that_none_had_made(shop, start):
    engine = await start()
    original = await engine.submit("biller", "ask")
    family = [original, await forked(engine, original, "price"), await forked(engine, original, "greet")]
    waits = [await wait_of(engine, task, "QUESTION") for task in family]
    await asyncio.gather(*(engine.answer_question(wait.id, "yes") for wait in waits))
    await engine.settle()

    asking = [task for task in family if await state(engine, task) == "WAITING"]
    assert (len(asking), shop.effects) == (2, ["greet", "charge 1"])
    for task in asking:
        wait = await wait_of(engine, task, "APPROVAL")
        assert wait.approval.kind == "REPEAT"
        await engine.reply(wait, same_as=wait.approval.unreached_ids[0])
        assert await summary(engine, task) == "greeting 1, 1"
    assert shop.effects == ["greet", "charge 1"]


async def test_a_fork_has_the_verdict_on_an_effect_whose_reply_was_lost(shop, start):
    engine = await start()
    shop.lost = True
    original = await engine.submit("biller")
    await respond(engine, original, "VERIFICATION", Verification(True, 1))

    assert await summary(engine, await forked(engine, original, "price")) == "greeting 1, 1"
    assert shop.effects == ["greet", "charge 1"]


async def test_a_fork_keeps_what_came_before_its_call_and_asks_later_questions_again(app, shop, start):
    @app.tool()
    async def post(file: dict) -> None:
        shop.effects.append("post")

    @app.transport()
    async def mail(file, to):
        shop.effects.append("mail")

    @app.agent()
    async def writer(ctx):
        await ctx.set_plan(["Write"])
        await ctx.record_usage(tokens=10)
        heard = [await ctx.ask("Title?"), await ctx.wait_for_signal("go"), (await ctx.inputs[0].read()).decode()]
        draft = await ctx.write_file("draft.txt", "draft")
        await ctx.call(shop.tools.price)
        await ctx.call(post, {"input": ctx.inputs[0].id, "draft": draft.id})
        await ctx.mark_step("Write")
        return Outcome.deliverable(" ".join([*heard, await ctx.ask("Ending?")]), files=[draft])

    engine = await start(max_suspended_runs=0)
    contract = Contract(deliver_to=(Destination("mail"),))
    original = await engine.submit("writer", files=[NewFile("notes.txt", "notes")], contract=contract)
    for kind, value in (("QUESTION", "title"), ("SIGNAL", "now"), ("QUESTION", "happy")):
        await respond(engine, original, kind, value)
    fork = await forked(engine, original, "price")
    await respond(engine, fork, "QUESTION", "sad")

    outcome = await engine.outcome(fork.id)
    assert (outcome.summary, await engine.read_file(outcome.files[0].id)) == ("title now notes sad", b"draft")
    assert await engine.db.select(Event, task_id=fork.id, kind="USAGE_RECORDED") == []
    # The recipients have had the file, so sending it again is for a person to decide.
    assert (await wait_of(engine, fork, "APPROVAL")).approval.kind == "DELIVERY"
    assert (shop.effects, len(await engine.db.select(Delivery))) == (["post", "mail"], 2)


async def test_a_fork_runs_again_only_the_children_that_made_no_effect(app, shop, start):
    @app.agent()
    async def helper(ctx):
        if ctx.request == "read":
            return str(await ctx.call(shop.tools.price))
        await ctx.call(shop.tools.greet) if ctx.request == "greet" else await ctx.call(shop.tools.charge, 3)
        if ctx.request == "charge" and shop.broken:
            raise ValueError("broken")
        return ctx.request

    @app.agent()
    async def manager(ctx):
        await ctx.call(shop.tools.price)
        return " ".join(
            [(await (await ctx.delegate(helper, job)).outcome()).summary for job in ("read", "greet", "charge")]
        )

    engine = await start()
    shop.broken = True
    original = await engine.submit("manager")
    children = [vars(child) for child in await engine.children(original.id)]
    shop.price, shop.broken = 5, False
    fork = await forked(engine, original, "price")

    # The failed child had charged before it failed, and its work is about to be delegated again.
    while waits := [wait for wait in await engine.db.select(Wait, state="OPEN") if wait.approval]:
        assert shop.effects == ["greet", "charge 3"]
        same_as = waits[0].approval.unreached_ids[0] if waits[0].approval.kind == "REPEAT" else None
        await engine.reply(waits[0], same_as=same_as)
    assert (await summary(engine, fork), shop.effects) == ("5 greet charge", ["greet", "charge 3"])
    assert [vars(child) for child in await engine.db.select(Task, parent_id=original.id, order="id")] == children

    child = (await engine.children(original.id))[2]
    assert await summary(engine, await forked(engine, child, "charge")) == "charge"
    assert shop.effects == ["greet", "charge 3"]
