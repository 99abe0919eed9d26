"""Copies of a run's agents, whose models, tools, guardrails and handoffs go through the journal."""

import inspect
from collections.abc import Callable
from copy import copy
from typing import Any

from agents import (
    Agent,
    CodeInterpreterTool,
    FileSearchTool,
    FunctionTool,
    GuardrailFunctionOutput,
    Handoff,
    ImageGenerationTool,
    Model,
    RunConfig,
    RunContextWrapper,
    Tool,
    ToolGuardrailFunctionOutput,
    ToolSearchTool,
    WebSearchTool,
    handoff,
)
from pydantic_core import to_jsonable_python

from consigne.ai import host_functions
from consigne.ai.conversation import Conversation
from consigne.ai.openai_agents import private, tool_calls
from consigne.ai.openai_agents.mcp_servers import TaskServer
from consigne.ai.openai_agents.model_calls import Insertions, JournalledModel

_PART_OF_THE_REQUEST = WebSearchTool | FileSearchTool | CodeInterpreterTool | ImageGenerationTool | ToolSearchTool


def check_tools(agent: Agent[Any]) -> None:
    for tool in agent.tools:
        if not isinstance(tool, FunctionTool | _PART_OF_THE_REQUEST):
            raise ValueError(
                f"The calls of {agent.name}'s {type(tool).__name__} cannot be journalled. "
                "Use a function tool, or give the agent an MCP server in mcp_servers."
            )


class _Verdicts:
    """How a guardrail's verdict goes into the journal."""

    def dump(self, result: Any) -> Any:
        return to_jsonable_python(vars(result), serialize_unknown=True)

    def load(self, stored: Any) -> Any:
        return (ToolGuardrailFunctionOutput if "behavior" in stored else GuardrailFunctionOutput)(**stored)


class _Arrival:
    """Records that a handoff's callback has run."""

    def __init__(self, target: Agent[Any]) -> None:
        self._target = target

    def dump(self, result: Any) -> Any:
        return result.name

    def load(self, stored: Any) -> Any:
        return self._target


class Journalled:
    """The agents of one run. The originals are left unchanged."""

    def __init__(self, conversation: Conversation, config: RunConfig) -> None:
        self._conversation, self._config = conversation, config
        self._insertions = Insertions()
        self._agents: dict[int, tuple[Agent[Any], Agent[Any]]] = {}
        self._servers: dict[int, TaskServer] = {}
        self._tools: dict[int, tuple[FunctionTool, FunctionTool]] = {}

    def agent(self, original: Agent[Any]) -> Agent[Any]:
        if id(original) not in self._agents:
            check_tools(original)
            self._agents[id(original)] = original, self._copy_of(original)
        return self._agents[id(original)][1]

    def original_of(self, agent: Agent[Any]) -> Agent[Any]:
        return next((original for original, copied in self._agents.values() if copied is agent), agent)

    def guardrails(self, guardrails: list[Any] | None) -> list[Any]:
        copies = [copy(guardrail) for guardrail in guardrails or ()]
        for each in copies:
            each.name = each.get_name()
            each.guardrail_function = self._on_host(f"guardrail {each.name}", each.guardrail_function, _Verdicts())
            if hasattr(each, "run_in_parallel"):
                each.run_in_parallel = False  # No effect may start while a guardrail can still stop the run.
        return copies

    def _copy_of(self, original: Agent[Any]) -> Agent[Any]:
        agent, chosen = copy(original), self._config.model or original.model
        model = chosen if isinstance(chosen, Model) else self._config.model_provider.get_model(chosen)
        agent.model = JournalledModel(self._conversation, model, self._insertions)
        agent.handoffs = [self._handoff(each) for each in original.handoffs]
        agent.input_guardrails = self.guardrails(original.input_guardrails)
        agent.output_guardrails = self.guardrails(original.output_guardrails)
        agent.mcp_servers = [self._server(server).stand_in for server in original.mcp_servers]
        if callable(original.instructions):
            name = f"instructions of {original.name}"
            agent.instructions = self._on_host(name, original.instructions, host_functions.AS_JSON)

        async def get_all_tools(context: RunContextWrapper[Any]) -> list[Tool]:
            tools = await type(agent).get_all_tools(agent, context)
            return [self._tool(tool) if isinstance(tool, FunctionTool) else tool for tool in tools]

        vars(agent)["get_all_tools"] = get_all_tools
        return agent

    def _server(self, server: Any) -> TaskServer:
        if id(server) not in self._servers:
            self._servers[id(server)] = TaskServer(self._conversation.ctx, server)
        return self._servers[id(server)]

    def _tool(self, tool: FunctionTool) -> FunctionTool:
        if known := self._tools.get(id(tool)):
            return known[1]
        wrapped = tool_calls.journalled(self._conversation, tool)
        wrapped.tool_input_guardrails = self.guardrails(tool.tool_input_guardrails)
        wrapped.tool_output_guardrails = self.guardrails(tool.tool_output_guardrails)
        if not private.mcp_server_name(tool):  # The SDK builds those anew at each turn.
            self._tools[id(tool)] = tool, wrapped
        return wrapped

    def _handoff(self, given: Agent[Any] | Handoff[Any, Any]) -> Handoff[Any, Any]:
        original = given if isinstance(given, Handoff) else handoff(given)
        target = private.target_of(original)
        invoke = self._on_host(original.tool_name, original.on_invoke_handoff, _Arrival(target) if target else None)

        async def hand_off(context: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
            return self.agent(await invoke(context, arguments))

        copied = copy(original)
        copied.on_invoke_handoff = hand_off
        return copied

    def _on_host(
        self, name: str, function: Callable[..., Any], recording: host_functions.Recording | None
    ) -> Callable[..., Any]:
        async def on_host(*args: Any) -> Any:
            async def work() -> Any:
                result = function(*args)
                return await result if inspect.isawaitable(result) else result

            return await host_functions.call(self._conversation.ctx, name, work, recording)

        on_host.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]  # The SDK checks it.
        return on_host
