"""One action on many tasks."""

import asyncio

import pytest

from consigne import NewTask, Refusal, Role, Viewer
from consigne.engine import bulk
from consigne.models import Task
from tests.engine.reads import agents
from tests.resolvers.graph_world import admin_on

COUNTS = "matched applied nextCursor refusals { code count taskIds }"


async def many(engine, agent, count, **fields):
    tasks = await asyncio.gather(*(engine.create_task(NewTask(agent, f"n{n}", **fields)) for n in range(count)))
    await engine.settle()
    return tasks


async def states(engine):
    return await engine.db.count_each(Task, "state")


async def test_tasks_that_recorded_a_bad_read_are_rescued_together_and_pay_once(engine):
    admin = await admin_on(engine)
    agents.broken.update(f"n{n}" for n in range(12))
    await many(engine, "payer", 15, labels=["batch"])
    agents.broken.clear()
    arguments = {"filter": {"labels": ["batch"]}, "action": "RETRY", "rereadTool": "look_up"}

    rehearsed = await admin.do("tasksApply", COUNTS, dryRun=True, **arguments)
    assert await states(engine) == {"FAILED": 12, "COMPLETED": 3}
    assert await admin.do("tasksApply", COUNTS, **arguments) == rehearsed
    assert (rehearsed["matched"], rehearsed["applied"], rehearsed["refusals"][0]["count"]) == (15, 12, 3)
    assert await states(engine) == {"COMPLETED": 15}
    assert sorted(agents.payments) == sorted(f"n{n}" for n in range(15))


async def test_each_action_reaches_every_match_and_no_other_task(engine, monkeypatch):
    monkeypatch.setattr(bulk, "_FOUND_AT_ONCE", 7)
    monkeypatch.setattr(bulk, "_WRITTEN_AT_ONCE", 3)
    await many(engine, "asker", 21, labels=["batch"])
    await engine.submit("asker", "Other")
    for action, expected in [
        ("pause", {"PAUSED": 21, "WAITING": 1}),
        ("resume", {"WAITING": 22}),
        ("cancel", {"CANCELLED": 21, "WAITING": 1}),
        ("delete", {"WAITING": 1}),
    ]:
        commits = engine.commits
        result = await engine.apply_to_tasks(action, labels=["batch"])
        assert (result.matched, result.applied, await states(engine)) == (21, 21, expected)
        assert engine.commits - commits >= 3, "Other requests can commit in between."


async def test_a_parent_is_cancelled_before_it_can_react_to_its_child(engine, monkeypatch):
    monkeypatch.setattr(bulk, "_WRITTEN_AT_ONCE", 1)
    await many(engine, "parent", 3, labels=["batch"])
    await engine.apply_to_tasks("cancel", labels=["batch"], reason="Wrong batch")
    await engine.settle()
    assert (await states(engine), agents.payments) == ({"CANCELLED": 6}, [])
    assert {task.stop_reason for task in await engine.tasks()} == {"Wrong batch"}


async def test_a_client_goes_through_the_matches_in_parts_and_can_send_a_part_again(engine):
    admin = await admin_on(engine)
    await many(engine, "asker", 5)
    arguments = {"filter": {"agent": "asker"}, "action": "PAUSE", "limit": 3}
    first = await admin.do("tasksApply", COUNTS, idempotencyKey="k", **arguments)
    assert await admin.do("tasksApply", COUNTS, idempotencyKey="k", **arguments) == first
    rest = await admin.do("tasksApply", COUNTS, after=first["nextCursor"], **arguments)
    assert (first["applied"], rest["applied"], rest["nextCursor"]) == (3, 2, None)


async def test_a_viewer_acts_only_on_its_own_tasks_and_as_its_role_allows(engine):
    ann = Viewer("ann", Role.MEMBER)
    await engine.create_task(NewTask("asker", "Hers"), viewer=ann)
    await engine.submit("asker", "Not hers")
    with pytest.raises(Refusal, match="may not"):
        await engine.apply_to_tasks("cancel", agent="asker", viewer=Viewer("ann", Role.VIEWER))
    assert (await engine.apply_to_tasks("cancel", owner="admin", viewer=ann)).matched == 0
    assert (await engine.apply_to_tasks("cancel", agent="asker", viewer=ann)).applied == 1
    result = await engine.apply_to_tasks("delete", agent="asker", viewer=Viewer("ann", Role.REQUESTER))
    assert (result.applied, result.refusals[0].code) == (0, "FORBIDDEN")
    assert await states(engine) == {"CANCELLED": 1, "WAITING": 1}


async def test_a_filter_that_narrows_nothing_is_refused(engine):
    admin = await admin_on(engine)
    await engine.submit("done")
    for filter in ({}, {"labels": [], "text": " ", "agent": None, "rootsOnly": True}):
        payload = await admin.attempt("tasksApply", "matched", filter=filter, action="DELETE")
        assert (payload["matched"], payload["userErrors"][0]["field"]) == (0, ["filter"])
    for name, empty in {"labels": [], "text": " "}.items():
        payload = await admin.attempt("tasksApply", "matched", filter={"agent": "done", name: empty}, action="DELETE")
        assert (payload["matched"], payload["userErrors"][0]["field"]) == (0, ["filter", name])
    assert (await engine.apply_to_tasks("delete", text="?!")).matched == 0
    assert await states(engine) == {"COMPLETED": 1}
