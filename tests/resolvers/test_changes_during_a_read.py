"""A task changes between two statements of one read. Each test tries every such place."""

import asyncio
import itertools
import json
from contextlib import aclosing
from contextvars import ContextVar
from types import SimpleNamespace

import pytest

from consigne import App, Context, Effect, NewMessage, current_call
from consigne.engine.auth.viewer import ADMIN
from consigne.engine.live.subscriptions import Watch
from consigne.models import Task
from consigne.resolvers.api import Api, GraphQLRequest
from consigne.testing import TestEngine
from tests.resolvers.graph_world import admin_on
from tests.support.client import until

app = App()
IS_READING = ContextVar("is_reading", default=False)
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
    if ctx.request == "With help":
        await ctx.delegate("echo", "Help")
    await ctx.wait_for_signal("go")
    await ctx.call(speak)
    await ctx.write_file("notes.txt", "Notes")
    await ctx.progress("Done")
    return "Spoken"


@app.agent()
async def echo(ctx: Context) -> str:
    return ctx.request


@app.agent()
async def parent(ctx: Context) -> str:
    await ctx.delegate("speaker", "Alone")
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
def interrupted(worker, reader):
    """Gives the results of `read`. Its speaker finishes before the first statement, then before the second, and so on.

    Each read has a new conversation. Its one turn is a task of `agent`, with one child.
    """

    async def read_once(read, agent, place):
        root = await worker.send_message(NewMessage(f"chat {place}", agent, "With help"))
        await worker.settle()
        (child,) = await worker.db.select(Task, parent_id=root.id)
        chat = (await reader.query(f'{{ conversation(id: "chat {place}") {{ id cursor }} }}'))["conversation"]
        db, fetch, statements = reader.engine.db, reader.engine.db.fetch, itertools.count()
        one_at_a_time = asyncio.Lock()

        async def fetch_after_finishing(sql, parameters):
            if not IS_READING.get():
                return await fetch(sql, parameters)
            async with one_at_a_time:
                if next(statements) == place:
                    await worker.signal_task(root.id if agent == "speaker" else child.id, "go")
                    await worker.settle()
                return await fetch(sql, parameters)

        db.fetch, token = fetch_after_finishing, IS_READING.set(True)
        try:
            result = await read(SimpleNamespace(chat=chat["id"], cursor=chat["cursor"], root=root.id, child=child.id))
        finally:
            IS_READING.reset(token)
            del db.fetch
        return result, next(statements)

    async def results(read, agent="speaker"):
        found = []
        while True:
            result, statements = await read_once(read, agent, place=len(found))
            if statements <= len(found):
                return found
            found.append(result)

    return results


def assert_whole_if_finished(tasks):
    finished = [task for task in tasks if task["state"] == "COMPLETED"]
    assert finished
    assert finished == [FINISHED] * len(finished)


@pytest.mark.parametrize(
    "field", ['task(id: "ROOT") { FIELDS }', 'tasks(filter: {rootId: "ROOT"}) { nodes { FIELDS } }']
)
async def test_the_change_is_either_shown_or_after_the_cursor(reader, interrupted, field):
    async def read(turn):
        reply = await reader.query(f"{{ {field.replace('FIELDS', 'id state cursor').replace('ROOT', turn.root)} }}")
        return reply.get("task") or next(task for task in reply["tasks"]["nodes"] if task["id"] == turn.root)

    tasks = await interrupted(read)
    assert tasks
    for task in tasks:
        later = f'events(after: "{task["cursor"]}") {{ nodes {{ ... on StateChanged {{ state }} }} }}'
        is_after_cursor = {"state": "COMPLETED"} in (await reader.task(task["id"], later))["events"]["nodes"]
        assert (task["state"], is_after_cursor) in [("COMPLETED", False), ("WAITING", True)]


async def test_a_finished_task_is_shown_with_all_that_it_did(reader, interrupted):
    assert_whole_if_finished(await interrupted(lambda turn: reader.task(turn.root, TASK)))


async def test_a_finished_child_is_shown_with_all_that_it_did(reader, interrupted):
    assert_whole_if_finished(await interrupted(lambda turn: reader.task(turn.child, TASK), agent="parent"))


@pytest.mark.parametrize("beside", ["", 'task(id: "CHILD") { state }'], ids=["alone", "beside its child"])
async def test_a_finished_turn_is_shown_with_all_that_it_did(reader, interrupted, beside):
    async def read(turn):
        chat = f'conversation(id: "{turn.chat}") {{ turns {{ nodes {{ text waits {{ id }} task {{ {TASK} }} }} }} }}'
        reply = await reader.query(f"{{ {beside.replace('CHILD', turn.child)} {chat} }}")
        return reply["conversation"]["turns"]["nodes"][0]["task"]

    assert_whole_if_finished(await interrupted(read))


async def test_a_finished_turn_is_pushed_with_all_that_it_did(reader, interrupted):
    async def read(turn):
        field = f'conversationChanged(id: "{turn.chat}", after: "{turn.cursor}") {{ turn {{ task {{ {TASK} }} }} }}'
        request, messages = GraphQLRequest(f"subscription {{ {field} }}", {}), []

        async def tell(results):
            messages.extend(results)

        async with asyncio.TaskGroup() as group:
            stream = group.create_task(reader.api.prepare(request, reader.caller).stream(tell))
            await until(lambda: messages)
            stream.cancel()
        return json.loads(messages[0])["data"]["conversationChanged"]["turn"]["task"]

    assert_whole_if_finished(await interrupted(read))


async def test_task_run_and_task_changed_get_a_tree_that_counts_a_finished_tasks_files(reader, interrupted):
    async def read(turn):
        async with aclosing(reader.api.watch.snapshots(ADMIN, turn.root)) as snapshots:
            return await anext(snapshots)

    assert {snapshot.tree.files for snapshot in await interrupted(read) if snapshot.task.finished} == {1}
