"""Crashes, lost leases and orderly shutdowns."""

import asyncio

import pytest

from consigne import App, Effect, Rejected, Verification, current_call
from consigne.engine.rules import attempts as attempt_rules
from consigne.engine.rules import calls
from tests.support.client import until
from tests.support.latches import Held, Latch
from tests.support.tasks import (
    attempts,
    begin,
    call_states,
    events,
    kinds,
    late_replies,
    reaches,
    respond,
    state,
    summary,
)


def slow_sender(app, latch, log, effect=Effect.EXTERNAL, error=None):
    @app.tool()
    async def mark(name: str) -> None:
        log.append(name)

    @app.tool(effect=effect)
    async def send() -> str:
        log.append(current_call().key)
        await latch
        if error:
            raise error
        return "receipt"

    @app.agent()
    async def sender(ctx):
        await ctx.call(mark, "before")
        result = await ctx.call(send)
        await ctx.progress("Sent")
        await ctx.call(mark, "after")
        return result

    return app


@pytest.mark.parametrize("effect", list(Effect))
async def test_a_crash_repeats_an_unfinished_call_under_its_key_unless_it_is_external(app, start, effect):
    slow_sender(app, latch := Latch(), log := [], effect)
    engine = await start()
    task = await begin(engine, "sender")
    await latch.reached()
    await engine.crash()
    latch.open()
    await engine.settle()

    assert (await attempts(engine, task))[0].state == "ABANDONED"
    if effect is Effect.EXTERNAL:
        assert log == ["before", log[1]]
        assert await call_states(engine, task) == ["SUCCEEDED", "UNKNOWN"]
        assert await kinds(engine, task) == ["VERIFICATION"]
    else:
        assert log == ["before", log[1], log[1], "after"]
        assert await call_states(engine, task) == ["SUCCEEDED"] * 3


async def test_heartbeats_keep_a_lease_through_a_call_that_outlasts_it(app, start):
    slow_sender(app, latch := Latch(), [])
    engine = await start(heartbeat_seconds=0.01)
    task = await begin(engine, "sender")
    await latch.reached()
    for _ in range(3):
        engine.clock.offset += 15_000_000
        now = engine.clock.now()

        async def renewed(now=now):
            return (await attempts(engine, task))[0].heartbeat_at >= now

        await until(renewed)
    latch.open()
    # With a heartbeat this quick, a busy machine never sees the engine settle.
    await until(lambda: engine.get(task.id), lambda task: task.finished)

    assert [attempt.state for attempt in await attempts(engine, task)] == ["COMPLETED"]


async def test_another_worker_resumes_within_a_second_of_the_expiry(app, start):
    slow_sender(app, latch := Latch(), [], Effect.IDEMPOTENT)
    lost = await start()
    task = await begin(lost, "sender")
    await latch.reached()
    await lost.running.kill()
    heir = await start()
    (first,) = await attempts(heir, task)
    heir.clock.offset += first.lease_expires_at - heir.clock.now() - 100_000
    latch.open()
    await reaches(heir, task, "COMPLETED")

    assert 0 <= (await attempts(heir, task))[1].started_at - first.lease_expires_at < 1_000_000


async def freeze_in_a_call(start, latch, log, error=None):
    """Returns an engine that has taken over, with the task, while the first one's call is still running."""
    frozen = await start(slow_sender(App(), latch, log, error=error))
    task = await begin(frozen, "sender")
    await latch.reached()
    frozen.running.worker.claim_queued = asyncio.Event().wait
    frozen.store.committer.follow_up = lambda tx: []
    heir = await start(slow_sender(App(), opened := Latch(), log))
    opened.open()
    await heir.advance(31)
    assert await kinds(heir, task) == ["VERIFICATION"]
    return heir, task


async def test_a_late_workers_result_settles_its_call_and_nothing_else_of_it_counts(start):
    heir, task = await freeze_in_a_call(start, latch := Latch(), log := [])
    latch.open()
    await reaches(heir, task, "COMPLETED")

    assert await summary(heir, task) == "receipt"
    assert log == ["before", log[1], "after"]
    assert [event.number for event in await events(heir, task, "PROGRESS")] == [3]


async def test_a_late_workers_rejection_reaches_the_agent(start):
    heir, task = await freeze_in_a_call(start, latch := Latch(), [], Rejected("no such address"))
    latch.open()

    assert "no such address" in (await reaches(heir, task, "FAILED")).failure.message
    assert await kinds(heir, task) == []


async def test_a_result_that_comes_after_the_verdict_is_kept_aside(start):
    heir, task = await freeze_in_a_call(start, latch := Latch(), [])
    await respond(heir, task, "VERIFICATION", Verification(True, "by hand"))
    latch.open()
    (late,) = await until(lambda: late_replies(heir, task))

    assert "receipt" in late.content
    assert await summary(heir, task) == "by hand"


@pytest.mark.parametrize("rule", [calls.begin, attempt_rules.complete])
async def test_a_write_that_arrives_after_the_lease_is_void(app, start, rule):
    slow_sender(app, latch := Latch(), log := [])
    latch.open()
    engine = await start()
    held = Held(engine, rule)
    task = await begin(engine, "sender")
    await held.reached()
    engine.clock.offset += 31_000_000
    held.release()
    await engine.settle()

    assert [attempt.state for attempt in await attempts(engine, task)] == ["ABANDONED", "COMPLETED"]
    assert log == ["before", log[1], "after"]


async def test_a_worker_that_leaves_records_its_call_and_hands_over_at_once(app, start):
    slow_sender(app, latch := Latch(), log := [])
    leaving = await start()
    task = await begin(leaving, "sender")
    await latch.reached()
    draining = asyncio.create_task(leaving.running.drain())
    await asyncio.sleep(0)
    untaken = await begin(leaving, "sender")
    latch.open()
    await draining
    assert [await state(leaving, each) for each in (task, untaken)] == ["QUEUED"] * 2
    assert await call_states(leaving, task) == ["SUCCEEDED"] * 2
    await leaving.cancel_task(untaken.id)
    await (heir := await start()).settle()

    assert [attempt.state for attempt in await attempts(heir, task)] == ["SUSPENDED", "COMPLETED"]
    assert log == ["before", log[1], "after"]


@pytest.mark.parametrize(("advances", "ending"), [(False, "FAILED"), (True, "COMPLETED")])
async def test_five_crashes_with_nothing_new_recorded_fail_the_task(app, start, advances, ending):
    latch = Latch()

    @app.agent()
    async def doomed(ctx):
        if advances:
            await ctx.write_file("note.txt", str(latch.entered))
        await ctx.unrecorded(lambda: latch)
        return "survived"

    engine = await start()
    task = await begin(engine, "doomed")
    for crashes in range(1, 6):
        await latch.reached(crashes)
        await engine.crash()
    latch.open()
    await engine.settle()
    task = await engine.get(task.id)

    assert (task.state, task.failure and task.failure.code) == (ending, None if advances else "CRASH_LOOP")
