"""Neither endpoint keeps anything in memory, so a task can be finished after a restart and on another server."""

import asyncio
import contextlib
from types import SimpleNamespace

from a2a import types

from tests.engine.auth.agents import served
from tests.server.protocols.agents import app
from tests.server.protocols.clients import a2a_client, mcp_client, message, send, state, task_request, task_when
from tests.server.protocols.conftest import APP, signal
from tests.server.protocols.test_mcp import ANSWER, CHECK, answering, call
from tests.support.client import Client


@contextlib.asynccontextmanager
async def second_server(db_url, token):
    """In this process, and with no worker."""
    asgi = app.asgi(db_url, worker=False, token=token, mcp_wait_seconds=0.05)
    async with served(asgi, asgi.lifespan()) as url:
        yield SimpleNamespace(url=url, token=token)


async def test_tasks_complete_through_a_restart_and_from_a_second_server(serve, db_url):
    first = serve(APP, db_url)
    ready = asyncio.Event()

    async def hear(*_):
        ready.set()

    async with (
        mcp_client(first, mode="legacy") as plain,
        mcp_client(first, tasks=True) as with_tasks,
        a2a_client(first, "writer", streaming=False) as peer,
    ):
        asked = await call(plain, "writer", request="Plain")
        handle = (await call(with_tasks, "writer", request="Tasks"))["handle"]
        [key] = (await task_when(with_tasks, handle, "input_required"))["inputRequests"]
        sent = await send(peer, "ask", "A2A")
        calling = asyncio.create_task(plain.call_tool("waiter", {"request": "Wait"}, progress_callback=hear))
        await ready.wait()
        await asyncio.to_thread(first.terminate)
        interrupted = (await calling).structured_content["task_id"]  # A server that stops hands out the id first.
        await asyncio.to_thread(first.start)

        report = (await call(plain, ANSWER, **answering(asked, "Formal")))["files"][0]
        assert (await send(peer, "ask", "A2A")).id == sent.id

    async with (
        second_server(db_url, first.token) as second,
        mcp_client(second, tasks=True) as client,
        a2a_client(second, "writer") as peer,
        Client(second.url, second.token) as api,
    ):
        assert (await client.read_resource(report["uri"])).contents[0].text == "# Plain — Formal"

        accepted = {key: {"action": "accept", "content": {"answer": "Casual"}}}
        await task_request(client, "update", handle, input_responses=accepted)
        link = (await task_when(client, handle, "completed"))["result"]["content"][2]
        assert (await client.read_resource(link["uri"])).contents[0].text == "# Tasks — Casual"

        assert CHECK in (await call(client, CHECK, task_id=interrupted))["next_step"]
        await signal(api, interrupted)
        await task_when(client, interrupted, "completed")

        *_, last = [reply async for reply in peer.send_message(message("answer", "Formal", task_id=sent.id))]
        assert state(last.task if last.HasField("task") else last.status_update) == "COMPLETED"
        done = await peer.get_task(types.GetTaskRequest(id=sent.id))
        assert await api.download(done.artifacts[1].parts[0].url) == "# A2A — Formal".encode()
