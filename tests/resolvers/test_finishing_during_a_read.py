"""A task finishes just after its tree's row was read. A reply that shows it as finished still shows all that it did."""

import asyncio
import json
from contextlib import aclosing
from contextvars import ContextVar

import pytest

from consigne import App, Context, Effect, NewMessage, current_call
from consigne.engine.auth.viewer import ADMIN
from consigne.engine.live.subscriptions import Watch
from consigne.models import Task, Tree
from consigne.resolvers.api import Api, GraphQLRequest
from consigne.testing import TestEngine
from tests.resolvers.graph_world import admin_on
from tests.support.client import until

app = App()
IS_READER = ContextVar("is_reader", default=False)
TASK = "state outputs { text } progress { text } workingSet { nodes { name } }"
FINISHED = {
    "state": "COMPLETED",
    "outputs": [{"text": "The last words"}],
    "progress": [{"text": "Done"}],
    "workingSet": {"nodes": [{"name": "notes.txt"}]},
}


@app.tool(effect=Effect.READ)
async def speak() -> None:
    await current_call().stream("The last words")


@app.agent()
async def speaker(ctx: Context) -> str:
    await ctx.wait_for_signal("go")
    await ctx.call(speak)
    await ctx.write_file("notes.txt", "Notes")
    await ctx.progress("Done")
    return "Spoken"


@app.agent()
async def parent(ctx: Context) -> str:
    await ctx.delegate("speaker", "Speak")
    return await ctx.ask("Enough?")


@pytest.fixture
async def worker(db_url):
    async with TestEngine(app, db_url) as engine:
        yield engine


@pytest.fixture
async def reader(db_url, worker):
    """A second server, which learns of the worker's commits from the database alone."""
    async with TestEngine(app, db_url, work=False, clock=worker.clock) as engine:
        graph = await admin_on(engine)
        graph.api = Api(engine, engine.settings, Watch(engine.store))
        yield graph


@pytest.fixture
def finish_between_reads(worker, reader, monkeypatch):
    """Lets the task finish when this test has read a tree's row and is about to read a task's."""

    def arrange(task_id):
        select, models_read = reader.engine.db.select, []

        async def selecting(model, **options):
            if IS_READER.get():
                if model is Task and Tree in models_read:
                    await worker.signal_task(task_id, "go")
                    await worker.settle()
                    monkeypatch.undo()
                models_read.append(model)
            return await select(model, **options)

        monkeypatch.setattr(reader.engine.db, "select", selecting)
        IS_READER.set(True)

    return arrange


async def first_turn(worker):
    await worker.send_message(NewMessage("c", "speaker", "Speak"))
    await worker.settle()
    return (await worker.db.select(Task))[0].id


async def test_a_query_of_the_task(worker, reader, finish_between_reads):
    task_id = await first_turn(worker)
    finish_between_reads(task_id)
    assert await reader.task(task_id, TASK) == FINISHED


async def test_a_query_of_a_child_whose_parent_goes_on(worker, reader, finish_between_reads):
    root = await worker.submit("parent")
    await worker.settle()
    (child,) = await worker.db.select(Task, parent_id=root.id)
    finish_between_reads(child.id)
    assert await reader.task(child.id, TASK) == FINISHED


async def test_a_query_of_its_conversation(worker, reader, finish_between_reads):
    finish_between_reads(await first_turn(worker))
    turn = f"text waits {{ id }} task {{ {TASK} }}"
    reply = await reader.query(f'{{ conversation(id: "c") {{ turns {{ nodes {{ {turn} }} }} }} }}')
    assert reply["conversation"]["turns"]["nodes"] == [{"text": "Speak", "waits": [], "task": FINISHED}]


async def test_an_update_of_its_conversation(worker, reader, finish_between_reads):
    task_id, turns = await first_turn(worker), []
    cursor = (await reader.query('{ conversation(id: "c") { cursor } }'))["conversation"]["cursor"]
    await reader.api.watch.trees.join(task_id, events=True)  # Then only the update itself reads the tree's row.

    async def tell(results):
        turns.extend(json.loads(result)["data"]["conversationChanged"]["turn"] for result in results)

    document = f'subscription {{ conversationChanged(id: "c", after: "{cursor}") {{ turn {{ task {{ {TASK} }} }} }} }}'
    finish_between_reads(task_id)
    async with asyncio.TaskGroup() as group:
        stream = group.create_task(reader.api.prepare(GraphQLRequest(document, {}), reader.caller).stream(tell))
        await until(lambda: turns)
        stream.cancel()
    assert turns[0] == {"task": FINISHED}


async def test_the_snapshot_behind_task_run_and_task_changed(worker, reader, finish_between_reads):
    task_id = await first_turn(worker)
    finish_between_reads(task_id)
    async with aclosing(reader.api.watch.snapshots(ADMIN, task_id)) as snapshots:
        snapshot = await anext(snapshots)
    assert (snapshot.task.state, snapshot.tree.files) == ("COMPLETED", 1)
