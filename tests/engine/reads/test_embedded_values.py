"""The embedded engine gives values, and the API still gives the same JSON."""

from consigne import App, NewGoal, NewTask, Outcome, Role, Viewer
from consigne.testing import TestEngine
from tests.resolvers.graph_world import admin_on

app = App()
ADA = Viewer("ada")


@app.tool(approval=True)
async def order(items: list[str]) -> dict[str, int]:
    return {"number": 7}


@app.agent(callers=[Role.REQUESTER])
async def buyer(ctx):
    return Outcome.synthesis("Ordered", data=await ctx.call(order, ["desk"]))


async def test_waits_calls_tasks_and_goals_hold_values(db_url):
    async with TestEngine(app, db_url) as engine:
        new = NewTask("buyer", "Buy", idempotency_key="k")
        task = await engine.create_task(new, viewer=ADA)
        await engine.settle()
        (wait,) = await engine.inbox()
        assert (wait.approval.arguments, wait.answer_schema["required"]) == ({"items": ["desk"]}, ["items"])
        assert [shown.approval for shown in await engine.waits(task.id, viewer=ADA)] == [None]

        await engine.reply(wait, True)
        (call,) = await engine.calls(task.id)
        assert (call.arguments, call.result) == ({"items": ["desk"]}, {"number": 7})
        assert [shown.result for shown in await engine.calls(task.id, viewer=ADA)] == [None]
        assert await engine.calls(task.id, viewer=Viewer("bob")) == []
        assert (await engine.create_task(new, viewer=ADA)).outcome.data == {"number": 7}

        goal = await engine.create_goal(NewGoal("buyer", "Restock", input={"low": 3}))
        assert goal.input == (await engine.goal(goal.id)).input == {"low": 3}
        paused = await (await admin_on(engine)).do("goalPause", "goal { input }", id=goal.id)
        assert paused == {"goal": {"input": {"low": 3}}}
