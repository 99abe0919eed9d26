import pytest

from tests.support.client import until

APP = "tests.engine.rules.budgets.agents:app"
SETTINGS = {"max_running_tasks": 30, "lease_seconds": 4}  # Too few slots for one process to take all fifty.
SET = "mutation($id: ID!, $tokens: BigInt) { budgetSet(id: $id, limits: {tokens: $tokens}) { userErrors { code } } }"
GOAL = "mutation($input: GoalCreateInput!) { goalCreate(input: $input) { goal { id } userErrors { code field } } }"
WAITS = "{ waits(kinds: [BUDGET], first: 100) { nodes { ... on BudgetWait { phase needed { tokens } } } } }"
BUDGET = "budget { scope recorded { tokens cost } reserved { tokens } remaining { tokens cost } }"


@pytest.fixture(scope="module")
def server(module_serve, module_db_url):
    server = module_serve(APP, module_db_url, **SETTINGS)
    yield server
    server.kill()


async def test_with_room_for_five_fifty_children_on_two_processes_get_five(api, server, module_serve, module_db_url):
    folder, worker = server.folder, module_serve.worker(APP, module_db_url, **SETTINGS)
    for leftover in [*folder.glob("line-*"), *folder.glob("phase-*"), *folder.glob("leave-*")]:
        leftover.unlink()

    async def admits(admitted, holding, left):
        waiting = [{"phase": "race", "needed": {"tokens": 100}}] * (50 - admitted)
        await until(lambda: api.query(WAITS), lambda reply: reply["waits"]["nodes"] == waiting)
        await until(lambda: len(list(folder.glob("phase-*"))) == admitted)
        budget = (await api.task(task, BUDGET))["budget"]
        assert (budget["reserved"]["tokens"], budget["remaining"]["tokens"]) == (holding * 100, left)

    task = await api.create("starter", limits={"tokens": 550})
    await until(lambda: len([file for file in folder.glob("line-*") if file.read_text()]) == 50)
    assert {int(file.read_text()) for file in folder.glob("line-*")} == {server.pid, worker.pid}
    (folder / "leave-line").touch()
    await admits(5, 5, 50)
    await api.mutate(SET, id=task, tokens=700)
    await admits(7, 7, 0)
    (folder / f"leave-{next(folder.glob('phase-*')).name}").touch()
    await admits(8, 7, 0)
    worker.kill()  # Whatever it held is released, and taken up again on the other process.
    (folder / "leave-phase").touch()
    done = await api.finished(task, BUDGET)
    assert (done["state"], done["budget"]["reserved"]) == ("COMPLETED", {"tokens": 0})


async def test_large_totals_and_billionths_come_through_exactly(api):
    task = await api.create("spender", limits={"tokens": 2**53, "cost": "1"})
    assert (await api.finished(task, BUDGET))["budget"] == {
        "scope": "TREE",
        "recorded": {"tokens": 3 * 2**31, "cost": "0.000000003"},
        "reserved": {"tokens": 0},
        "remaining": {"tokens": 2**53 - 3 * 2**31, "cost": "0.999999997"},
    }


async def test_a_bad_cron_time_zone_or_limit_is_invalid_input_with_its_field(api):
    for bad, field in [
        ({"cron": "every day"}, ["cron"]),
        ({"cron": "0 9 * * *", "timezone": "Europe/Pariss"}, ["timezone"]),
        ({"limits": {"tokens": -1}}, ["limits", "tokens"]),
        ({"limits": {"cost": "-0.01"}}, ["limits", "cost"]),
        ({"limits": {"seconds": -1}}, ["limits", "seconds"]),
    ]:
        reply = await api.query(GOAL, input={"agent": "spender", "objective": "Spend", **bad})
        assert reply["goalCreate"] == {
            "goal": None,
            "userErrors": [{"code": "INVALID_INPUT", "field": ["input", *field]}],
        }


async def test_a_goals_cycles_show_the_budget_that_they_share(api):
    given = {"agent": "spender", "objective": "Spend", "everySeconds": 0.01, "maxCycles": 2, "limits": {"cost": 1}}
    goal_id = (await api.mutate(GOAL, input=given))["goal"]["id"]
    query = f"query($id: ID!) {{ goal(id: $id) {{ state {BUDGET} cycles {{ nodes {{ {BUDGET} }} }} }} }}"
    await until(lambda: api.query(query, id=goal_id), lambda reply: reply["goal"]["state"] == "CLOSED")
    goal = (await api.query(query, id=goal_id))["goal"]
    assert (goal["budget"]["scope"], goal["budget"]["recorded"]["cost"]) == ("GOAL", "0.000000006")
    assert goal["cycles"]["nodes"] == [{"budget": goal["budget"]}] * 2
