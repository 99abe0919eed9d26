"""Consigne through GraphQL: a `consigne serve` process with default settings, and a socket for each client."""

import asyncio
import tempfile
import time
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import count as numbers
from pathlib import Path
from uuid import uuid4

from pydantic_core import from_json, to_json
from websockets.asyncio.client import connect as open_socket

from benchmarks.workloads import Tally
from tests.support.processes import Processes

APP = "benchmarks.agents:app"
CREATE = "mutation($input: TaskCreateInput!) { taskCreate(input: $input) { task { id } userErrors { message } } }"
RUN = "subscription($input: TaskCreateInput!) { taskRun(input: $input) { task { outcome { data } } } }"
WATCH = "subscription($id: ID!) { taskChanged(taskId: $id) { state outcome { data } } }"
SIGNAL = 'mutation($id: ID!, $payload: JSON) { taskSignal(id: $id, name: "go", payload: $payload) { task { id } } }'
EVENTS = "subscription($id: ID!) { taskEvents(taskId: $id) { cursor events { ... on ProgressMessage { text } } } }"
PROGRESS = "subscription($id: ID!) { taskProgress(taskId: $id) { text } }"
FINISHED = ("COMPLETED", "FAILED", "CANCELLED", "REPLACED")


class Socket:
    """A minimal graphql-transport-ws client, which runs one operation at a time."""

    def __init__(self, connection):
        self._connection = connection
        self._ids = map(str, numbers())
        self._id = None

    async def send(self, **message):
        await self._connection.send(to_json(message), text=True)

    async def start(self, query, **variables):
        self._id = next(self._ids)
        await self.send(type="subscribe", id=self._id, payload={"query": query, "variables": variables})

    async def next(self):
        """The operation's next result, or None once it is complete."""
        while (message := from_json(await self._connection.recv(decode=False))).get("id") != self._id:
            pass
        assert message["type"] != "error" and "errors" not in message.get("payload", ()), message
        return next(iter(message["payload"]["data"].values())) if message["type"] == "next" else None

    async def stop(self):
        await self.send(type="complete", id=self._id)

    async def ask(self, query, **variables):
        await self.start(query, **variables)
        return await self.next()

    async def create(self, agent, request, **fields):
        payload = await self.ask(CREATE, input={"agent": agent, "request": request, **fields})
        assert payload["task"], payload
        return payload["task"]["id"]

    async def until(self, id, states=FINISHED):
        task = await self.ask(WATCH, id=id)
        while task["state"] not in states:
            task = await self.next()
        await self.stop()
        return task


class Api:
    has_effects = True
    """Whether the system treats READ and EXTERNAL tools differently, so that the workloads measure both."""

    def __init__(self, server, stack):
        self.server = server
        self._stack = stack
        self._idle = []

    async def socket(self):
        url = self.server.url.replace("http", "ws") + "/graphql"
        opening = open_socket(url, subprotocols=["graphql-transport-ws"], max_size=None, compression=None, proxy=None)
        connection = await self._stack.enter_async_context(opening)
        socket = Socket(connection)
        await socket.send(type="connection_init", payload={"authorization": f"Bearer {self.server.token}"})
        assert from_json(await connection.recv())["type"] == "connection_ack"
        return socket

    async def run(self, agent, request):
        socket = self._idle.pop() if self._idle else await self.socket()
        task = await self.finish(socket, agent, request)
        self._idle.append(socket)
        return task["outcome"]["data"]

    async def finish(self, socket, agent, request):
        """Creates a task and follows it to its end, in one subscription, as our clients do."""
        payload = await socket.ask(RUN, input={"agent": agent, "request": request, "idempotencyKey": uuid4().hex})
        while not payload["task"]["outcome"]:
            payload = await socket.next()
        return payload["task"]

    def steps(self, count, tool):
        return self.run("steps", f"{tool} {count}")

    def parent(self, count, in_a_loop):
        return self.run("looping_parent" if in_a_loop else "parent", str(count))

    async def stream(self, count, rate, readers):
        control, *sockets = [await self.socket() for _ in range(readers + 1)]
        id = await control.create("writer", "Write")
        await control.until(id, ["WAITING"])

        async def read(socket):
            tally = Tally(timed=bool(rate))
            while batch := await socket.next():
                for event in filter(None, batch["events"]):
                    tally.add(event["text"])
            return tally

        for socket in sockets:
            await socket.ask(EVENTS, id=id)
        start = time.monotonic()
        await control.start(SIGNAL, id=id, payload={"count": count, "rate": rate})
        tallies = await asyncio.gather(*map(read, sockets))
        return time.monotonic() - start, tallies


@asynccontextmanager
async def serving(db, workers=0, app=APP, system=Api, **options):
    """With `workers`, the server runs no task itself."""
    async with AsyncExitStack() as stack:
        processes = stack.enter_context(Processes(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
        server = processes(app, db, args=["--no-worker"] if workers else [], **options)
        api = system(server, stack)
        api.workers = [processes.worker(app, db, **options) for _ in range(workers)]
        yield api


def connect(db, workload):
    return serving(db)
