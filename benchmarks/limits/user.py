"""What the cases do to a server. Whichever way the server refuses something, it is raised as `PastLimit`."""

import asyncio
import json
import re
from contextlib import asynccontextmanager, closing, suppress

from benchmarks.systems.api import CREATE

_FINISHED = "subscription($id: ID!) { taskChanged(taskId: $id) { state outcome { data } failure { message } } }"
_SEND = "mutation($input: MessageSendInput!) { messageSend(input: $input) { task { id } userErrors { message } } }"


class PastLimit(Exception):
    """The message is the server's refusal, or says what it did instead where a limit does not refuse."""


@asynccontextmanager
async def receiving_notifications():
    """Yields a URL, and a dict that gets the data of the latest notification about each task."""
    received = {}

    async def receive(reader, writer):
        with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
            length = re.search(rb"(?i)content-length: (\d+)", await reader.readuntil(b"\r\n\r\n"))[1]
            data = json.loads(await reader.readexactly(int(length)))["data"]
            received[data["task"]["id"]] = data
            writer.write(b"HTTP/1.1 204 No Content\r\nconnection: close\r\n\r\n")

    async with await asyncio.start_server(receive, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/", received


class User:
    def __init__(self, api, http, notifications):
        self.api, self.http, self.notifications = api, http, notifications

    async def post(self, path, content, token=None):
        headers = {"authorization": f"Bearer {token or self.api.server.token}", "content-type": "application/json"}
        reply = (await self.http.post(path, content=content, headers=headers)).json()
        if "errors" in reply:
            raise PastLimit(reply["errors"][0]["message"])
        return reply

    async def ask(self, query, token=None, **variables):
        """The value of the first field."""
        reply = await self.post("/graphql", json.dumps({"query": query, "variables": variables}), token)
        value = next(iter(reply["data"].values()))
        if isinstance(value, dict) and value.get("userErrors"):
            raise PastLimit(value["userErrors"][0]["message"])
        return value

    async def create(self, agent="echo", request="Go", **fields):
        return (await self.ask(CREATE, input={"agent": agent, "request": str(request), **fields}))["task"]["id"]

    async def say(self, **message):
        """The id of the turn that the message starts."""
        return (await self.ask(_SEND, input=message))["task"]["id"]

    async def summary(self, id):
        await self.finish([id])
        task = await self.ask("query($id: ID!) { task(id: $id) { outcome { summary } } }", id=id)
        return task["outcome"]["summary"]

    async def finish(self, ids, socket=None):
        """The data of these tasks' outcomes."""
        socket, data = socket or await self.api.socket(), []
        for id in ids:
            task = await socket.ask(_FINISHED, id=id)
            while task["state"] not in ("COMPLETED", "FAILED"):
                task = await socket.next()
            await socket.stop()
            if task["failure"]:
                raise PastLimit(task["failure"]["message"])
            data.append(task["outcome"]["data"])
        return data

    async def run(self, agent, request):
        """The id of a new task, once it has completed."""
        await self.finish([id := await self.create(agent, request)])
        return id
