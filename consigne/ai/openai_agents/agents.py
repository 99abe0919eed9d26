"""Copies of a run's agents, whose models, tools, guardrails and handoffs go through the journal."""

import inspect
from collections.abc import Callable
from copy import copy
from dataclasses import replace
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
from consigne.ai.openai_agents import private, tool_calls, traces
from consigne.ai.openai_agents.mcp_servers import TaskServer
from consigne.ai.openai_agents.model_calls import Insertions, JournalledModel, name_of

_HISTORY_KEPT_ELSEWHERE = ("session", "conversation_id", "auto_previous_response_id")
_PART_OF_THE_REQUEST = WebSearchTool | FileSearchTool | CodeInterpreterTool | ImageGenerationTool | ToolSearchTool


def check_tools(agent: Agent[Any]) -> None:
    for tool in agent.tools:
        if not isinstance(tool, FunctionTool | _PART_OF_THE_REQUEST):
            raise ValueError(
                f"The calls of {agent.name}'s {type(tool).__name__} cannot be journalled. "
                "Use a function tool, or give the agent an MCP server in mcp_servers."
            )


class _VerdictRecording:
    """How a guardrail's verdict goes into the journal."""

    def dump(self, result: Any) -> Any:
        return to_jsonable_python(vars(result), serialize_unknown=True)

    def load(self, stored: Any) -> Any:
        return (ToolGuardrailFunctionOutput if "behavior" in stored else GuardrailFunctionOutput)(**stored)


class _HandoffRecording:
    """Records that a handoff's callback has run, and the name of the agent that it chose."""

    def __init__(self, target: Agent[Any] | None) -> None:
        self._target = target

    def dump(self, result: Any) -> Any:
        if self._target is None:
            raise ValueError("it is an agent that the handoff chose by itself")
        return result.name

    def load(self, stored: Any) -> Any:
        return self._target


class JournalledAgents:
    """The agents of one run. The originals are left unchanged."""

    def __init__(self, conversation: Conversation, options: dict[str, Any]) -> None:
        """`options` are those of `Runner.run`."""
        if kept := next((name for name in _HISTORY_KEPT_ELSEWHERE if options.get(name)), None):
            raise TypeError(f"{kept}= cannot be used: each replay would add to that history. Use messageSend.")
        config = options.get("run_config") or RunConfig()
        self._conversation = conversation
        self._config = config = RunConfig(**config) if isinstance(config, dict) else config
        self.insertions = Insertions()
        self._agents: dict[int, tuple[Agent[Any], Agent[Any]]] = {}
        self._servers: dict[int, TaskServer] = {}
        self._tools: dict[int, tuple[FunctionTool, FunctionTool]] = {}
        journalled_config = replace(
            traces.configured(config, conversation),
            model=None,  # `_new_copy` gives the run's model to each agent, wrapped.
            input_guardrails=self._guardrails(config.input_guardrails),
            output_guardrails=self._guardrails(config.output_guardrails),
        )
        self.run_options: dict[str, Any] = options | {"run_config": journalled_config}
        """What to give `Runner.run` with one of the copies."""

    def copy_of(self, original: Agent[Any]) -> Agent[Any]:
        if id(original) not in self._agents:
            check_tools(original)
            self._agents[id(original)] = original, self._new_copy(original)
        return self._agents[id(original)][1]

    def original_of(self, agent: Agent[Any]) -> Agent[Any]:
        return next((original for original, copied in self._agents.values() if copied is agent), agent)

    def _guardrails(self, guardrails: list[Any] | None) -> list[Any]:
        copies = [copy(guardrail) for guardrail in guardrails or ()]
        for each in copies:
            each.name = each.get_name()
            each.guardrail_function = self._on_host(
                f"guardrail {each.name}", each.guardrail_function, _VerdictRecording()
            )
            if hasattr(each, "run_in_parallel"):
                each.run_in_parallel = False  # No effect may start while a guardrail can still stop the run.
        return copies

    def _new_copy(self, original: Agent[Any]) -> Agent[Any]:
        agent, chosen = copy(original), self._config.model or original.model
        model = chosen if isinstance(chosen, Model) else self._config.model_provider.get_model(chosen)
        if not self._conversation.is_nested:
            self._conversation.priced_models.add(name_of(model).name)
        agent.model = JournalledModel(self._conversation, model, self.insertions)
        agent.handoffs = [self._handoff(each) for each in original.handoffs]
        agent.input_guardrails = self._guardrails(original.input_guardrails)
        agent.output_guardrails = self._guardrails(original.output_guardrails)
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
        self._conversation.known_tools.add(tool.qualified_name)
        wrapped = (
            tool_calls.as_nested_run(self._conversation, tool, self._config)
            if private.agent_inside(tool)
            else tool_calls.as_call(self._conversation, tool)
        )
        wrapped.tool_input_guardrails = self._guardrails(tool.tool_input_guardrails)
        wrapped.tool_output_guardrails = self._guardrails(tool.tool_output_guardrails)
        if not private.mcp_server_name(tool):  # The SDK builds those anew at each turn.
            self._tools[id(tool)] = tool, wrapped
        return wrapped

    def _handoff(self, given: Agent[Any] | Handoff[Any, Any]) -> Handoff[Any, Any]:
        original = given if isinstance(given, Handoff) else handoff(given)
        target = private.target_of(original)
        invoke = self._on_host(original.tool_name, original.on_invoke_handoff, _HandoffRecording(target))

        async def hand_off(context: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
            return self.copy_of(await invoke(context, arguments))

        copied = copy(original)
        copied.on_invoke_handoff = hand_off
        return copied

    def _on_host(
        self, name: str, function: Callable[..., Any], recording: host_functions.Recording
    ) -> Callable[..., Any]:
        async def on_host(*args: Any) -> Any:
            async def work() -> Any:
                result = function(*args)
                return await result if inspect.isawaitable(result) else result

            return await host_functions.call(self._conversation.ctx, name, work, recording)

        on_host.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]  # The SDK checks it.
        return on_host
