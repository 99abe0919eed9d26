"""Reports on usage, the metrics that share their totals, and what admins get for debugging."""

import asyncio
from datetime import timedelta
from decimal import Decimal

import pytest

from consigne import NewTask, Role, Viewer
from consigne.engine.clock import to_datetime
from consigne.engine.errors import Refusal
from consigne.metrics import Metrics
from consigne.models import Attempt, Usage
from consigne.models.db.database import Unavailable
from tests.engine.reads import agents
from tests.resolvers.graph_world import admin_on
from tests.support.client import until


async def test_usage_is_grouped_each_way_counted_once_and_outlives_its_tasks(engine):
    ann = Viewer("ann", Role.MEMBER)
    first_day = to_datetime(engine.clock.now()).date()
    await engine.create_task(NewTask("thinker", "A", labels=["x", "y"]), viewer=ann)
    await engine.settle()
    await engine.advance(timedelta(days=2))
    task = await engine.submit("thinker", "B", labels=["x"])
    await engine.restart()
    await engine.reply((await engine.waits(task.id))[0], "Yes")
    await engine.apply_to_tasks("cancel", agent="thinker")
    micros = sum(attempt.metered_at - attempt.started_at for attempt in await engine.db.select(Attempt))
    assert (await engine.apply_to_tasks("delete", agent="thinker")).applied == 2

    async def tokens(by, **conditions):
        return {getattr(group, by): group.tokens for group in (await engine.usage(by, **conditions)).groups}

    total = (await engine.usage("label")).total
    assert (total.tokens, total.estimated_tokens, total.cost) == (216, 14, Decimal("0.500000002"))
    assert total.seconds == micros / 1e6
    assert list((await tokens("day")).values()) == [108, 108]
    assert await tokens("agent") == {"thinker": 216}
    assert await tokens("model") == {"small": 200, "large": 14, None: 2}
    assert await tokens("owner") == {"ann": 108, "admin": 108}
    assert await tokens("label") == {"x": 216, "y": 108}
    assert await tokens("owner", label="y") == await tokens("owner", until=first_day + timedelta(1)) == {"ann": 108}
    assert await tokens("label", owner="admin", model="small", since=first_day) == {"x": 100}
    assert (await engine.usage("model", limit=2)).has_more

    assert await tokens("label", viewer=ann) == {"x": 108, "y": 108}
    with pytest.raises(Refusal, match="Only an ADMIN sees another owner's usage"):
        await tokens("owner", viewer=ann, owner="admin")
    with pytest.raises(Refusal, match="This REQUESTER token may not see usage"):
        await tokens("owner", viewer=Viewer("ann", Role.REQUESTER))


async def test_the_api_and_the_metrics_give_the_same_totals(engine):
    admin = await admin_on(engine)
    agents.broken.add("Bad")
    await admin.create("thinker")
    await admin.create("payer", "Bad")
    report = await admin.query("{ usage(groupBy: [AGENT]) { total { tokens } groups { agent cost failures } } }")
    assert report["usage"] == {
        "total": {"tokens": 108},
        "groups": [
            {"agent": "thinker", "cost": "0.250000001", "failures": 0},
            {"agent": "payer", "cost": "0", "failures": 1},
        ],
    }
    assert "before it starts" in await admin.error(
        '{ usage(filter: {since: "2030-02-01", until: "2030-01-01"}) { hasMore } }'
    )
    assert "Date" in await admin.error('{ usage(filter: {since: "last week"}) { hasMore } }')
    text = (await Metrics(engine, lambda: 0).text(Viewer("admin", Role.ADMIN))).decode()
    assert 'consigne_tokens_total{agent="thinker",model="small"} 100.0' in text
    assert 'consigne_cost_total{agent="thinker",model="small"} 0.25' in text
    assert 'consigne_failures_total{agent="payer"} 1.0' in text


async def test_reports_that_are_read_together_agree_on_the_latest_running_time(engine):
    await engine.submit("payer")
    first, second = await asyncio.gather(engine.usage(), engine.usage())
    assert first.total.seconds == second.total.seconds > 0


async def test_running_time_that_is_saved_as_an_outage_begins_is_not_lost(engine, monkeypatch):
    await engine.submit("payer")
    writer = engine.db.writer

    async def unavailable():
        raise Unavailable("The database is unavailable.")

    with monkeypatch.context() as outage:
        outage.setattr(writer, "now", unavailable)
        saving = asyncio.create_task(engine.running_time.save())
        await until(lambda: not engine.store.committer.available)
    await saving
    assert (await engine.usage()).total.seconds > 0


async def test_a_task_that_reports_no_usage_writes_no_total_in_its_commits(engine):
    usage_rows_by_commit = []
    engine.store.on_commit(lambda commit: commit.of(Attempt) and usage_rows_by_commit.append(commit.of(Usage)))
    await engine.running.supervisor.stop(
        [t for t in engine.running.supervisor._tasks if "running time" in t.get_name()]
    )
    await engine.submit("payer", labels=["x"])
    assert usage_rows_by_commit
    assert not any(usage_rows_by_commit)


async def test_only_admins_see_a_traceback_and_a_prompt(engine):
    admin = await admin_on(engine)
    ann = await admin.mint("ann")
    agents.broken.add("Bad")
    failed, thought = await ann.create("payer", "Bad"), await ann.create("thinker", "Why? " * 1000)

    traceback = (await admin.task(failed, "failure { traceback }"))["failure"]["traceback"]
    assert "agents.py" in traceback
    assert traceback.endswith("ZeroDivisionError: division by zero\n")
    selection = "calls { nodes { prompt { role text tool } } }"
    prompt = [{"role": "user", "text": "Why? " * 1000, "tool": None}]
    assert (await admin.task(thought, selection))["calls"]["nodes"] == [{"prompt": prompt}]
    assert await engine.prompts(thought) == {(await engine.calls(thought))[0].id: prompt}
    assert (await ann.task(failed, "failure { traceback }"))["failure"] == {"traceback": None}
    assert (await ann.task(thought, selection))["calls"]["nodes"] == [{"prompt": None}]
    assert (await engine.tasks(states=["FAILED"], viewer=Viewer("ann", Role.MEMBER)))[0].failure.traceback is None
