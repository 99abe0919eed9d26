"""Agents and documents for the tests of the server."""

import asyncio
import gc
import json
from collections import Counter

from consigne import Context, Effect, Outcome
from consigne.builtin import app
from consigne.engine.auth.caller import Caller
from consigne.engine.live.change_feed import _Reader
from consigne.engine.live.tree_events import WatchedTree
from consigne.server.event_streams import EventStream
from consigne.server.sockets import Socket

APP = "tests.server.agents:app"

PROGRESS = "subscription($id: ID!, $after: String) { taskProgress(taskId: $id, after: $after) { cursor text } }"
EVENTS = """subscription($id: ID!, $after: String) {
    taskEvents(taskId: $id, after: $after) { cursor live events { cursor ... on ProgressMessage { text } } } }"""
CHANGED = "subscription($id: ID!) { taskChanged(taskId: $id) { state } }"
CREATE = "mutation($input: TaskCreateInput!) { taskCreate(input: $input) { task { id } userErrors { code } } }"


@app.agent()
async def echo(ctx: Context) -> Outcome:
    await ctx.progress(ctx.request)
    return Outcome.synthesis(ctx.request, data=ctx.input)


@app.agent()
async def counter(ctx: Context) -> str:
    """Counts from 0, `step` numbers for each signal."""
    count, step, width = ctx.input["count"], ctx.input.get("step"), ctx.input.get("width", 0)
    for number in range(count):
        if step and number % step == 0:
            await ctx.wait_for_signal("go")
        await ctx.progress(str(number).ljust(width))
    return "Counted"


@app.agent()
async def asker(ctx: Context) -> str:
    answer = await ctx.ask(ctx.request, addressee=ctx.input)
    await ctx.progress(f"Heard {answer}")
    return answer


@app.agent()
async def parent(ctx: Context) -> str:
    await ctx.progress("Delegating")
    child = await ctx.delegate("echo", "From the child", contribution="An echo")
    await child.outcome()
    return await ctx.ask("Done?")


@app.agent()
async def copier(ctx: Context) -> Outcome:
    return Outcome.deliverable("Copied", files=[await ctx.write_file(ctx.request, await ctx.inputs[0].read())])


@app.tool(effect=Effect.READ)
async def count_objects() -> dict[str, int]:
    gc.collect()
    counts = Counter(map(type, gc.get_objects()))
    held = {kind.__name__: counts[kind] for kind in (Socket, EventStream, WatchedTree, _Reader, Caller)}
    return {"tasks": len(asyncio.all_tasks()), **held}


@app.agent()
async def census(ctx: Context) -> Outcome:
    """Counts what the process holds."""
    return Outcome.synthesis("Counted", data=await ctx.call(count_objects))


def start_pair(serve, db_url, **settings):
    """Two servers on one database. Only the first runs tasks."""
    pair = serve(APP, db_url, wait=False, **settings), serve(APP, db_url, wait=False, args=["--no-worker"], **settings)
    return [server.wait_until_ready() for server in pair]


async def go(api, task_id):
    await api.mutate('mutation($id: ID!) { taskSignal(id: $id, name: "go") { userErrors { code } } }', id=task_id)


async def mint(api, subject, role="MEMBER", **fields):
    document = """mutation($input: TokenCreateInput!) {
        tokenCreate(input: $input) { id token expiresAt userErrors { code field } } }"""
    return (await api.query(document, input={"subject": subject, "role": role, **fields}))["tokenCreate"]


async def start(socket, id, document, /, **variables):
    await socket.send(
        json.dumps({"id": id, "type": "subscribe", "payload": {"query": document, "variables": variables}})
    )


async def heard(socket):
    return json.loads(await asyncio.wait_for(socket.recv(), 30))


def sse(api, document, /, **variables):
    body = {"query": document, "variables": variables}
    return api.http.stream("POST", "/graphql", json=body, headers={"Accept": "text/event-stream"})


def sse_events(text):
    """Each event's name and decoded data."""
    events = [
        dict(line.split(":", 1) for line in block.splitlines()) for block in text.split("\n\n") if "event:" in block
    ]
    return [(event["event"].strip(), json.loads(event["data"] or "null")) for event in events]
