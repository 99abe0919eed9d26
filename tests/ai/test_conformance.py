"""Pydantic AI's own suite for durable engines."""

import asyncio

import pytest
from pydantic_ai.durable_exec.conformance import DurableEngineSuite, EngineRun

import consigne.ai
from consigne import App, NewTask
from consigne.ai import steps
from consigne.ai.pydantic_ai.durability import Durability
from consigne.testing import TestEngine


class Harness:
    """A task stops at a question once its agent is done. Another engine gets the answer, and so replays it.

    To recover from the middle, the agent runs in a new task that is held after as many calls.
    """

    name = "Consigne"

    def __init__(self, db):
        self.db, self.app = db, App()
        self.app.agent(name="subject")(self.subject)
        self.calls_left = None

    async def subject(self, ctx):
        try:
            self.output = (await consigne.ai.run(ctx, self.agent)).output
        except Exception as error:
            self.output = error
        return await ctx.ask("Replay?")

    def durability(self):
        return Durability(stream=False)

    async def run(self, agent, prompt):
        self.agent, self.prompt = agent, prompt
        async with TestEngine(self.app, self.db) as engine:
            return await self.record(engine, (await engine.submit("subject", prompt)).id)

    async def recover(self, run, *, after=None):
        self.output, task_id = None, run.id
        async with TestEngine(self.app, self.db) as engine:
            if after is None:
                await engine.reply((await engine.waits(task_id))[0], "Yes")
            else:
                self.calls_left, self.held = after, asyncio.Event()
                task_id = (await engine.create_task(NewTask("subject", self.prompt))).id
                await self.held.wait()
                self.calls_left = None
                await engine.restart()
                await engine.settle()
            return await self.record(engine, task_id)

    async def record(self, engine, task_id):
        calls = await engine.calls(task_id)
        failed = [call.name for call in calls if call.state != "SUCCEEDED"]
        return EngineRun(
            task_id, self.output, [call.name for call in calls if call.state == "SUCCEEDED"], failed=failed
        )

    def holding(self, call):
        async def held(ctx, *args, **kwargs):
            if self.calls_left == 0:
                self.held.set()
                await ctx.unrecorded(asyncio.Event().wait)
            result = await call(ctx, *args, **kwargs)
            if self.calls_left:
                self.calls_left -= 1
            return result

        return held


class TestConformance(DurableEngineSuite):
    @pytest.fixture
    def anyio_backend(self):
        return "asyncio"

    @pytest.fixture
    def engine(self, monkeypatch, tmp_path_factory):
        harness = Harness(tmp_path_factory.mktemp("db") / "consigne.db")
        monkeypatch.setattr(steps, "call_with_arguments", harness.holding(steps.call_with_arguments))
        return harness
