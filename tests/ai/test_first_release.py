import sqlite3
from contextlib import closing
from pathlib import Path

from consigne.models import Task
from consigne.testing import TestEngine
from tests.ai import first_release


async def test_a_conversation_that_the_first_release_began_goes_on_unchanged(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as db:
        db.executescript((Path(__file__).parent / "sample/0.1.0.sql").read_text())
    async with TestEngine(first_release.app, tmp_path / "old.db") as engine:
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
