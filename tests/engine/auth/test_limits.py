"""Limits that the agent, an admin or a reviewer set."""

from consigne import Limits, NewGoal, NewTask, TaskState
from consigne.models import Tree, ids
from tests.engine.auth.agents import CUSTOMER, LEAD, LEADS, MEMBER
from tests.support.refusals import refused


async def tokens_of(engine, task_id):
    limits = (await engine.db.get(Tree, ids.tree_of(task_id))).limits
    return limits and limits.tokens


async def test_an_agents_limits_are_the_default_and_only_a_reviewer_lifts_them(engine, start):
    greedy = NewTask("spender", "Go", limits=Limits(tokens=101))
    assert (await refused(engine, engine.create_task(greedy, viewer=CUSTOMER), "FORBIDDEN")).field == "limits.tokens"
    task_id = await start(MEMBER, "spender", input=50, limits=Limits(cost=1))
    (wait,) = await engine.waits(task_id)
    assert (await tokens_of(engine, task_id), wait.addressee) == (100, LEADS)
    assert [await engine.reads(viewer).can_resolve(wait) for viewer in (MEMBER, LEAD)] == [False, True]
    for limits in (Limits(), Limits(tokens=101)):
        await refused(engine, engine.set_budget(task_id, limits, viewer=MEMBER), "FORBIDDEN")
    await engine.set_budget(task_id, Limits(tokens=200), viewer=LEAD)
    await engine.settle()
    assert (await engine.get(task_id)).state is TaskState.COMPLETED


async def test_an_owner_lifts_its_own_limit_up_to_the_ceiling(engine, start):
    task_id = await start(MEMBER, "spender", input=30, limits=Limits(tokens=70))
    (wait,) = await engine.waits(task_id)
    assert wait.addressee is None and await engine.reads(MEMBER).can_resolve(wait)
    await engine.set_budget(task_id, Limits(tokens=100), viewer=MEMBER)
    await engine.settle()
    assert (await engine.get(task_id)).state is TaskState.COMPLETED


async def test_a_replacement_keeps_an_admins_limit_and_what_was_spent(engine, start):
    task_id = await start(MEMBER, "spender", input=50)
    await engine.set_budget(task_id, Limits(tokens=80))
    await engine.settle()
    greedy = NewTask("unlimited", "Go", limits=Limits(tokens=81))
    refusal = await refused(engine, engine.replace_task(task_id, 1, greedy, viewer=MEMBER), "FORBIDDEN")
    assert refusal.field == "task.limits.tokens"
    successor = await engine.replace_task(task_id, 1, NewTask("unlimited", "Go", limits=Limits(cost=5)), viewer=MEMBER)
    tree = await engine.db.get(Tree, ids.tree_of(successor.id))
    assert (tree.limits.tokens, tree.recorded.tokens) == (80, 60)


async def test_a_goal_lifts_neither_the_agents_limit_nor_an_admins(engine):
    greedy = NewGoal("spender", "Go", limits=Limits(tokens=101))
    await refused(engine, engine.create_goal(greedy, viewer=MEMBER), "FORBIDDEN")
    await refused(engine, engine.create_goal(NewGoal("inner", "Go"), viewer=MEMBER), "FORBIDDEN")
    goal = await engine.create_goal(NewGoal("spender", "Go", input=50, share_budget=False), viewer=MEMBER)
    cycle_id = (await engine.run_goal(goal.id, viewer=MEMBER)).cycle_id
    await engine.set_budget(cycle_id, Limits(tokens=70))
    await engine.settle()
    await refused(engine, engine.set_budget(goal.id, Limits(), viewer=MEMBER), "FORBIDDEN")
    await engine.set_budget(goal.id, Limits(tokens=100), viewer=MEMBER)
    assert await tokens_of(engine, cycle_id) == 70


async def test_a_follow_up_keeps_the_limits_of_its_goal_and_goes_only_to_an_agent_that_is_open(engine, start):
    goal = await engine.create_goal(NewGoal("unlimited", "Go", limits=Limits(tokens=9), share_budget=True))
    cycle_id = (await engine.run_goal(goal.id)).cycle_id
    await engine.settle()
    assert await tokens_of(engine, (await engine.accept_follow_up(ids.numbered("followup", cycle_id, 0))).id) == 9

    task_id = await start(CUSTOMER, "spender")
    again, inside = (ids.numbered("followup", task_id, position) for position in (0, 1))
    await refused(engine, engine.accept_follow_up(inside, viewer=CUSTOMER), "FORBIDDEN")
    assert await tokens_of(engine, (await engine.accept_follow_up(again, viewer=CUSTOMER)).id) == 100
