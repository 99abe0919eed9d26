"""Each protocol's official client, signed in to a test server."""

import contextlib
from typing import Any, Literal

import httpx
import httpx2
import mcp
import mcp_types
from a2a import types as a2a
from a2a.client import ClientConfig, create_client
from mcp.client.extension import ClientExtension, ResultClaim
from mcp.client.streamable_http import streamable_http_client
from pydantic import ConfigDict

from tests.support.client import until


class TaskParams(mcp_types.RequestParams):
    task_id: str
    input_responses: dict[str, Any] | None = None


class AnyResult(mcp_types.Result):
    model_config = ConfigDict(extra="allow")


class Handle(mcp_types.Result):
    result_type: Literal["task"]
    task_id: str
    status: str


class TasksExtension(ClientExtension):
    """The SDK has no client for the extension. With this one, a call's result is the id of the task that it made."""

    identifier = "io.modelcontextprotocol/tasks"

    def claims(self):
        async def resolve(handle, context):
            return mcp_types.CallToolResult(content=[], structured_content={"handle": handle.task_id})

        return [ResultClaim(result_type="task", model=Handle, resolve=resolve)]


def _headers(token):
    return token if isinstance(token, dict) else {"Authorization": f"Bearer {token}"}


@contextlib.asynccontextmanager
async def mcp_client(server, token=None, *, tasks=False, **options):
    """`token` may also be a dict of headers."""
    headers = _headers(token or server.token)
    async with httpx2.AsyncClient(headers=headers, trust_env=False, verify=False, timeout=60) as http:
        transport = streamable_http_client(f"{server.url}/mcp", http_client=http)
        async with mcp.Client(transport, extensions=[TasksExtension()] if tasks else None, **options) as client:
            yield client


async def task_request(client, verb, task_id, **params):
    method = mcp.Method(f"tasks/{verb}", TaskParams, AnyResult, name_param="taskId")
    return (await client.request(method, TaskParams(task_id=task_id, **params))).model_dump(by_alias=True)


async def task_when(client, task_id, status):
    return await until(lambda: task_request(client, "get", task_id), lambda task: task["status"] == status)


@contextlib.asynccontextmanager
async def a2a_client(server, agent, token=None, **config):
    headers = _headers(token or server.token)
    async with httpx.AsyncClient(headers=headers, trust_env=False, verify=False, timeout=60) as http:
        yield await create_client(f"{server.url}/a2a/{agent}", ClientConfig(httpx_client=http, **config))


def message(message_id, *parts, **fields):
    """A part may be given as its text."""
    parts = [a2a.Part(text=part) if isinstance(part, str) else part for part in parts]
    return a2a.SendMessageRequest(
        message=a2a.Message(message_id=message_id, role=a2a.Role.ROLE_USER, parts=parts, **fields)
    )


async def send(client, *arguments, **fields):
    """The task that a client without streaming is given."""
    [reply] = [reply async for reply in client.send_message(message(*arguments, **fields))]
    return reply.task


def state(task_or_update):
    return a2a.TaskState.Name(task_or_update.status.state).removeprefix("TASK_STATE_")
