"""Tasks that release 0.1.0 left in mid-flight."""

import os
from pathlib import Path

import pytest

from consigne.engine.clock import Clock
from consigne.models import Task
from consigne.testing import TestEngine
from tests.engine.replay.first_release import agents
from tests.operations.sample import storage
from tests.support.tasks import kinds

JOURNALS = Path(os.environ.get("FIRST_RELEASE_JOURNALS", Path(agents.__file__).with_name("journals.jsonl")))


@pytest.fixture
async def engine(empty_db_url):
    clock = Clock()
    clock.offset = await storage.load(JOURNALS.read_text(), empty_db_url) - clock.now()
    agents.effects.clear()
    async with TestEngine(agents.app, empty_db_url, clock=clock) as engine:
        yield engine


async def test_parallel_branches_and_races_replay_in_the_order_that_they_first_ran(engine):
    tasks = await engine.db.select(Task, agent="branching")
    for task in tasks:
        (last,) = [wait for wait in await engine.waits(task.id) if wait.question.text.startswith("Saw: ")]
        await engine.reply(last, "Thanks")
        assert (await engine.outcome(task.id)).summary == last.question.text
    assert agents.effects == ["last"] * len(tasks) != []


async def test_effects_that_nobody_saw_hold_back_calls_made_after_the_upgrade(engine):
    (manager,) = await engine.db.select(Task, agent="manager")
    await engine.signal_task(manager.id, "again")
    next_turn = await engine.submit("careless", conversation_id="chat")

    second_child = (await engine.children(manager.id))[1]
    assert (await kinds(engine, second_child), await kinds(engine, next_turn)) == (["APPROVAL"], ["VERIFICATION"])
    assert agents.effects == []
