"""Agents that wrap something that cannot be replayed."""

import asyncio

import pytest

from consigne import NewAmendment, Outcome, Rejected, Verification
from tests.support.latches import Latch
from tests.support.refusals import raises_refusal
from tests.support.tasks import begin, call_states, events, reaches, respond, state, summary


def wrapper(app, latch):
    @app.agent(resumable=False, amendable=True)
    async def wrapper(ctx):
        await latch
        await asyncio.sleep(0.03)
        await ctx.progress("Nearly there")
        await ctx.record_usage(tokens=7)
        return Outcome.deliverable("Made", files=[await ctx.write_file("out.txt", "text")], data={"n": 1})


async def test_it_is_one_external_call_without_a_timeout_that_reports_and_writes_files(app, start):
    wrapper(app, latch := Latch())
    latch.open()
    engine = await start(tool_timeout_seconds=0.001)
    task = await engine.submit("wrapper")
    outcome = await engine.outcome(task.id)

    assert [(call.name, call.effect) for call in await engine.calls(task.id)] == [("wrapper", "EXTERNAL")]
    assert (outcome.data, await engine.read_file(outcome.files[0].id)) == ({"n": 1}, b"text")
    assert [len(await events(engine, task, kind)) for kind in ("PROGRESS", "USAGE_RECORDED")] == [1, 1]


@pytest.mark.parametrize(
    ("verdict", "result", "runs"), [(Verification(True), "A person confirmed", 1), (Verification(False), "Made", 2)]
)
async def test_after_a_crash_it_waits_for_a_verdict(app, start, verdict, result, runs):
    wrapper(app, latch := Latch())
    engine = await start()
    task = await begin(engine, "wrapper")
    await latch.reached()
    await engine.crash()
    latch.open()
    await engine.settle()
    await respond(engine, task, "VERIFICATION", verdict)

    assert result in await summary(engine, task)
    assert latch.entered == runs


async def test_once_started_it_takes_no_amendment_and_a_pause_waits_for_its_return(app, start):
    wrapper(app, latch := Latch())
    engine = await start()
    task = await begin(engine, "wrapper")
    await latch.reached()
    with raises_refusal("AGENT_CANNOT_AMEND"):
        await engine.amend_task(task.id, NewAmendment(1, "More"))
    requested = await engine.pause_task(task.id)
    assert (requested.state, requested.paused_at) == ("RUNNING", None)
    latch.open()
    await reaches(engine, task, "PAUSED")
    assert await call_states(engine, task) == ["SUCCEEDED"]
    await engine.resume_task(task.id)
    await engine.settle()

    assert (await summary(engine, task), latch.entered) == ("Made", 1)


async def test_a_cancel_cuts_it_short_after_the_grace_period(app, start):
    wrapper(app, latch := Latch())
    engine = await start(grace_seconds=0.01)
    task = await begin(engine, "wrapper")
    await latch.reached()
    await engine.cancel_task(task.id)
    await engine.settle()

    assert (await state(engine, task), await call_states(engine, task)) == ("CANCELLED", ["UNKNOWN"])


async def test_the_refusal_of_one_of_its_steps_is_no_proof_that_it_did_nothing(app, start):
    wrapper(app, latch := Latch())
    latch.open()
    engine = await start(max_file_bytes=1)
    task = await engine.submit("wrapper")

    assert (task.state, await call_states(engine, task)) == ("WAITING", ["UNKNOWN"])


async def test_it_fails_only_by_saying_that_it_did_nothing(app, start):
    @app.agent(resumable=False)
    async def wrapper(ctx):
        raise Rejected("bad request") if ctx.request == "rejects" else OSError("lost")

    engine = await start()
    assert [(await engine.submit("wrapper", how)).state for how in ("rejects", "breaks")] == ["FAILED", "WAITING"]


async def test_it_cannot_wait_or_delegate(app, start):
    @app.agent(resumable=False)
    async def wrapper(ctx):
        for waiting in (ctx.ask("A?"), ctx.sleep(1), ctx.wait_for_signal("s"), ctx.delegate("wrapper", "Again")):
            with pytest.raises(RuntimeError, match="resumable=False"):
                await waiting
        return "refused"

    engine = await start()
    assert await summary(engine, await engine.submit("wrapper")) == "refused"


async def test_an_inner_call_left_in_doubt_is_verified_in_place_when_it_runs_again(app, start):
    sent = []

    @app.tool()
    async def send() -> str:
        sent.append(1)
        raise OSError("No reply")

    @app.agent(resumable=False)
    async def wrapper(ctx):
        return await ctx.call(send)

    engine = await start()
    task = await engine.submit("wrapper")
    whole, inner = await engine.calls(task.id)
    assert len(await engine.waits(task.id)) == 2
    await engine.verify_call(whole.id, "DID_NOT_HAPPEN")
    await reaches(engine, task, "RUNNING")
    await engine.verify_call(inner.id, "HAPPENED", "Sent")
    await engine.settle()

    assert (await summary(engine, task), sent) == ("Sent", [1])
