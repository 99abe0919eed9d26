"""Runs a Pydantic AI agent in a task."""

from typing import Any

from pydantic_ai import Agent, AgentRunResult, FunctionToolset, UsageLimits
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import ReinjectSystemPrompt

from consigne.ai import history
from consigne.ai.conversation import Conversation
from consigne.ai.effect_names import DeclaredTools
from consigne.ai.options import Options
from consigne.ai.pydantic_ai import durable_runs, messages, model_errors, spans, user_functions
from consigne.ai.pydantic_ai.run_state import RunState
from consigne.ai.running import Adapter


class PydanticAiAdapter(Adapter):
    deps_option = "deps"
    io_advice = (
        "Hooks, the methods of capabilities and tools with durable=False are agent code. There, take "
        "`task = consigne.ai.current_context()`, and use `await task.remember(name, function)` to read something once, "
        "`await task.call(tool, ...)` for an effect, or `await task.unrecorded(function)` if it is harmless to repeat. "
        "To ask a model, use `await agent.run(...)`, which is recorded."
    )

    def name_of(self, agent: AbstractAgent[Any, Any]) -> str | None:
        return agent.name

    def description_of(self, agent: AbstractAgent[Any, Any]) -> str | None:
        return agent.description

    def output_of(self, result: AgentRunResult[Any]) -> Any:
        return result.output

    def tools_of(self, agent: AbstractAgent[Any, Any], options: Options, run_options: dict[str, Any]) -> DeclaredTools:
        plain = [toolset for toolset in agent.toolsets if isinstance(toolset, FunctionToolset)]
        tools = {name: tool for toolset in plain for name, tool in toolset.tools.items()}
        may_find_more = (
            type(agent) is not Agent
            or len(plain) < len(agent.toolsets)
            or durable_runs.has_own_capabilities(agent)
            or not isinstance(agent.output_type, type)  # It may have an output function.
            or run_options.keys() & {"toolsets", "capabilities", "spec", "output_type"}
            # `prepare` may rename a tool, and one that is agent code may run another agent.
            or any(tool.prepare or tool.durable is False for tool in tools.values())
        )
        return DeclaredTools(set(tools), is_complete=not may_find_more)

    async def run(
        self, conversation: Conversation, agent: AbstractAgent[Any, Any], prompt: Any, **options: Any
    ) -> AgentRunResult[Any]:
        options.setdefault("usage_limits", UsageLimits(request_limit=None))  # The task's limits or ceiling bound it.
        if conversation.history and options.get("message_history") is None:
            options["message_history"] = list(messages.from_core(conversation.history))
            options["capabilities"] = [*(options.get("capabilities") or ()), ReinjectSystemPrompt()]
        try:
            result = await durable_runs.run(RunState(conversation), agent, prompt, **options)
        except Exception as error:
            if recorded := model_errors.recorded_cause(error):
                raise recorded from None  # It names its call, so that `taskRetry` sends that request again.
            raise
        await history.keep(conversation, messages.to_core(result.all_messages()))
        return result


spans.install()
user_functions.install()
durable_runs.journal_nested_runs()
ADAPTER = PydanticAiAdapter()
