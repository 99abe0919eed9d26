"""MCP's Tasks extension, by which a client polls a task. The SDK lacks its messages, so they are defined here."""

from collections.abc import Awaitable, Callable
from typing import Any

import mcp_types as types
from mcp import MCPError, Method
from mcp.server import ServerRequestContext
from pydantic import ConfigDict, ValidationError

from consigne.engine.clock import to_datetime
from consigne.engine.errors import ErrorCode, Refusal, invalid
from consigne.engine.reads.task_status import TaskStatus
from consigne.models.values import TaskState
from consigne.server.protocols import descriptions
from consigne.server.protocols.caller import ProtocolCaller
from consigne.server.protocols.mcp import forms, results
from consigne.server.protocols.typed_text import parsed_if_needed

EXTENSION = "io.modelcontextprotocol/tasks"
_SHORTEST_POLL_MS, _LONGEST_POLL_MS = 1, 5000
_HOLD_MS = 250
"""A poll is held until this long after the task last changed, so that one poll is enough for a short task."""
_STATUS_MESSAGE_LENGTH = 2000


class TaskParams(types.RequestParams):
    task_id: str


class UpdateParams(TaskParams):
    input_responses: dict[str, Any]


class TaskResult(types.Result):
    model_config = ConfigDict(extra="allow")


def is_declared(context: ServerRequestContext[Any]) -> bool:
    """Whether the client says that it supports the extension."""
    capabilities = context.session.client_capabilities
    return capabilities is not None and EXTENSION in (capabilities.extensions or {})


def fields_of(caller: ProtocolCaller, status: TaskStatus, progress: str | None = None) -> dict[str, Any]:
    """The fields that every message about a task has. A task that has just changed is polled more often."""
    task = status.task
    shortest_poll_ms = _HOLD_MS if status.questions else _SHORTEST_POLL_MS  # `_get` does not hold such a poll.
    return {
        "taskId": task.id,
        "status": _status_name(status),
        "statusMessage": descriptions.of_status(status, progress)[:_STATUS_MESSAGE_LENGTH],
        "createdAt": to_datetime(task.created_at).isoformat(),
        "lastUpdatedAt": to_datetime(task.changed_at).isoformat(),
        "ttlMs": None,
        "pollIntervalMs": min(max(_ms_since_change(caller, status) // 4, shortest_poll_ms), _LONGEST_POLL_MS),
    }


def _ms_since_change(caller: ProtocolCaller, status: TaskStatus) -> int:
    return (caller.engine.clock.now() - status.task.changed_at) // 1000


def _status_name(status: TaskStatus) -> str:
    """The extension keeps `failed` for protocol errors. A task that failed is `completed`, with an error result."""
    if status.task.state in (TaskState.CANCELLED, TaskState.REPLACED):
        return "cancelled"
    return "completed" if status.task.finished else "input_required" if status.questions else "working"


async def _get(caller: ProtocolCaller, context: ServerRequestContext[Any], params: TaskParams) -> dict[str, Any]:
    _require_extension(context)
    status = await caller.statuses.of(params.task_id)
    if (hold_ms := _HOLD_MS - _ms_since_change(caller, status)) > 0:
        status = await caller.wait(status, min(hold_ms, _HOLD_MS) / 1000)
    if caller.sign_out_reason:
        raise MCPError(types.INVALID_REQUEST, caller.sign_out_reason, {"code": "UNAUTHENTICATED"})
    progress = None if status.needs_viewer else await caller.statuses.latest_progress(status.task)
    detailed = fields_of(caller, status, progress)
    if detailed["status"] == "completed":
        result = await results.of_status(caller, status, context.protocol_version)
        detailed["result"] = result.model_dump(mode="json", by_alias=True, exclude_none=True)
    elif status.questions:
        detailed["inputRequests"] = {wait.id: forms.request_for(wait) for wait in status.questions}
    return detailed


async def _update(caller: ProtocolCaller, context: ServerRequestContext[Any], params: UpdateParams) -> dict[str, Any]:
    """Ignores a response to anything but an open question. A question that is declined stays open."""
    _require_extension(context)
    for wait in (await caller.statuses.of(params.task_id)).questions:
        if wait.id not in params.input_responses:
            continue
        try:
            response = types.ElicitResult.model_validate(params.input_responses[wait.id])
        except ValidationError:
            raise invalid("inputResponses", 'A response is like {"action": "accept", "content": {...}}.') from None
        if response.action != "accept":
            continue
        if (answer := forms.answer_in(response.content or {}, wait)) is None:
            raise invalid("inputResponses", "The response's content lacks the field `answer`.")
        answer = parsed_if_needed(answer, wait.answer_schema, caller.settings.max_json_depth)
        await caller.engine.answer_question(wait.id, answer, viewer=caller.viewer)
    return {}


async def _cancel(caller: ProtocolCaller, context: ServerRequestContext[Any], params: TaskParams) -> dict[str, Any]:
    _require_extension(context)
    try:
        await caller.engine.cancel_task(params.task_id, viewer=caller.viewer)
    except Refusal as refusal:
        if refusal.code is not ErrorCode.TASK_FINISHED:
            raise
    return {}


def _require_extension(context: ServerRequestContext[Any]) -> None:
    if not is_declared(context):
        raise MCPError(
            types.MISSING_REQUIRED_CLIENT_CAPABILITY,
            f"{context.method} needs the extension {EXTENSION}. Without it, use the tool {results.CHECK}.",
            {"requiredCapabilities": {"extensions": {EXTENSION: {}}}},
        )


METHODS: list[tuple[Method[Any, Any], Callable[..., Awaitable[Any]]]] = [
    (Method("tasks/get", TaskParams, TaskResult, name_param="taskId"), _get),
    (Method("tasks/update", UpdateParams, TaskResult, name_param="taskId"), _update),
    (Method("tasks/cancel", TaskParams, TaskResult, name_param="taskId"), _cancel),
]
