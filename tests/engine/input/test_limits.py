"""The engine's limits, and awkward values."""

import math

import pytest

from consigne import Effect, EffectUnknown, NewFile, Outcome, Rejected, Settings, Verification
from consigne.models import File, Task
from tests.support.refusals import raises_refusal
from tests.support.tasks import call_states, events, respond, summary, wait_of


def test_the_default_limits():
    settings = Settings()
    assert (settings.max_file_bytes, settings.max_value_bytes) == (256 << 20, 16 << 20)
    assert (settings.max_calls, settings.max_tree_tasks, settings.max_tree_depth) == (100_000, 10_000, 16)
    assert (settings.lease_seconds, settings.heartbeat) == (30, 5)
    assert (settings.tool_timeout_seconds, settings.grace_seconds, settings.max_running_tasks) == (600, 30, 256)


async def test_each_limit_admits_its_full_measure_and_then_refuses_by_name(app, start):
    ran = []

    @app.tool(effect=Effect.READ)
    async def echo(text: str, times: int = 1) -> str:
        ran.append(text)
        return text * times

    @app.agent()
    async def idle(ctx):
        return "done"

    @app.agent()
    async def deep(ctx):
        try:
            return "+" + (await (await ctx.delegate("deep", "Deeper")).outcome()).summary
        except Rejected as error:
            return str(error)

    @app.agent()
    async def greedy(ctx):
        await ctx.write_file("fits", b"x" * 10)
        await ctx.call(echo, "x", 198)
        for _ in range(4):
            await ctx.delegate("idle", "Rest")
        beyond = [
            ("MAX_FILE_BYTES", ctx.write_file("large", [b"x" * 10, b"x"])),
            ("MAX_VALUE_BYTES", ctx.call(echo, "é" * 100)),
            ("MAX_VALUE_BYTES", ctx.call(echo, "x", 199)),
            ("MAX_VALUE_BYTES", ctx.progress("x" * 201)),
            ("MAX_CALLS", ctx.call(echo, "x")),
            ("MAX_TREE_TASKS", ctx.delegate("idle", "Rest")),
        ]
        for setting, step in beyond:
            with pytest.raises(Rejected, match=f"CONSIGNE_{setting}"):
                await step
        await ctx.ask("Replay?")
        return "refused"

    limits = {"max_file_bytes": 10, "max_value_bytes": 200, "max_calls": 3, "max_tree_tasks": 5, "max_tree_depth": 2}
    engine = await start(max_suspended_runs=0, **limits)
    with raises_refusal("TOO_LARGE", "CONSIGNE_MAX_FILE_BYTES"):
        await engine.submit("idle", files=[NewFile("a", "x" * 11)])
    assert await engine.db.select(Task, owner="admin") == []
    task = await engine.submit("greedy")
    await respond(engine, task, "QUESTION", "yes")

    assert (await summary(engine, task), ran) == ("refused", ["x", "x"])
    assert [file.name for file in await engine.db.select(File, task_id=task.id)] == ["fits"]
    too_deep = await summary(engine, await engine.submit("deep"))
    assert too_deep.startswith("++Another") and "CONSIGNE_MAX_TREE_DEPTH" in too_deep


async def test_a_result_that_cannot_be_stored_never_makes_its_call_run_again(app, start):
    runs, circular = [], []
    circular.append(circular)
    results = {"large": ["x" * 200], "foreign": [object()], "circular": circular, "mistyped": 5}

    @app.tool(probe=lambda kind: Verification(False))
    async def send(kind: str) -> list:
        runs.append(kind)
        return results[kind]

    @app.agent()
    async def sender(ctx):
        return str(await ctx.call(send, ctx.request))

    engine = await start(max_value_bytes=200)
    for kind in results:
        task = await engine.submit("sender", kind)
        assert "cannot be stored" in (await wait_of(engine, task, "VERIFICATION")).reason
        with raises_refusal("INVALID_INPUT", "did happen"):
            await respond(engine, task, "VERIFICATION", Verification(False))
        await respond(engine, task, "VERIFICATION", Verification(True, ["short"]))
        assert await summary(engine, task) == "['short']"
    assert runs == list(results)


async def test_awkward_values_survive_every_path_and_a_replay(app, start):
    text = "a\x00b\r\n\\u0000 日本語 🧑‍🚀 \ufeff'\"%s {0}"
    value = {"z": [2**200, -0.1, None, True, math.inf], text: text, "": {}, "a": "5"}

    @app.tool()
    async def echo(given):
        return given

    @app.agent()
    async def child(ctx):
        return Outcome.synthesis(ctx.request, data=ctx.input)

    @app.agent()
    async def carrier(ctx):
        await ctx.progress(text)
        outcome = await (await ctx.delegate("child", text, contribution=text, input=value)).outcome()
        echoed = await ctx.call(echo, outcome.data), await ctx.call(echo, "5")
        return Outcome.synthesis(outcome.summary, data=[*echoed, await ctx.ask(text), await ctx.wait_for_signal(text)])

    engine = await start(max_suspended_runs=0)
    task = await engine.submit("carrier")
    assert (await wait_of(engine, task, "QUESTION")).question.text == text
    await respond(engine, task, "QUESTION", value)
    await respond(engine, task, "SIGNAL", value)
    outcome = await engine.outcome(task.id)

    assert (outcome.summary, repr(outcome.data)) == (text, repr([value, "5", value, value]))
    assert (await events(engine, task, "PROGRESS"))[0].text == text


async def test_half_a_surrogate_pair_fails_nothing(app, start, caplog):
    caplog.set_level("CRITICAL", "consigne")  # pytest-xdist cannot send such a log between its processes.
    half = "a\ud83db"

    @app.tool()
    async def garble(text: str, fail: bool = False) -> dict[str, str]:
        if fail:
            raise OSError(half)
        return {half: half}

    @app.agent()
    async def child(ctx):
        return half

    @app.agent()
    async def carrier(ctx):
        result = await ctx.call(garble, half)
        with pytest.raises(EffectUnknown):
            await ctx.call(garble.options(key=half), half, True)
        await ctx.progress(half)
        await ctx.set_plan([half], half)
        await ctx.mark_step(half)
        await (await ctx.delegate("child", half, contribution=half)).outcome()
        await ctx.ask(half, choices=[half])
        return Outcome.deliverable(half, data=result, files=[await ctx.write_file(half, half)])

    engine = await start(max_suspended_runs=0)
    task, whole = await engine.submit("carrier"), "a\ufffdb"
    await respond(engine, task, "QUESTION", whole)
    outcome = await engine.outcome(task.id)

    assert (outcome.summary, outcome.data, outcome.files[0].name) == (whole, {whole: whole}, whole)
    assert await call_states(engine, task) == ["SUCCEEDED", "UNKNOWN"]
