"""The read path and the executor, in this process, where a test can lose a notice or break a resolver."""

import asyncio
import contextlib
import json
import logging
from datetime import timedelta

import graphql
import pytest

from consigne import App, Context, Outcome
from consigne.engine.auth.caller import Caller
from consigne.engine.auth.tokens import Unauthenticated
from consigne.engine.auth.viewer import ADMIN
from consigne.engine.input.types import NewTask
from consigne.engine.live import change_feed
from consigne.engine.live.subscriptions import Watch
from consigne.models import Task, Token
from consigne.models.values import Contract, Destination, EventKind, Role
from consigne.resolvers.api import GraphQLRequest, Operation, schema
from consigne.resolvers.executor.execution import PlannedExecutor
from consigne.resolvers.executor.limits import Executor
from consigne.server.service import Service
from consigne.settings import Settings
from consigne.testing import TestEngine

app = App()
SWELLING = [1] * 600 + [9000] * 300 + [1] * 3


@app.agent()
async def talker(ctx: Context) -> str:
    await ctx.wait_for_signal("go")
    await ctx.progress("Going", fraction=0.5)
    return "Gone"


@app.agent()
async def swelling(ctx: Context) -> str:
    for size in SWELLING:
        await ctx.progress("x" * size)
    return "Swollen"


@pytest.fixture
async def engine(db_url):
    async with TestEngine(app, db=db_url) as engine:
        yield engine


@pytest.fixture
async def service(engine):
    async with Service.over(engine.running, Settings(token="secret")) as service:
        yield service


@pytest.fixture
async def caller(service):
    return Caller(service.tokens, await service.tokens.authenticate("secret"))


async def told(changes, wanted):
    seen = set()
    async with asyncio.timeout(20):
        while not seen >= wanted:
            seen.update(row.id for row in await anext(changes))
    return seen


async def test_a_list_reader_that_falls_past_its_backlog_reads_the_database(engine, service, monkeypatch):
    monkeypatch.setattr(change_feed, "_BACKLOG", 5)
    monkeypatch.setattr(change_feed, "_PAGE", 4)
    async with contextlib.aclosing(service.watch.tasks.changes(ADMIN.sees)) as changes:
        assert await anext(changes) == []
        tasks = await asyncio.gather(*(engine.submit("talker") for _ in range(30)))
        assert all(len(reader.pending) <= 5 for reader in service.watch.tasks._readers)
        assert await told(changes, {task.id for task in tasks})


async def test_a_commit_that_is_late_and_whose_notice_is_lost_still_reaches_readers(engine, service):
    task = await engine.submit("talker")

    def rename(tx):
        row = tx.one(Task, task.id)
        row.title, row.changed_at = "Renamed", tx.now - 10_000_000

    async with (
        contextlib.aclosing(service.watch.tasks.changes(ADMIN.sees)) as changes,
        contextlib.aclosing(service.watch.snapshots(ADMIN, task.id)) as snapshots,
    ):
        await anext(changes), await anext(snapshots)
        engine.store.committer.listeners.clear()
        await engine.store.write(task.id, rename)
        await engine.advance(5)
        assert await told(changes, {task.id})
        assert (await anext(snapshots)).task.title == "Renamed"


async def test_a_page_stays_small_when_long_texts_follow_short_ones(engine, service):
    task = await engine.submit("swelling")
    sizes = []
    async for page in service.watch.pages(ADMIN, task.id, 0, descendants=True):
        sizes.append([len(event.text) for event in await page.events(engine.db) if event.text])
    assert [size for page in sizes for size in page] == SWELLING
    assert max(map(sum, sizes)) <= 1 << 20


async def test_events_go_on_after_the_task_until_its_delivery_is_settled(db_url):
    sender, sending, sent = App(), asyncio.Event(), asyncio.Event()

    @sender.agent()
    async def writer(ctx: Context) -> Outcome:
        return Outcome.deliverable("Written", files=[await ctx.write_file("note.txt", "Hello")])

    @sender.transport()
    async def post(file, to):
        sending.set()
        await sent.wait()
        return "receipt"

    async with TestEngine(sender, db=db_url) as engine:
        task = await engine.create_task(NewTask("writer", "Go", contract=Contract(deliver_to=(Destination("post"),))))
        await sending.wait()
        pages = Watch(engine.store).pages(ADMIN, task.id, 0, descendants=True)
        assert (await anext(pages)).live and (await engine.get(task.id)).finished
        asyncio.get_running_loop().call_later(0.05, sent.set)
        later = [event.kind for page in [page async for page in pages] for event in await page.events(engine.db)]
    assert EventKind.DELIVERY_CHANGED in later


async def test_a_message_is_executed_once_for_all_its_readers(engine, service, caller, monkeypatch):
    task = await engine.submit("talker")
    executions, heard, result = [], [], PlannedExecutor.result
    monkeypatch.setattr(PlannedExecutor, "result", lambda self: executions.append(self) or result(self))

    caught_up, results_of = set(), Operation._results_of
    monkeypatch.setattr(Operation, "_results_of", lambda self, news: caught_up.add(self) or results_of(self, news))

    async def tell(results):
        heard.extend(results)

    request = GraphQLRequest("subscription($id: ID!) { taskProgress(taskId: $id) { text } }", {"id": task.id})
    readers = asyncio.gather(*(service.api.prepare(request, caller).stream(tell) for _ in range(20)))
    while len(caught_up) < 20:  # One that joined later would read another stretch of the log.
        await asyncio.sleep(0.01)
    await engine.signal_task(task.id, "go")
    await readers
    assert heard == ['{"data":{"taskProgress":{"text":"Going"}}}'] * 20
    assert len(executions) == 1


async def test_the_planned_executor_gives_what_graphql_core_gives(engine, service, caller):
    finished, _ = await engine.submit("talker"), await engine.submit("talker")
    await engine.signal_task(finished.id, "go")
    await engine.settle()
    document = """query($more: Boolean!) { tasks { nodes { ...Parts } } again: tasks { edges { node { ...Parts } } } }
        fragment Parts on Task { __typename agent { name } state outcome { summary files { id } } name: title finishedAt
            contract { constraints sources } waits { kind ... on SignalWait { signal } } priority @include(if: $more)
            events { nodes { __typename cursor ... on ProgressMessage { fraction task { id } } } } }"""
    for more in (True, False, True):
        arguments = {"context_value": service.api.context(caller), "variable_values": {"more": more}}
        expected = await graphql.execute(schema._schema, graphql.parse(document), executor_class=Executor, **arguments)
        result = await service.api.prepare(GraphQLRequest(document, {"more": more}), caller).execute()
        assert expected.errors is None
        assert json.dumps(json.loads(result)) == json.dumps({"data": expected.data})


@pytest.mark.logs_errors("a secret")
async def test_a_fault_goes_to_the_log_and_the_client_learns_only_where_it_was(
    engine, service, caller, caplog, monkeypatch
):
    task = await engine.submit("talker")
    monkeypatch.setattr("consigne.schema.scalars.to_datetime", lambda at: {}["a secret"])
    request = GraphQLRequest(f'{{ task(id: "{task.id}") {{ id createdAt }} viewer {{ role }} }}', {})
    with caplog.at_level(logging.ERROR):
        result = await service.api.prepare(request, caller).execute()
    reply = json.loads(result)
    assert reply["data"] == {"task": None, "viewer": {"role": "ADMIN"}}
    assert (reply["errors"][0]["path"], reply["errors"][0]["extensions"]) == (
        ["task", "createdAt"],
        {"code": "INTERNAL"},
    )
    assert "a secret" in caplog.text and "a secret" not in result


async def test_expired_tokens_are_erased_and_others_stay(engine, service, caller):
    brief, lasting = await caller.mint("a", Role.MEMBER, None, 60), await caller.mint("b", Role.MEMBER, None, 10**6)
    await engine.advance(timedelta(days=2))
    erasing = asyncio.create_task(service.tokens.erase_expired())
    while await engine.db.get(Token, brief.id):
        await asyncio.sleep(0.01)
    erasing.cancel()
    assert (await service.tokens.authenticate(lasting.token)).viewer.subject == "b"
    with pytest.raises(Unauthenticated):
        await service.tokens.authenticate(brief.token)
