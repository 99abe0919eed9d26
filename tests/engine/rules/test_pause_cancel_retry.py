"""Pause, cancel, retry and delete."""

import asyncio

import pytest

from consigne import Effect, EffectUnknown, Limits, NewAmendment, NewFile, Rejected, Verification, models
from consigne.models import TreeRow
from tests.support.client import until
from tests.support.latches import Latch
from tests.support.refusals import raises_refusal
from tests.support.tasks import begin, call_states, events, kinds, reaches, respond, state, summary, wait_of


def family(app):
    """`parent N` has N generations below it. The last asks a question."""

    @app.agent(amendable=True)
    async def parent(ctx):
        if ctx.request == "0":
            return await ctx.ask("Colour?")
        return (await (await ctx.delegate("parent", str(int(ctx.request) - 1))).outcome()).summary


async def lineage(engine, task):
    tasks = [await engine.get(task.id)]
    while children := await engine.children(tasks[-1].id):
        tasks += children
    return tasks


async def states(engine, task):
    return [each.state for each in await lineage(engine, task)]


async def test_a_pause_is_requested_during_a_call_and_nothing_but_a_resume_lifts_it(app, start_both):
    latch, sent = Latch(), []

    @app.tool()
    async def send(text: str) -> None:
        sent.append(text)
        await latch

    @app.agent(amendable=True)
    async def sender(ctx):
        async def sending():
            await ctx.call(send, "first")
            await ctx.call(send, "second")

        return (await asyncio.gather(ctx.ask("Colour?"), ctx.sleep(100), sending()))[0]

    async def both_open():
        return len(await engine.waits(task.id)) == 2

    engine = await start_both()
    task = await begin(engine, "sender")
    await latch.reached()
    await until(both_open)
    requested = await engine.pause_task(task.id)
    assert (requested.state, requested.pauses[0].by, requested.paused_at) == ("RUNNING", "admin", None)
    latch.open()
    assert (await reaches(engine, task, "PAUSED")).paused_at
    assert await call_states(engine, task) == ["SUCCEEDED"]
    await respond(engine, task, "QUESTION", "red")
    await engine.amend_task(task.id, NewAmendment(1, "Hurry"))
    await engine.advance(100)
    await engine.restart()
    await engine.settle()
    assert (await state(engine, task), sent) == ("PAUSED", ["first"])
    await engine.resume_task(task.id)
    await engine.settle()

    assert (await summary(engine, task), sent) == ("red", ["first", "second"])


async def test_a_pause_covers_the_subtree_and_a_resume_leaves_a_descendants_own(app, start):
    family(app)
    engine = await start()
    root, middle, leaf = await lineage(engine, await engine.submit("parent", "2"))
    await engine.pause_task(leaf.id)
    assert await states(engine, root) == ["WAITING", "WAITING", "PAUSED"]
    await engine.pause_task(root.id)
    assert await states(engine, root) == ["PAUSED"] * 3
    with raises_refusal("INVALID_STATE", "above"):
        await engine.resume_task(middle.id)
    await respond(engine, leaf, "QUESTION", "red")
    await engine.resume_task(root.id)
    await engine.settle()
    assert await states(engine, root) == ["WAITING", "WAITING", "PAUSED"]
    await engine.resume_task(leaf.id)
    await engine.settle()

    assert await summary(engine, root) == "red"


async def test_a_cancel_covers_the_subtree_even_when_paused_and_closes_its_waits(app, start):
    family(app)
    engine = await start()
    tasks = await lineage(engine, await engine.submit("parent", "2"))
    await engine.pause_task(tasks[0].id)
    cancelled = await engine.cancel_task(tasks[0].id, "Not needed")

    assert (cancelled.stopped_by, cancelled.stop_reason) == ("admin", "Not needed")
    assert await states(engine, tasks[0]) == ["CANCELLED"] * 3
    assert [await kinds(engine, task) for task in tasks] == [[]] * 3
    changes = [event.state for event in await events(engine, tasks[2], "STATE_CHANGED")]
    assert changes == ["QUEUED", "RUNNING", "WAITING", "PAUSED", "CANCELLED"]


@pytest.mark.parametrize("through", ["the worker", "another server"])
async def test_a_cancel_interrupts_reads_and_lets_effects_finish(app, start, through):
    reading, sending, interrupted = Latch(), Latch(), []

    @app.tool(effect=Effect.READ)
    async def read() -> None:
        try:
            await reading
        finally:
            interrupted.append(1)

    @app.tool()
    async def send() -> None:
        await sending

    @app.agent()
    async def busy(ctx):
        await asyncio.gather(ctx.call(read), ctx.call(send))
        await ctx.call(send)

    async def both_shown():
        return await call_states(engine, task) == ["STARTED"] * 2

    engine = await start()
    task = await begin(engine, "busy")
    await until(both_shown)
    await (engine if through == "the worker" else await start(work=False)).cancel_task(task.id)
    await until(lambda: interrupted)
    assert await state(engine, task) == "STOPPING"
    sending.open()
    await reaches(engine, task, "CANCELLED")

    assert await call_states(engine, task) == ["REJECTED", "SUCCEEDED"]
    assert await kinds(engine, task) == []


@pytest.mark.parametrize("end", ["grace", "crash"])
async def test_an_effect_that_a_cancel_cuts_short_is_unknown_and_must_be_verified_before_deletion(app, start, end):
    latch = Latch()

    @app.tool()
    async def send() -> None:
        await latch

    @app.agent()
    async def sender(ctx):
        await ctx.call(send)

    engine = await start(grace_seconds=0.01 if end == "grace" else 30)
    task = await begin(engine, "sender")
    await latch.reached()
    await engine.cancel_task(task.id)
    if end == "crash":
        await engine.crash()
    await engine.settle()
    assert (await state(engine, task), await call_states(engine, task)) == ("CANCELLED", ["UNKNOWN"])
    with raises_refusal("UNVERIFIED_EFFECT"):
        await engine.delete_task(task.id)
    await respond(engine, task, "VERIFICATION", Verification(False))

    assert (await state(engine, task), latch.entered) == ("CANCELLED", 1)
    await engine.delete_task(task.id)


async def test_a_cancel_keeps_a_verification_open_and_leaves_no_call_started(app, start):
    @app.tool()
    async def send() -> None:
        raise OSError("lost")

    @app.tool(effect=Effect.IDEMPOTENT)
    async def put() -> None:
        raise Rejected("busy", retry_after=60)

    @app.agent()
    async def sender(ctx):
        await asyncio.gather(ctx.call(put), ctx.call(send), ctx.ask("Colour?"))

    engine = await start()
    task = await engine.submit("sender")
    assert await kinds(engine, task) == ["QUESTION", "RETRY", "VERIFICATION"]
    wait = await wait_of(engine, task, "VERIFICATION")
    await engine.cancel_task(task.id)

    assert [each.id for each in await engine.waits(task.id)] == [wait.id]
    assert await call_states(engine, task) == ["REJECTED", "UNKNOWN"]


async def test_a_retry_redoes_only_the_call_whose_error_escaped(app, start):
    ran, broken = [], {"caught", "fatal"}

    @app.tool()
    async def step(name: str) -> str:
        ran.append(name)
        if name in broken:
            raise Rejected(f"{name} is down")
        return name

    @app.agent()
    async def worker(ctx):
        await ctx.call(step, "first")
        with pytest.raises(Rejected):
            await ctx.call(step, "caught")
        try:
            return await ctx.call(step, "fatal")
        except Rejected as error:
            raise RuntimeError("Giving up") from error

    engine = await start()
    task = await engine.submit("worker")
    await engine.retry_task(task.id)
    await engine.settle()
    assert await state(engine, task) == "FAILED"
    broken.clear()
    await engine.retry_task(task.id)
    await engine.settle()

    assert (await summary(engine, task), ran) == ("fatal", ["first", "caught", "fatal", "fatal", "fatal"])
    assert (await engine.get(task.id)).failure is None
    with raises_refusal("INVALID_STATE", "FAILED"):
        await engine.retry_task(task.id)


@pytest.mark.parametrize("style", ["gather", "TaskGroup"])
async def test_a_retry_reopens_failed_descendants_and_those_that_their_failure_cancelled(app, start_both, style):
    broken = True

    @app.agent()
    async def child(ctx):
        answer = await ctx.ask("Go?") if ctx.request != "done" else "done"
        assert not (broken and ctx.request == "failing")
        return answer

    @app.agent()
    async def parent(ctx):
        *wanted, dropped = [await ctx.delegate("child", name) for name in ("done", "failing", "bystander", "dropped")]
        await dropped.cancel()
        if style == "gather":
            outcomes = await asyncio.gather(*(each.outcome() for each in wanted))
        else:
            async with asyncio.TaskGroup() as group:
                branches = [group.create_task(each.outcome()) for each in wanted]
            outcomes = [branch.result() for branch in branches]
        return " ".join(outcome.summary for outcome in outcomes)

    engine = await start_both()
    task = await engine.submit("parent")
    _, failing, bystander, _ = await engine.children(task.id)
    await respond(engine, failing, "QUESTION", "kept")
    assert [each.state for each in await engine.children(task.id)] == ["COMPLETED", "FAILED", "CANCELLED", "CANCELLED"]
    with raises_refusal("INVALID_STATE", "root"):
        await engine.retry_task(failing.id)
    broken = False
    await engine.retry_task(task.id)
    await engine.settle()
    await respond(engine, bystander, "QUESTION", "back")

    assert await summary(engine, task) == "done kept back"
    assert [each.state for each in await engine.children(task.id)] == ["COMPLETED"] * 3 + ["CANCELLED"]


async def test_a_retry_asks_an_expired_question_afresh(app, start):
    @app.agent()
    async def asker(ctx):
        return await ctx.ask("Colour?", timeout=10)

    engine = await start()
    task = await engine.submit("asker")
    await engine.advance(10)
    await engine.retry_task(task.id)
    await engine.settle()
    await respond(engine, task, "QUESTION", "red")

    assert await summary(engine, task) == "red"


async def test_a_retry_does_not_repeat_an_unknown_call(app, start):
    runs = []

    @app.tool()
    async def send() -> str:
        runs.append(1)
        raise OSError("lost")

    @app.agent()
    async def sender(ctx):
        try:
            return await ctx.call(send)
        except EffectUnknown as error:
            raise RuntimeError("Giving up") from error

    engine = await start()
    task = await engine.submit("sender")
    assert task.state == "FAILED"
    await engine.retry_task(task.id)
    await engine.settle()
    await respond(engine, task, "VERIFICATION", Verification(True, "by hand"))

    assert (await summary(engine, task), runs) == ("by hand", [1])


async def test_deleting_erases_a_finished_tree_but_not_its_key_nor_content_that_another_uses(app, start):
    family(app)
    engine = await start()
    fields = {"files": [NewFile("a.txt", "kept")], "idempotency_key": "k", "limits": Limits(tokens=5)}
    root, child = await lineage(engine, await engine.submit("parent", "1", **fields))
    with raises_refusal("INVALID_STATE", "finished"):
        await engine.delete_task(root.id)
    await respond(engine, child, "QUESTION", "red")
    with raises_refusal("INVALID_STATE", "root"):
        await engine.delete_task(child.id)
    (file,) = await engine.db.select(models.File, task_id=root.id)
    other = await engine.submit("parent", "0", files=[NewFile("b.txt", file_id=file.id)])
    await engine.delete_task(root.id)
    await engine.settle()

    tables = [
        m for m in vars(models).values() if isinstance(m, type) and issubclass(m, TreeRow) and not m._meta.abstract
    ]
    left = {models.ids.root_of(row.id) for table in tables for row in await engine.db.select(table, id__gt="")}
    assert left == {other.id}
    assert await engine.read_file((await engine.db.select(models.File, task_id=other.id))[0].id) == b"kept"
    with raises_refusal("NOT_FOUND", "deleted"):
        await engine.submit("parent", "1", **fields)


async def test_the_actions_shown_follow_the_state(app, start):
    async def allowed():
        (actions,) = await engine.actions([task])
        return {action.kind for action in actions if action.refusal is None} & {*steering}

    steering = ["PAUSE", "RESUME", "CANCEL", "RETRY", "DELETE"]
    family(app)
    engine = await start()
    task = await engine.submit("parent", "0")
    assert await allowed() == {"PAUSE", "CANCEL"}
    await engine.pause_task(task.id)
    assert await allowed() == {"RESUME", "CANCEL"}
    await engine.cancel_task(task.id)
    assert await allowed() == {"DELETE"}
    task = await engine.submit("parent", "not a number")
    assert await allowed() == {"RETRY", "DELETE"}
