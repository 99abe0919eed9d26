import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import consigne.ai.pydantic_ai.adapter  # noqa: F401  # Otherwise the first run imports it, which is slow under load.
from consigne import Verification
from consigne.models import Task
from consigne.testing import TestEngine
from tests.ai import first_release, first_release_output


def restored(sample, folder):
    with closing(sqlite3.connect(folder / "old.db")) as db:
        db.executescript((Path(__file__).parent / "sample" / sample).read_text())
    return folder / "old.db"


async def test_a_conversation_that_the_first_release_began_goes_on_unchanged(tmp_path):
    async with TestEngine(first_release.app, restored("0.1.0.sql", tmp_path)) as engine:
        (task,) = await engine.db.select(Task, agent="clerk")
        await engine.reply((await engine.waits(task.id))[0], "No")
        assert (await engine.outcome(task.id)).summary == "Done"
    (messages,) = first_release.requests
    heard = [part.content for message in messages if message.kind == "request" for part in message.parts]
    assert first_release.paid == []
    assert heard == [
        "Pay the rent",
        "## The request that this work serves\nThe request",
        "Pay more than nothing.",
        "Receipt",
        "Yes",
        "## The request is amended\nIn euros",
        "No",
    ]


@pytest.fixture
async def desk(tmp_path):
    first_release_output.done.clear()
    async with TestEngine(first_release_output.app, restored("0.1.0-output.sql", tmp_path)) as engine:
        yield engine


async def answer(engine, task, kind, reply):
    await engine.restart()
    (wait,) = await engine.waits(task.id)
    assert wait.kind == kind
    await engine.reply(wait, reply)


@pytest.mark.parametrize(("verdict", "done"), [(Verification(True, 7), []), (Verification(False), ["ticket"])])
async def test_an_output_function_that_the_first_release_may_have_run_waits_for_a_verdict(desk, verdict, done):
    task, _ = await desk.tasks()
    await answer(desk, task, "QUESTION", "Yes")
    assert first_release_output.done == []
    await answer(desk, task, "VERIFICATION", verdict)
    assert ((await desk.outcome(task.id)).summary, first_release_output.done) == ("Ticket 7", done)


async def test_an_output_function_that_the_first_release_had_not_reached_runs_once_with_no_verdict(desk):
    _, task = await desk.tasks()
    await answer(desk, task, "QUESTION", "Yes")
    await answer(desk, task, "QUESTION", "Yes")
    assert ((await desk.outcome(task.id)).summary, first_release_output.done) == ("Ticket 7", ["ticket", "announced 7"])
