"""The SDK's function tools, which include those of MCP servers, as journalled calls."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping
from copy import copy
from typing import Any

from agents import (
    AgentsException,
    FunctionTool,
    ModelBehaviorError,
    RunConfig,
    ToolOutputFileContent,
    ToolOutputImage,
    ToolOutputText,
)
from agents.tool_context import ToolContext
from pydantic_core import to_jsonable_python

from consigne import Effect, Rejected
from consigne.ai import host_functions, tool_calls
from consigne.ai.conversation import Conversation
from consigne.ai.openai_agents import private
from consigne.ai.tool_calls import CorrectionNeeded, ToolResult
from consigne.ai.tool_names import legal_name
from consigne.engine import encoding
from consigne.engine.errors import TimedOut


def as_call(conversation: Conversation, tool: FunctionTool) -> FunctionTool:
    raising, server = private.raising_its_errors(tool), private.mcp_server_name(tool)
    hints = tool.mcp_annotations if server and conversation.options.trusts(server) else None
    hinted = tool_calls.hinted_effect(hints.read_only_hint, hints.idempotent_hint) if hints else Effect.EXTERNAL

    async def call(context: ToolContext[Any], text: str) -> ToolResult:
        async def execute(arguments: dict[str, Any]) -> Any:
            given = encoding.dumps(arguments)
            if server:
                tool_calls.check_arguments(arguments, tool.params_json_schema)
            try:
                async with asyncio.timeout(tool.timeout_seconds) as limit:
                    return _stored(await raising.on_invoke_tool(context, given))
            except Exception as error:
                if limit.expired():
                    raise TimedOut(f"it timed out after {tool.timeout_seconds:g} s") from None
                if isinstance(error, ModelBehaviorError) and private.refused_arguments(raising, given):
                    tool_calls.check_arguments(arguments, tool.params_json_schema)  # Its error names the argument.
                    raise CorrectionNeeded(str(error)) from None
                if server and isinstance(error.__cause__, Rejected):  # The SDK wraps it.
                    raise error.__cause__ from None
                raise

        proposed = tool_calls.parsed_arguments(text)
        return await tool_calls.call(
            conversation,
            tool.qualified_name,
            proposed,
            execute,
            hinted=hinted,
            needs_approval=await _needs_approval(conversation, tool, context, proposed),
            schema=tool.params_json_schema,
        )

    async def invoke(context: ToolContext[Any], text: str) -> Any:
        result = await tool_calls.with_errors_as_text(conversation, call(context, text))
        return result.text if result.note else result.value

    return _invoking(raising, invoke)


def as_nested_run(conversation: Conversation, tool: FunctionTool, config: RunConfig) -> FunctionTool:
    """For `agent.as_tool()`. The tool is agent code, so the inner agent's requests and calls are journalled one by one.

    `config` is the run's configuration as the user gave it, which the inner agent inherits.
    """
    raising = private.raising_its_errors(tool)

    async def approved_arguments(context: ToolContext[Any], text: str) -> ToolResult:
        async def unchanged(arguments: dict[str, Any]) -> Any:
            return arguments

        tool_calls.refuse_if_outdated(conversation)
        proposed, name, schema = tool_calls.parsed_arguments(text), tool.qualified_name, tool.params_json_schema
        tool_calls.check_arguments(proposed, schema)
        approval = await _needs_approval(conversation, tool, context, proposed)
        if not (approval or conversation.handling(name).approval):
            return ToolResult(proposed)
        # Only a call can be approved, so this one does nothing but return the arguments that the reviewer allowed.
        return await tool_calls.call(
            conversation, name, proposed, unchanged, hinted=Effect.READ, needs_approval=approval, schema=schema
        )

    async def invoke(context: ToolContext[Any], text: str) -> Any:
        approved = await tool_calls.with_errors_as_text(conversation, approved_arguments(context, text))
        if approved.failed:
            return approved.text
        context.run_config = config
        try:
            output = await raising.on_invoke_tool(context, encoding.dumps(approved.value))
        except AgentsException as error:
            output = f"The agent stopped before it had finished. The calls that it had made are not undone. {error}"
        return f"{approved.note}\n{output}" if approved.note else output

    return _invoking(raising, invoke)


def _invoking(tool: FunctionTool, invoke: Callable[[ToolContext[Any], str], Awaitable[Any]]) -> FunctionTool:
    wrapped = copy(tool)
    wrapped.name, wrapped.on_invoke_tool = legal_name(tool.name), invoke
    wrapped.needs_approval, wrapped.timeout_seconds = False, None  # The engine applies these instead.
    return wrapped


async def _needs_approval(
    conversation: Conversation, tool: FunctionTool, context: ToolContext[Any], arguments: Mapping[str, Any]
) -> bool:
    if not callable(decide := tool.needs_approval):
        return decide

    async def work() -> bool:
        verdict = decide(context, dict(arguments), context.tool_call_id)
        return bool(await verdict if inspect.isawaitable(verdict) else verdict)

    return await host_functions.call(conversation.ctx, f"needs_approval of {tool.name}", work, host_functions.AS_JSON)


def _stored(result: Any) -> Any:
    """JSON values stay as they are. The model hears any other value as its `str`, as it does without Consigne."""
    parts = result if isinstance(result, list | tuple) else [result]
    if parts and all(isinstance(part, ToolOutputText | ToolOutputImage | ToolOutputFileContent) for part in parts):
        return to_jsonable_python(result, exclude_none=True)
    try:
        return result if encoding.loads(encoding.dumps(result)) == result else str(result)
    except ValueError:
        return str(result)
