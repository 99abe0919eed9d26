"""Finding tasks by their labels, their words and the other conditions."""

import asyncio
import random
from datetime import timedelta

import pytest

from consigne import NewGoal, NewTask, Refusal, Role, Viewer
from consigne.engine.clock import to_datetime
from consigne.engine.input.filters import TaskFilter
from consigne.engine.reads import task_search
from consigne.engine.reads.task_search import TaskSearch
from consigne.models import ids
from consigne.models.db import word_index
from consigne.testing import TestEngine
from tests.engine.reads import agents
from tests.operations.sample import storage
from tests.resolvers.graph_world import admin_on

INVOICES = "Reconcile the March invoices for Café Müller"
REQUESTS = [INVOICES, "Straße in Łódź: 100% ready 🎉", "東京の請求書を確認", "Οδός Αθηνάς", "it's user_42's \0 turn"]
MATCHES = {
    "march müller": 0,
    "MULLER  cafe\u0301 invoice": 0,
    '"march" (müll*)': 0,
    "strasse lodz 100%": 1,
    "🎉": 1,
    "請求": 2,
    "京": 2,
    "ΑΘΗΝΑΣ": 3,
    "user_42's": 4,
    "march lodz": None,
    "march OR lodz": None,
    "arch": None,
    "京東": None,
    "%": None,
    "'); --": None,
}


async def titles(engine, **conditions):
    return [task.title for task in await engine.tasks(**conditions)]


@pytest.mark.parametrize("most_pending", [1, 512])
async def test_a_new_task_is_found_by_all_its_words_in_any_order_case_and_accents(engine, monkeypatch, most_pending):
    monkeypatch.setattr(word_index, "_MOST_PENDING", most_pending)
    tasks = [await engine.create_task(NewTask("done", request)) for request in REQUESTS]
    for text, position in MATCHES.items():
        expected = [] if position is None else [tasks[position].id]
        assert [task.id for task in await engine.tasks(text=text)] == expected, text
        search = TaskSearch(engine.db, Viewer("admin", Role.ADMIN), TaskFilter(text=text))
        assert await search.among([task.id for task in tasks]) == set(expected), text

    await engine.settle()
    await engine.delete_task(tasks[0].id)
    assert (
        await engine.db.fetch(f"SELECT * FROM {word_index.tasks_with(['muller'], postgres=engine.db.shared)} t", ())
        == []
    )
    assert len(await engine.tasks(text="lodz")) == 1


async def test_a_request_with_more_words_than_the_index_takes_is_found_by_its_start(engine):
    await engine.create_task(
        NewTask("done", "x" * 5000 + " " + " ".join(f"wörd{n}" for n in range(150_000)), title="Long")
    )
    assert await titles(engine, text=f"word5000 long {'x' * 900}") == ["Long"]


async def test_the_tasks_of_the_first_release_are_searchable_and_counted_after_the_migration(empty_db_url):
    text = (storage.FOLDER / "0.1.0.jsonl").read_text()
    assert '"plain"]' in text
    await storage.load(text.replace('"plain"]', '"plain: café müller"]'), empty_db_url)
    async with TestEngine(agents.app, empty_db_url, work=False) as engine:
        assert await titles(engine, text="MULLER cafe") == ["plain"]
        report = await engine.usage("owner")
        assert [(group.owner, group.failures) for group in report.groups] == [("admin", 1)]
        assert report.total.seconds == report.groups[0].seconds > 0


async def test_labels_match_exactly_and_pass_to_all_that_a_task_leads_to(engine):
    labels = ["customer:42", " Café "]
    parent = await engine.submit("parent", "Parent", labels=labels)
    await engine.submit("done", "Other", labels=["customer:420", "Customer:42"])
    await engine.create_goal(NewGoal("done", "Cycle", every_seconds=3600, labels=labels))
    old = await engine.submit("asker", "Old", labels=labels)
    await engine.replace_task(old.id, 1, NewTask("asker", "Successor", labels=["urgent"]))
    proposer = await engine.submit("done", "Proposer", labels=labels)
    await engine.accept_follow_up(ids.numbered("followup", proposer.id, 0))
    paid = await engine.submit("payer", "Paid", labels=labels)
    await engine.fork_task(paid.id, (await engine.calls(paid.id))[-1].id)

    assert parent.labels == ("Café", "customer:42")
    expected = ["Paid", "Paid", "More", "Proposer", "Successor", "Old", "Cycle", "Child", "Parent"]
    assert await titles(engine, labels=["customer:42", "Cafe\u0301"]) == expected
    assert await titles(engine, labels=["urgent", "customer:42"]) == ["Successor"]
    assert await titles(engine, labels=["customer"]) == []


async def test_bad_labels_are_refused_and_other_labels_are_other_input(engine):
    for labels, cause in ([[" "], "not empty"], [["x" * 201], "longer than 200"], [list("x" * 21), "most is 20"]):
        with pytest.raises(Refusal, match=cause):
            await engine.create_task(NewTask("done", "Go", labels=labels))
    first = await engine.create_task(NewTask("done", "Go", labels=["a", "b"], idempotency_key="k"))
    assert (await engine.create_task(NewTask("done", "Go", labels=["b", "a"], idempotency_key="k"))).id == first.id
    with pytest.raises(Refusal, match="other input"):
        await engine.create_task(NewTask("done", "Go", labels=["a"], idempotency_key="k"))


async def test_pages_and_counts_agree_with_a_plain_filter_whichever_index_leads(engine, monkeypatch):
    monkeypatch.setattr(task_search, "_MANY_TASKS", 16)
    monkeypatch.setattr(word_index, "_MOST_PENDING", 25)
    chance, owners = random.Random(3), [Viewer(name, Role.MEMBER) for name in ("ann", "bob")]

    def some(names):
        return [name for name, share in zip(names, (0.9, 0.4, 0.08), strict=True) if chance.random() < share]

    for _ in range(8):
        batch = [
            NewTask(
                chance.choice(["done", "asker"]), " ".join(["Go", *some(["red", "green", "blue"])]), labels=some("abc")
            )
            for _ in range(10)
        ]
        await asyncio.gather(*(engine.create_task(new, viewer=chance.choice(owners)) for new in batch))
    await engine.settle()
    tasks = await engine.tasks()

    for _ in range(40):
        viewer = chance.choice([Viewer("admin", Role.ADMIN), owners[0]])
        labels, words = (chance.sample(names, chance.randrange(3)) for names in ("abc", ["red", "green", "blue"]))
        state, owner = chance.choice([None, "WAITING", "COMPLETED"]), chance.choice([None, None, "ann", "bob"])
        start, end = chance.choice([tasks[-1], tasks[60]]).created_at, chance.choice([tasks[10].created_at, 2**52])
        filter = TaskFilter(
            labels=labels,
            text=" ".join(words),
            states=state and [state],
            owner=owner,
            created_after=to_datetime(start),
            created_before=to_datetime(end),
        )
        expected = [
            task.id
            for task in tasks
            if set(labels) <= set(task.labels or ()) and set(words) <= set(task.title.split())
            if state in (None, task.state) and owner in (None, task.owner) and viewer.subject in ("admin", task.owner)
            if start <= task.created_at < end
        ]
        search, oldest_first, found = TaskSearch(engine.db, viewer, filter), chance.random() < 0.5, []
        while page := await search.page(7, found[-1][1] if found else None, oldest_first=oldest_first):
            found += page
        assert [id for id, _ in found] == (expected[::-1] if oldest_first else expected), filter
        assert await search.count() == len(expected)


async def test_the_api_takes_labels_and_filters_by_failure_and_time(engine):
    admin = await admin_on(engine)
    agents.broken.add("Bad")
    failed = await admin.create("payer", "Bad", labels=["b", "a"])
    await admin.create("payer", "Good")

    async def found(**filter):
        data = await admin.query("query($f: TaskFilter) { tasks(filter: $f) { nodes { id labels } } }", f=filter)
        return data["tasks"]["nodes"]

    assert await found(failureCode="agent_error") == await found(labels=["a"]) == [{"id": failed, "labels": ["a", "b"]}]
    assert await found(failureCode="AGENT%") == await found(failureCode="AGENT") == await found(version="2") == []
    assert await found(createdAfter=(to_datetime(engine.clock.now()) + timedelta(1)).isoformat()) == []
    assert await found(createdBefore="1900-01-01T00:00:00Z") == []
