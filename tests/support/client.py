"""A small GraphQL client that shares no code with the product."""

import asyncio
import contextlib
import inspect
import json
import time

import httpx
import websockets

PATIENCE = 120
"""Seconds to wait for anything. Only a failing test waits that long, so it allows for a very busy machine."""
FINISHED = ("COMPLETED", "FAILED", "CANCELLED", "REPLACED")


class GraphQLErrors(AssertionError):
    def __init__(self, errors):
        super().__init__(errors)
        self.errors = errors


async def until(probe, accept=bool, *, timeout=PATIENCE):
    """Calls `probe`, sync or async, until `accept` likes its value, and returns that. Fails with the last value."""
    deadline, pause = time.monotonic() + timeout, 0.001
    while True:
        value = probe()
        if inspect.isawaitable(value):
            value = await value
        if accept(value):
            return value
        assert time.monotonic() < deadline, f"After {timeout} s it is still {value!r}"
        await asyncio.sleep(pause := min(pause * 1.5, 0.03))


def _data(reply):
    if reply.get("errors"):
        raise GraphQLErrors(reply["errors"])
    return reply["data"]


class Client:
    """`async with Client(url, token) as api:`. Keyword arguments beside a document are its variables.

    `api.http` is an `httpx.AsyncClient` that knows the server's address and sends the token.
    """

    def __init__(self, url, token):
        self.url = url
        self.token = token
        self.http = httpx.AsyncClient(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"},
            timeout=PATIENCE,
            trust_env=False,
            verify=False,  # Plain HTTP only; loading the certificates would cost more than most tests.
        )

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.http.aclose()

    async def reply(self, document, /, **variables):
        """The whole reply, errors included."""
        body = json.dumps({"query": document, "variables": variables})
        response = await self.http.post("/graphql", content=body, headers={"Content-Type": "application/json"})
        return response.json()

    async def query(self, document, /, **variables):
        """The reply's `data`. Raises `GraphQLErrors` if it has any."""
        return _data(await self.reply(document, **variables))

    async def mutate(self, document, /, **variables):
        """The payload of a single mutation, which must not have been refused. Select `userErrors` in it."""
        (payload,) = (await self.query(document, **variables)).values()
        assert payload["userErrors"] == [], payload["userErrors"]
        return payload

    async def create(self, agent, request="Go", **fields):
        """The id of a new task. `fields` are those of `TaskCreateInput`."""
        document = """mutation($input: TaskCreateInput!) {
            taskCreate(input: $input) { task { id } userErrors { code message field } } }"""
        return (await self.mutate(document, input={"agent": agent, "request": request, **fields}))["task"]["id"]

    async def task(self, task_id, selection="state"):
        return (await self.query(f"query($id: ID!) {{ task(id: $id) {{ {selection} }} }}", id=task_id))["task"]

    async def until(self, task_id, selection, accept, *, timeout=PATIENCE):
        """Polls a selection of a task until `accept` likes it, and returns it."""
        return await until(lambda: self.task(task_id, selection), accept, timeout=timeout)

    async def finished(self, task_id, selection="", *, timeout=PATIENCE):
        """The finished task's `state`, `failure` and `selection`."""
        selection = f"state failure {{ code message }} {selection}"
        return await self.until(task_id, selection, lambda task: task["state"] in FINISHED, timeout=timeout)

    async def wait(self, task_id, kind, selection="", *, timeout=PATIENCE):
        """The `id`, `kind` and `selection` of the task's first open wait of that kind, once there is one."""

        async def waits():
            task = await self.task(task_id, f"state failure {{ message }} waits {{ id kind {selection} }}")
            return [wait for wait in task["waits"] if wait["kind"] == kind], task

        return (await until(waits, lambda seen: seen[0], timeout=timeout))[0][0]

    async def answer(self, wait_id, answer):
        document = """mutation($id: ID!, $answer: JSON!) {
            questionAnswer(waitId: $id, answer: $answer) { userErrors { code message } } }"""
        await self.mutate(document, id=wait_id, answer=answer)

    async def upload(self, content):
        """The `uploadId` of bytes, or of an async iterable of bytes."""
        return (await self.http.post("/files", content=content)).raise_for_status().json()["uploadId"]

    async def download(self, url):
        """The bytes at a file's `url`, fetched without the token as a plain link would be."""
        request = self.http.build_request("GET", url)
        del request.headers["Authorization"]
        return (await self.http.send(request)).raise_for_status().content

    @contextlib.asynccontextmanager
    async def socket(self, **options):
        """An acknowledged graphql-transport-ws connection. `options` go to `websockets.connect`."""
        url = self.url.replace("http", "ws", 1) + "/graphql"
        options = {"subprotocols": ["graphql-transport-ws"], "max_size": None, "proxy": None, **options}
        async with websockets.connect(url, close_timeout=1, **options) as socket:
            payload = {"authorization": f"Bearer {self.token}"}
            await socket.send(json.dumps({"type": "connection_init", "payload": payload}))
            assert json.loads(await socket.recv())["type"] == "connection_ack"
            yield socket

    @contextlib.asynccontextmanager
    async def subscribe(self, document, /, **variables):
        """`async with api.subscribe(...) as results:` iterates over each result's `data` until the server completes.

        It raises `GraphQLErrors` on an error, and `TimeoutError` after a long silence.
        """

        async def results(socket):
            while (message := json.loads(await asyncio.wait_for(socket.recv(), PATIENCE)))["type"] != "complete":
                if message["type"] == "next":
                    yield _data(message["payload"])
                elif message["type"] == "error":
                    raise GraphQLErrors(message["payload"])
                elif message["type"] == "ping":
                    await socket.send(json.dumps({"type": "pong"}))

        async with self.socket() as socket, contextlib.aclosing(results(socket)) as stream:
            payload = {"query": document, "variables": variables}
            await socket.send(json.dumps({"id": "1", "type": "subscribe", "payload": payload}))
            yield stream
