"""The private names of the OpenAI Agents SDK that the adapter uses."""

from collections.abc import AsyncIterator, Callable
from copy import copy
from typing import Any

from agents import Agent, FunctionTool, Handoff, Model, RunResult
from agents.models._retry_runtime import provider_managed_retries_disabled
from agents.tool import set_function_tool_failure_error_function
from openai._models import construct_type

__all__ = ["construct_type", "provider_managed_retries_disabled"]


def raising_its_errors(tool: FunctionTool) -> FunctionTool:
    """By default a tool turns its errors into text, which does not say whether it had acted."""
    return set_function_tool_failure_error_function(copy(tool), None)


def refused_arguments(tool: FunctionTool, arguments: str) -> bool:
    """Whether the tool is a Python function whose parameters they do not fit, so that it cannot have started."""
    prepare = getattr(tool.on_invoke_tool, "prepare_arguments", None)
    prepared = prepare and prepare(arguments, tool.name)
    return bool(prepared and not (prepared.args or prepared.kwargs or prepared.unchanged))


def mcp_server_name(tool: FunctionTool) -> str | None:
    return tool._mcp_tool_binding[0] if tool._mcp_tool_binding else None


def target_of(handoff: Handoff[Any, Any]) -> Agent[Any] | None:
    """None if the handoff chooses its agent when it is invoked."""
    target = handoff._agent_ref() if handoff._agent_ref else None
    return target if isinstance(target, Agent) else None


def url_of(model: Model) -> str | None:
    return str(client.base_url) if (client := getattr(model, "_client", None)) else None


def reporting_chat_chunks(model: Model, report: Callable[[Any], None]) -> Model:
    """A copy that reports each chat completion or chunk that it reads, since the SDK drops their finish reason."""
    if (fetch := getattr(model, "_fetch_response", None)) is None:
        return model

    async def reported(stream: Any) -> AsyncIterator[Any]:
        try:
            async for chunk in stream:
                report(chunk)
                yield chunk
        finally:
            await (getattr(stream, "aclose", None) or stream.close)()

    async def fetching(*args: Any, **kwargs: Any) -> Any:
        fetched = await fetch(*args, **kwargs)
        if isinstance(fetched, tuple):
            return fetched[0], reported(fetched[1])
        if hasattr(fetched, "choices"):
            report(fetched)
        return fetched

    observed = copy(model)
    vars(observed)["_fetch_response"] = fetching
    return observed


def set_last_agent(result: RunResult, agent: Agent[Any]) -> None:
    result._last_agent = agent
