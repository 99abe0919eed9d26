"""Lifespans, typed agents and the embedded engine."""

import asyncio
import re

import pytest

from consigne import App, Context, Refusal
from consigne.testing import TestEngine
from tests.engine.reads import typed_agents
from tests.support.pages import blocks, names_of


async def test_declared_types_hold_at_run_time_and_after_a_replay():
    typed_agents.steps.clear()
    async with TestEngine(typed_agents.app) as engine:
        with pytest.raises(Refusal, match="quantity"):
            await engine.submit("quoter", input={"quantity": "many"})
        task = await engine.submit("buyer")
        await engine.restart()
        await engine.reply((await engine.waits(task.id))[0], "Yes")
        outcome = (await engine.get(task.id)).outcome
    assert re.fullmatch("[0-9a-f]{32}", outcome.summary)
    assert outcome.data == {"price": "0.60", "month": 1}
    assert typed_agents.steps == ["opened", "closed"] * 2


async def test_resources_close_only_after_the_last_call(tmp_path):
    app, steps, started = App(), [], asyncio.Event()

    @app.lifespan
    async def resources():
        yield steps
        steps.append("closed")

    @app.tool()
    async def slow() -> None:
        started.set()
        await asyncio.sleep(0.05)
        steps.append("called")

    @app.agent()
    async def caller(ctx: Context) -> str:
        assert ctx.resources is steps
        await ctx.call(slow)
        return "Done."

    async with app.start(tmp_path / "db") as engine:
        running = asyncio.create_task(engine.run("caller", "Go"))
        await started.wait()
        running.cancel()
    assert steps == ["called", "closed"]


async def test_a_missing_or_wrong_lifespan_is_explained():
    app = App()
    with pytest.raises(TypeError, match="yields its resources"):
        app.lifespan(dict)

    @app.agent()
    async def needy(ctx: Context) -> str:
        return ctx.resources

    async with TestEngine(app) as engine:
        assert "@app.lifespan" in (await engine.submit("needy")).failure.message


async def test_the_example_of_the_embedded_engine_prints_what_its_page_says(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    await names_of("embedding.md")["main"]()
    assert capsys.readouterr().out == blocks("embedding.md", "text")[0]
