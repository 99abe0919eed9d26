import asyncio
import itertools

import pytest

from consigne import NewTask, TaskState, Unavailable
from consigne.models import Task
from consigne.testing import TestEngine
from tests.faults.audit import Snapshot
from tests.faults.proxy import Proxy
from tests.support.client import until
from tests.support.world import World


@pytest.fixture
async def proxy(postgres_url):
    async with Proxy(postgres_url) as proxy:
        yield proxy


@pytest.mark.parametrize("lost", ["request", "reply"])
async def test_losing_any_one_commit_of_a_task_changes_nothing(proxy, lost):
    world, script = World(), ["pay", "spend", ["child", ["pay"]]]
    async with TestEngine(world.app, proxy.url) as engine:
        for commit in itertools.count(1):
            proxy.lose(lost, commit=commit)
            task = await engine.submit("scripted", input=script)
            assert task.state is TaskState.COMPLETED
            if not proxy.struck:
                break
        seen = await Snapshot.of(engine.db)
    seen.audit()
    assert commit > 5
    assert len(seen[Task]) == 2 * commit
    assert list(world.effects.values()) == [1] * 2 * commit
    assert {row.recorded.tokens for row in seen.rows.values() if row.KIND == "tree"} == {3}


async def test_a_commit_that_arrives_after_its_connection_broke_is_applied_once(proxy):
    async with TestEngine(World().app, proxy.url, work=False) as engine:
        task = await engine.create_task(NewTask("scripted", "Go"))
        proxy.lose("late")
        await engine.signal_task(task.id, "go")
        assert proxy.struck
        assert (await engine.get(task.id)).signals == 1


async def test_a_commit_whose_fate_cannot_be_learned_says_so_and_its_key_makes_a_repeat_safe(proxy):
    async with TestEngine(World().app, proxy.url, work=False) as engine:
        new = NewTask("scripted", "Go", idempotency_key="once")
        proxy.lose("reply", outage=60)
        with pytest.raises(Unavailable, match="may have been saved"):
            await engine.create_task(new)
        proxy.refusing = False
        (saved,) = await engine.db.select(Task)
        await until(lambda: engine.store.committer.idle)
        assert (await engine.create_task(new)).id == saved.id
        assert len(await engine.db.select(Task)) == 1


async def test_connections_that_go_silent_are_replaced(proxy):
    world = World()
    async with TestEngine(world.app, proxy.url, lease_seconds=1) as engine:
        await engine.run("scripted", "Go")
        proxy.go_silent()
        async with asyncio.timeout(40):
            task = await engine.create_task(NewTask("scripted", "Go"))
            await until(lambda: len(world.effects) == 2)
    assert world.effects[f"{task.id}.0"] == 1
