"""The plan, written by an agent and by a person."""

from consigne import NewStep
from consigne.models import Plan
from tests.support.refusals import raises_refusal
from tests.support.tasks import respond, summary


async def versions(engine):
    return await engine.db.select(Plan, id__gt="", order="id")


async def test_the_agent_sees_a_persons_edit_and_no_replay_undoes_it(app, start_both):
    @app.agent()
    async def planner(ctx):
        assert await ctx.plan() is None
        plan = await ctx.set_plan(["Read", "Write", "Send"], reason="First idea")
        await ctx.mark_step(plan.steps[0].key)
        before = await ctx.plan()
        await ctx.ask("Edited?")
        await ctx.mark_step("Send")
        await ctx.mark_step("step-2", "active")
        after = await ctx.plan()
        await ctx.sleep(1)
        return f"{before.version} {after.version} {[f'{step.title} {step.state}' for step in after.steps]}"

    engine = await start_both()
    task = await engine.submit("planner")
    with raises_refusal("DEFINITION_CONFLICT"):
        await engine.edit_plan(task.id, 0, [NewStep("Stale")])
    await engine.edit_plan(task.id, 1, [NewStep("Write briefly", "step-2"), NewStep("Check")], "No sending")
    await respond(engine, task, "QUESTION", "yes")
    await engine.advance(1)

    assert await summary(engine, task) == "1 2 ['Read DONE', 'Write briefly ACTIVE', 'Check PENDING']"
    assert [(plan.author, plan.reason) for plan in await versions(engine)] == [
        ("planner", "First idea"),
        ("admin", "No sending"),
    ]
    with raises_refusal("TASK_FINISHED"):
        await engine.edit_plan(task.id, 2, [])


async def test_a_done_step_stays_and_the_same_steps_make_no_new_version(app, start):
    @app.agent()
    async def planner(ctx):
        await ctx.mark_step("Read")
        await ctx.mark_step("Read", "PENDING")
        await ctx.set_plan(["Read", "Write"])
        await ctx.set_plan(["Send"])
        return "The plan does not hold the task back."

    engine = await start()
    task = await engine.submit("planner", plan=[NewStep("Read"), NewStep("Write")])
    first, second = await versions(engine)

    assert (task.state, first.author) == ("COMPLETED", "admin")
    assert [(step.title, step.state) for step in second.steps] == [("Read", "DONE"), ("Send", "PENDING")]
