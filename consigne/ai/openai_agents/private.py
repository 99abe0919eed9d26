"""The private names of the OpenAI Agents SDK that the adapter uses, each with the reason why no public one will do."""

from collections.abc import AsyncIterator, Callable
from copy import copy
from functools import wraps
from typing import Any

from agents import Agent, FunctionTool, Handoff, Model, RunResult
from agents.models import get_default_model
from agents.models._retry_runtime import provider_managed_retries_disabled
from agents.run import AgentRunner, get_default_agent_runner, set_default_agent_runner
from agents.tool import set_function_tool_failure_error_function
from agents.tracing.spans import SpanImpl
from agents.tracing.traces import TraceImpl
from openai._models import construct_type

__all__ = [
    # `agent.as_tool()` keeps its agent in a closure, so only the runner can swap in a journalled copy.
    "AgentRunner",
    # The client builds responses without validation, so `model_validate` would refuse those of a lax server.
    "construct_type",
    "get_default_agent_runner",
    "get_default_model",
    # The runner turns a client's retries off only under a retry policy, and only around its own call of the model.
    "provider_managed_retries_disabled",
    "set_default_agent_runner",
]


def raising_its_errors(tool: FunctionTool) -> FunctionTool:
    """By default a tool turns its errors into text, which does not say whether it had acted.

    The public way to stop that is an argument of `function_tool`, which would have to be added to every tool.
    """
    return set_function_tool_failure_error_function(copy(tool), None)


def refused_arguments(tool: FunctionTool, arguments: str) -> bool:
    """Whether the arguments do not fit the parameters of the tool's Python function, so that it cannot have started.

    The SDK raises the same class of error for bad arguments as a tool may raise after it has acted.
    """
    prepare = getattr(tool.on_invoke_tool, "prepare_arguments", None)
    prepared = prepare and prepare(arguments, tool.name)
    return bool(prepared and not (prepared.args or prepared.kwargs or prepared.unchanged))


def agent_inside(tool: FunctionTool) -> Agent[Any] | None:
    """The agent of a tool from `agent.as_tool()`. The tool's public origin has only that agent's name."""
    return tool._agent_instance if isinstance(tool._agent_instance, Agent) else None


def mcp_server_name(tool: FunctionTool) -> str | None:
    """The SDK shows a tool's origin only on the items of a finished call, and `trust_hints=` needs it before."""
    return tool._mcp_tool_binding[0] if tool._mcp_tool_binding else None


def target_of(handoff: Handoff[Any, Any]) -> Agent[Any] | None:
    """None if the handoff chooses its agent when it is invoked. A handoff's public fields have only the name."""
    target = handoff._agent_ref() if handoff._agent_ref else None
    return target if isinstance(target, Agent) else None


def url_of(model: Model) -> str | None:
    """The address decides whose prices apply, and a model does not expose its client."""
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
    """The caller must get its own agent back, and not the journalled copy. `last_agent` is read-only."""
    result._last_agent = agent


def skip_export(when: Callable[[Any], bool]) -> None:
    """Patches traces and spans for the whole process: one for which `when` is true gives the exporter nothing.

    A trace processor cannot hide anything from the other processors, and `set_trace_processors` would remove it.
    """

    def patch(owner: type, name: str) -> None:
        original = getattr(owner, name)

        @wraps(original)
        def before_it_is_queued(item: Any, *args: Any, **kwargs: Any) -> None:
            if when(item):
                vars(item)["export"] = lambda: None
            original(item, *args, **kwargs)

        setattr(owner, name, before_it_is_queued)

    patch(TraceImpl, "start")
    patch(SpanImpl, "finish")
