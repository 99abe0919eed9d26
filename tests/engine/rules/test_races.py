"""Each test forces both orders of a race. People's requests go to the engine that runs the agent, or to another."""

import asyncio

import pytest

from consigne import WaitExpired
from consigne.engine.rules import attempts, delegation, signals
from consigne.models import Wait
from tests.support.client import until
from tests.support.latches import Held, Latch
from tests.support.refusals import raises_refusal
from tests.support.tasks import begin, kinds, late_replies, questions, reaches, state, summary, wait_of


@pytest.fixture(params=["parked", "cold", "two engines"])
def engines(request, start):
    """Starts the engine that runs the agents, and the one that takes people's requests."""

    async def engines():
        worker = await start(max_suspended_runs=0 if request.param == "cold" else 256)
        return worker, await start(work=False) if request.param == "two engines" else worker

    return engines


async def test_an_answer_and_the_suspension(app, engines):
    @app.agent()
    async def asker(ctx):
        return await ctx.ask("Colour?")

    worker, server = await engines()
    for answer_first in (True, False):
        suspension = Held(worker, attempts.suspend)
        task = await begin(worker, "asker")
        await suspension.reached()
        if not answer_first:
            suspension.release()
            await reaches(server, task, "WAITING")
        await server.answer_question((await wait_of(server, task, "QUESTION")).id, "red")
        if answer_first:
            suspension.release()
        await worker.settle()

        assert await summary(server, task) == "red"
        assert (await server.get(task.id)).attempts == (1 if answer_first else 2)


async def test_an_answer_that_comes_while_the_journal_is_being_read(app, start):
    @app.agent()
    async def asker(ctx):
        return " ".join(await asyncio.gather(ctx.ask("A?"), ctx.ask("B?")))

    engine = await start(max_suspended_runs=0)
    task = await engine.submit("asker")
    asked, select = await questions(engine, task), engine.db.select

    async def overtaken(model, **where):
        rows = await select(model, **where)
        if model is Wait and where.keys() == {"task_id", "trim"}:
            engine.db.select = select
            await engine.answer_question(asked["B?"].id, "b")
        return rows

    engine.db.select = overtaken
    await engine.reply(asked["A?"], "a")

    assert (await engine.get(task.id)).attempts == 2
    assert await summary(engine, task) == "a b"


async def test_an_answer_and_the_timeout(app, engines):
    @app.agent()
    async def asker(ctx):
        try:
            return await ctx.ask("Colour?", timeout=10)
        except WaitExpired:
            return "expired"

    worker, server = await engines()
    for order, result in [("answer", "red"), ("timeout", "expired"), ("timeout, not yet swept", "expired")]:
        task = await worker.submit("asker")
        wait = await wait_of(server, task, "QUESTION")
        await server.pause_task(task.id)
        if order == "answer":
            await server.answer_question(wait.id, "red")
        worker.clock.offset += 11_000_000
        if order != "timeout, not yet swept":
            await worker.settle()
        if order != "answer":
            with raises_refusal("WAIT_CLOSED", "had run out"):
                await server.answer_question(wait.id, "red")
        await server.resume_task(task.id)
        await worker.settle()

        assert await summary(server, task) == result
        assert len(await late_replies(server, task)) == (order != "answer")


async def test_a_signal_and_its_wait(app, engines):
    @app.agent()
    async def listener(ctx):
        return await ctx.wait_for_signal("go")

    worker, server = await engines()
    for before in (signals.wait_for, attempts.suspend):
        held = Held(worker, before)
        task = await begin(worker, "listener")
        await held.reached()
        await server.signal_task(task.id, "go", "early")
        held.release()
        await worker.settle()
        assert await summary(server, task) == "early"

    task = await worker.submit("listener")
    await server.signal_task(task.id, "go", "late")
    await worker.settle()
    assert await summary(server, task) == "late"


async def test_a_cancel_and_the_completion(app, engines):
    @app.agent()
    async def quick(ctx):
        return "done"

    worker, server = await engines()
    completion = Held(worker, attempts.complete)
    task = await begin(worker, "quick")
    await completion.reached()
    assert (await server.cancel_task(task.id)).state == "STOPPING"
    completion.release()
    await worker.settle()
    task = await server.get(task.id)
    assert (task.state, task.outcome) == ("CANCELLED", None)

    task = await worker.submit("quick")
    with raises_refusal("TASK_FINISHED"):
        await server.cancel_task(task.id)
    assert await summary(server, task) == "done"


async def test_a_cancel_and_a_new_child(app, engines):
    @app.agent()
    async def child(ctx):
        return await ctx.ask("Anyone?")

    @app.agent()
    async def parent(ctx):
        return (await (await ctx.delegate("child", "Wait")).outcome()).summary

    worker, server = await engines()
    for before, children in [(delegation.delegate, []), (delegation.await_child, ["CANCELLED"])]:
        held = Held(worker, before)
        task = await begin(worker, "parent")
        await held.reached()
        await server.cancel_task(task.id)
        held.release()
        await worker.settle()

        assert await state(server, task) == "CANCELLED"
        assert [each.state for each in await server.children(task.id)] == children
        assert await server.db.select(Wait, state="OPEN") == []


async def test_a_pause_and_a_childs_end(app, engines):
    latches, resumed = {"pause first": Latch(), "end first": Latch()}, []

    @app.tool()
    async def work(order: str) -> None:
        await latches[order]

    @app.agent()
    async def child(ctx):
        await ctx.call(work, ctx.request)
        return "made"

    @app.agent()
    async def parent(ctx):
        outcome = await (await ctx.delegate("child", ctx.request)).outcome()
        await ctx.progress("Resumed")
        resumed.append(ctx.request)
        return outcome.summary

    worker, server = await engines()
    for order, latch in latches.items():
        task = await begin(worker, "parent", order)
        await latch.reached()
        await reaches(server, task, "WAITING")
        end = Held(worker, attempts.complete)
        latch.open()
        await end.reached()
        if order == "pause first":
            assert (await server.pause_task(task.id)).paused_at is None
            end.release()
        else:
            worker.running.worker.leaving.set()  # The parent stays queued.
            end.release()
            await until(lambda: worker.running.worker.idle)
            await server.pause_task(task.id)
            worker.running.worker.leaving.clear()
        await worker.settle()
        task, (made,) = await server.get(task.id), await server.children(task.id)
        assert (task.state, made.state) == ("PAUSED", "PAUSED" if order == "pause first" else "COMPLETED")
        assert task.paused_at and order not in resumed
        await server.resume_task(task.id)
        await worker.settle()

        assert (await summary(server, task), latch.entered, await kinds(server, task)) == ("made", 1, [])
    assert resumed == list(latches)


async def test_a_childs_end_and_its_parents_suspension(app, engines):
    @app.agent()
    async def child(ctx):
        return await ctx.wait_for_signal("end")

    @app.agent()
    async def parent(ctx):
        handle = await ctx.delegate("child", "Wait")
        await ctx.wait_for_signal("look")
        return (await handle.outcome()).summary

    worker, server = await engines()
    for before in (delegation.await_child, attempts.suspend):
        task = await worker.submit("parent")
        (made,) = await server.children(task.id)
        held = Held(worker, before)
        await worker.signal_task(task.id, "look")
        await held.reached()
        await worker.signal_task(made.id, "end", "made")
        await reaches(server, made, "COMPLETED")
        held.release()
        await worker.settle()

        assert await summary(server, task) == "made"
