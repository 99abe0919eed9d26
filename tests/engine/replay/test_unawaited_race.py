"""An agent that returns while the intent of an effect that it never awaited is being committed."""

import asyncio

import pytest

from consigne.engine.replay.attempt_writer import AttemptWriter


@pytest.mark.parametrize("approval", [True, False])
async def test_the_effect_runs_or_the_task_fails(app, start, monkeypatch, approval):
    sent, committing, returning = [], asyncio.Event(), asyncio.Event()
    send = app.tool("send", approval=approval)(lambda: sent.append(1))
    begin_effect = AttemptWriter.begin_effect

    async def begin_slowly(writer, proposal):
        committing.set()
        await returning.wait()
        return await begin_effect(writer, proposal)

    @app.agent()
    async def hasty(ctx):
        asyncio.create_task(ctx.call(send))  # noqa: RUF006
        await ctx.unrecorded(committing.wait)
        returning.set()
        return "done"

    monkeypatch.setattr(AttemptWriter, "begin_effect", begin_slowly)
    task = await (await start()).submit("hasty")
    assert (task.failure and task.failure.code, sent) == (("NEVER_AWAITED", []) if approval else (None, [1]))
