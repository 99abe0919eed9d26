from consigne.models import Goal, Task
from consigne.testing import TestEngine
from tests.resolvers.graph_world import admin_on
from tests.support.pages import blocks, names_of


async def test_the_example_of_a_budget_works():
    create, budget, raise_limit = blocks("budgets.md", "graphql")
    async with TestEngine(names_of("budgets.md")["app"]) as engine:
        api = await admin_on(engine)
        task_id = (await api.reply(create))["data"]["taskCreate"]["task"]["id"]
        await engine.settle()
        assert (await api.reply(budget, id=task_id))["data"]["task"]["waits"][0]["phase"] == "research"
        await api.reply(raise_limit, id=task_id)
        await engine.finished(task_id)
        assert (await api.reply(budget, id=task_id))["data"]["task"]["budget"]["remaining"] == {"tokens": 4200}


async def test_the_example_of_a_goal_works():
    create, run = blocks("goals.md", "graphql")
    async with TestEngine(names_of("goals.md")["app"]) as engine:
        api = await admin_on(engine)
        goal_id = (await api.reply(create))["data"]["goalCreate"]["goal"]["id"]
        for _ in range(2):
            await api.reply(run, id=goal_id)
            await engine.settle()
        assert [task.outcome.summary for task in await engine.db.select(Task, order="cycle")] == [
            "120 (+0)",
            "95 (-25)",
        ]
        assert (await engine.db.get(Goal, goal_id)).state == "ACHIEVED"
