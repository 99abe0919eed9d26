"""A person's plan meets the agent's own work on it."""

from consigne import App, NewFile, NewStep, NewTask, builtin
from consigne.models import Plan
from consigne.testing import TestEngine
from tests.support.refusals import refused

app = App()


@app.agent()
async def ticker(ctx):
    await ctx.mark_step("Read")
    return await ctx.ask("Go on?")


async def test_rewording_a_step_that_has_been_ticked_meanwhile_is_refused(db_url):
    async with TestEngine(app, db=db_url) as engine:
        task = await engine.create_task(NewTask("ticker", "Go", plan=[NewStep("Write", "w"), NewStep("Read", "r")]))
        await engine.settle()
        edit = engine.edit_plan(task.id, 1, [NewStep("Write", "w"), NewStep("Read twice", "r")])
        assert (await refused(engine, edit, "DEFINITION_CONFLICT")).field == "steps.1.title"
        assert (
            await engine.edit_plan(task.id, 1, [NewStep("Write well", "w"), NewStep("Read", "r")])
        ).plan_version == 2


async def test_bundle_keeps_the_steps_that_it_was_given():
    async with TestEngine(builtin.app) as engine:
        await engine.create_task(NewTask("bundle", "Go", files=[NewFile("a.txt", "A")], plan=[NewStep("Tell Ada")]))
        await engine.settle()
        latest = (await engine.db.select(Plan, order="version"))[-1]
        assert [step.state for step in latest.steps] == ["PENDING", "DONE", "DONE", "DONE"]
        assert latest.steps[0].title == "Tell Ada"
