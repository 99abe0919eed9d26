"""The examples in the pages on deploying, recovering and limits."""

import json

from consigne.testing import TestEngine
from tests.resolvers.graph_world import admin_on
from tests.support.pages import blocks, names_of
from tests.support.processes import run_consigne
from tests.support.tasks import kinds, respond, summary


async def test_the_examples_of_deploying_work():
    first, _ = blocks("deploying.md", "python")
    versions, upgrade = blocks("deploying.md", "graphql")
    before = {}
    exec(first.replace("notify", "send_mail").replace('formerly=["send_mail"]', ""), before)
    async with TestEngine(before["app"]) as engine:
        task = await engine.submit("order")
        engine.app = names_of("deploying.md")["app"]
        await engine.restart()
        api = await admin_on(engine)
        assert (await api.reply(versions))["data"]["agents"][0]["versions"] == [
            {"version": "1", "current": False, "online": True, "unfinishedTasks": 1},
            {"version": "2", "current": True, "online": True, "unfinishedTasks": 0},
        ]
        assert (await api.reply(upgrade, id=task.id))["data"]["taskUpgrade"]["task"] == {"version": "2"}
        await engine.settle()
        await respond(engine, task, "QUESTION", "Lyon")
        await respond(engine, task, "QUESTION", "Monday")
        assert (await summary(engine, task), len(await engine.calls(task.id))) == ("Sent to Lyon on Monday", 1)


async def test_the_examples_of_recovering_work():
    names = names_of("recovering.md")
    retry, fork = blocks("recovering.md", "graphql")
    async with TestEngine(names["app"]) as engine:
        api, task = await admin_on(engine), await engine.submit("order", "lamp")
        names["prices"]["lamp"] = 40
        for _ in range(2):  # The second time is a repeat after a lost reply.
            keyed = retry.replace("rereadTool:", 'idempotencyKey: "once", rereadTool:')
            assert (await api.reply(keyed, id=task.id))["data"]["taskRetry"]["userErrors"] == []
        await engine.settle()
        made = (await api.reply(fork, id=task.id, call=(await engine.calls(task.id))[1].id))["data"]["taskFork"]["task"]
        await engine.settle()

        assert made["forkedFrom"] == {"id": task.id}
        assert [(await engine.outcome(id)).summary for id in (task.id, made["id"])] == ["Charged 40"] * 2
        assert names["charges"] == [40]
        calls = (await api.task(made["id"], "calls { nodes { tool superseded copied } }"))["calls"]["nodes"]
        assert [tuple(call.values()) for call in calls] == [
            ("price", True, True),
            ("charge", False, True),
            ("price", False, False),
        ]


async def test_the_example_of_limits_works():
    async with TestEngine(names_of("tool-limits.md")["app"]) as engine:
        assert await summary(engine, await engine.submit("reminder")) == "Sent"


async def test_the_commands_check_a_deployment_and_fork_a_task(tmp_path):
    db, source = tmp_path / "shop.db", blocks("deploying.md", "python")[0]
    names = {}
    exec(source, names)
    async with TestEngine(names["app"], db) as engine:
        task = await engine.submit("order")
    (tmp_path / "same.py").write_text(source)
    (tmp_path / "changed.py").write_text(source.replace("We have your order.", "Thank you."))

    same = run_consigne(tmp_path, "check", "same.py", "--db", db, "--json")
    assert (same.returncode, json.loads(same.stdout)) == (0, {"checked": 1, "skipped": 0, "groups": []})
    changed = run_consigne(tmp_path, "check", "changed.py", "--db", db)
    assert changed.returncode == 1
    assert changed.stdout.startswith("1 task of order would diverge\n  Cause: It now uses notify with other arguments")
    assert task.id in changed.stdout

    forked = run_consigne(tmp_path, "fork", task.id, "--from-call", "notify", "--db", db)
    async with TestEngine(names["app"], db) as engine:
        await engine.settle()
        fork = await engine.get(forked.stdout.strip())
        assert (fork.forked_from_id, await kinds(engine, fork)) == (task.id, ["QUESTION"])
