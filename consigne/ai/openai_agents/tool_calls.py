"""The SDK's function tools, which include those of MCP servers, as the core's calls."""

import asyncio
import inspect
from copy import copy
from typing import Any

from agents import FunctionTool, ModelBehaviorError, ToolOutputFileContent, ToolOutputImage, ToolOutputText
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


def journalled(conversation: Conversation, tool: FunctionTool) -> FunctionTool:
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
                    tool_calls.check_arguments(arguments, tool.params_json_schema)  # It can name the argument.
                    raise CorrectionNeeded(str(error)) from None
                if server and isinstance(error.__cause__, Rejected):  # The SDK wraps it.
                    raise error.__cause__ from None
                raise

        async def needs_approval() -> bool:
            verdict: Any = tool.needs_approval(context, dict(proposed), context.tool_call_id)  # type: ignore[operator]
            return bool(await verdict if inspect.isawaitable(verdict) else verdict)

        proposed, approval = tool_calls.parsed_arguments(text), tool.needs_approval
        if callable(approval):
            name = f"needs_approval of {tool.name}"
            approval = await host_functions.call(conversation.ctx, name, needs_approval, host_functions.AS_JSON)
        return await tool_calls.call(
            conversation,
            tool.qualified_name,
            proposed,
            execute,
            hinted=hinted,
            needs_approval=approval,
            schema=tool.params_json_schema,
        )

    async def invoke(context: ToolContext[Any], text: str) -> Any:
        result = await tool_calls.answer(conversation, call(context, text))
        return result.text if result.note else result.value

    wrapped = copy(raising)
    wrapped.name, wrapped.on_invoke_tool = legal_name(tool.name), invoke
    wrapped.needs_approval, wrapped.timeout_seconds = False, None  # Both now apply inside the call.
    return wrapped


def _stored(result: Any) -> Any:
    """JSON values stay as they are. The model hears any other value as its `str`, as it does without Consigne."""
    parts = result if isinstance(result, list | tuple) else [result]
    if parts and all(isinstance(part, ToolOutputText | ToolOutputImage | ToolOutputFileContent) for part in parts):
        return to_jsonable_python(result, exclude_none=True)
    try:
        return result if encoding.loads(encoding.dumps(result)) == result else str(result)
    except ValueError:
        return str(result)
