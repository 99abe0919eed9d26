"""Calls of tools: starting a task, and checking, answering and cancelling one."""

from contextlib import aclosing
from typing import Any

import mcp_types as types
from mcp import MCPError
from mcp.server import ServerRequestContext

from consigne.engine import encoding
from consigne.engine.errors import Refusal, invalid, not_found
from consigne.engine.input.types import NewTask
from consigne.engine.reads.task_status import TaskStatus
from consigne.models import Agent
from consigne.models.db.database import DatabaseError
from consigne.models.values import WaitKind
from consigne.server.protocols.caller import ProtocolCaller
from consigne.server.protocols.mcp import arguments, results, tasks, tool_list
from consigne.server.protocols.mcp.results import ANSWER, CANCEL, CHECK
from consigne.server.protocols.typed_text import parsed_if_needed

_IDEMPOTENCY_KEY = "consigne/idempotencyKey"
_LATEST_TASKS = 20
_FOR_A_PERSON = (WaitKind.APPROVAL, WaitKind.VERIFICATION, WaitKind.BUDGET)


async def call_tool(
    caller: ProtocolCaller, context: ServerRequestContext[Any], params: types.CallToolRequestParams
) -> types.CallToolResult | dict[str, Any]:
    """A refusal is an error result and not a protocol error, so that the model reads it and can correct its call."""
    try:
        if params.name == CHECK:
            task_id = arguments.parsed(arguments.Check, params.arguments).task_id.strip()
            if not task_id:
                return await _latest_tasks(caller)
            status = await caller.statuses.of(task_id)
        elif params.name == ANSWER:
            status = await _answer(caller, arguments.parsed(arguments.Answer, params.arguments))
        elif params.name == CANCEL:
            cancel = arguments.parsed(arguments.Cancel, params.arguments)
            status = await caller.cancel(cancel.task_id.strip(), cancel.reason or None)
        else:
            status = await _start(caller, params)
            if tasks.is_declared(context):
                return {"resultType": "task", **tasks.fields_of(caller, status)}
        status = await _wait(caller, context, status)
    except Refusal as refusal:
        return results.error(refusal.message)
    try:
        result = await results.of_status(caller, status, context.protocol_version)
    except DatabaseError as error:
        return results.error(f"{error} The task {status.task.id} is stored. Call {CHECK} for it later.")
    if params.name == CANCEL:
        result.is_error = False  # A cancelled task is what this call asked for.
    return result


async def _start(caller: ProtocolCaller, params: types.CallToolRequestParams) -> TaskStatus:
    agent = await _agent_of(caller, params.name)
    given = arguments.parsed(arguments.Start, params.arguments)
    key = (params.meta or {}).get(_IDEMPOTENCY_KEY)
    if not isinstance(key, str | None):
        raise invalid("idempotencyKey", f"`{_IDEMPOTENCY_KEY}` must be a string.")
    input = parsed_if_needed(given.input, agent.input_schema, caller.settings.max_json_depth)
    new = NewTask(agent.name, given.request, input=input, idempotency_key=key)
    return await caller.statuses.of_created(await caller.engine.create_task(new, viewer=caller.viewer))


async def _agent_of(caller: ProtocolCaller, tool_name: str) -> Agent:
    if (agent := caller.engine.store.catalog.agents.get(tool_name)) and caller.viewer.may_start(agent):
        return agent
    for agent in await caller.reads.agents():
        if tool_list.name_of(agent) == tool_name:
            return agent
    raise MCPError(types.INVALID_PARAMS, f"This token is offered no tool named {tool_name[:200]!r}.")


async def _answer(caller: ProtocolCaller, given: arguments.Answer) -> TaskStatus:
    if (task := await caller.reads.task(given.task_id.strip())) is None:
        raise not_found("task")
    if (wait := await caller.question_in(task.id, given.question_id.strip())) is None:
        raise not_found("question for you in this task")
    answer = parsed_if_needed(given.answer, wait.answer_schema, caller.settings.max_json_depth)
    await caller.engine.answer_question(wait.id, answer, viewer=caller.viewer)
    return await caller.statuses.of(task.id)


async def _wait(caller: ProtocolCaller, context: ServerRequestContext[Any], status: TaskStatus) -> TaskStatus:
    """Follows the task and relays its progress. A new wait for a person ends it, so the model can tell its user."""
    known_waits, messages = {wait.id for wait in status.other_waits}, 0
    async with aclosing(caller.follow(status, caller.settings.mcp_wait_seconds)) as updates:
        async for update in updates:
            if isinstance(update, TaskStatus):
                status = update
                if any(wait.kind in _FOR_A_PERSON and wait.id not in known_waits for wait in status.other_waits):
                    break
            else:
                messages += 1  # MCP needs a number that grows with each message. A task's `fraction` may not.
                await context.session.report_progress(messages, message=update.text)
    return status


async def _latest_tasks(caller: ProtocolCaller) -> types.CallToolResult:
    latest = await caller.own_tasks(_LATEST_TASKS)
    listed = [{"task_id": task.id, "agent": task.agent, "title": task.title, "state": task.state} for task in latest]
    text = types.TextContent(text=encoding.dumps(listed))
    return types.CallToolResult(content=[text], structured_content={"tasks": listed})
