"""A search reads only the first matches of a word that older tasks have, and still skips none."""

import random

import pytest

from consigne import NewTask, Refusal, Role, Viewer
from consigne.engine.input.filters import TaskFilter
from consigne.engine.reads import task_search
from consigne.engine.reads.task_search import TaskSearch
from consigne.models.db import word_index
from consigne.testing import TestEngine
from tests.engine.reads import agents

ADMIN = Viewer("admin", Role.ADMIN)


async def test_pages_are_whole_and_in_order_even_if_clocks_disagree(db_url, monkeypatch):
    monkeypatch.setattr(task_search, "_MANY_TASKS", 2)
    monkeypatch.setattr(word_index, "_MOST_PENDING", 7)
    chance = random.Random(5)
    async with TestEngine(agents.app, db_url, work=False) as engine:
        for number in range(60):
            engine.clock.offset = chance.randrange(12) * 700_000
            owner = Viewer("bob" if number % 5 else "ann", Role.ADMIN)
            await engine.create_task(NewTask("done", "January" if number % 4 else "Other"), viewer=owner)
        tasks = [task for task in await engine.tasks() if task.title == "January"]

        for owner, oldest_first in [(None, False), (None, True), ("ann", False), ("ann", True)]:
            search, found = TaskSearch(engine.db, ADMIN, TaskFilter(text="jan", owner=owner)), []
            search._sample = []  # As if no recent task had the word.
            while page := await search.page(3, found[-1][1] if found else None, oldest_first=oldest_first):
                found += page
            expected = [task.id for task in tasks if owner in (None, task.owner)]
            assert [id for id, _ in found] == (expected[::-1] if oldest_first else expected)

        first = word_index.FirstMatches(3, "", "f" * 14, newest_first=True)
        subquery = word_index.tasks_with(["jan"], first, postgres=engine.db.shared)
        assert 3 <= len(await engine.db.fetch(f"SELECT * FROM {subquery} t", ())) < len(tasks) / 2
        with pytest.raises(Refusal, match="cursor is malformed"):
            await search.page(3, "' OR true --")
