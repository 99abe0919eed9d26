"""Runs an agent of the OpenAI Agents SDK in a task."""

from typing import Any

from agents import Agent, FunctionTool, Handoff, Runner, RunResult

from consigne.ai import amendments, history
from consigne.ai.conversation import Conversation
from consigne.ai.effect_names import DeclaredTools
from consigne.ai.openai_agents import nested_runs, private, traces
from consigne.ai.openai_agents.agents import JournalledAgents, check_tools
from consigne.ai.options import Options
from consigne.ai.plain import wire
from consigne.ai.running import Adapter


class OpenAiAgentsAdapter(Adapter):
    deps_option = "context"
    io_advice = (
        "Hooks are agent code. There, take `task = consigne.ai.current_context()`, and use "
        "`await task.remember(name, function)` to read something once, `await task.call(tool, ...)` for an effect, or "
        "`await task.unrecorded(function)` if it is harmless to repeat."
    )

    def name_of(self, agent: Agent[Any]) -> str | None:
        return agent.name

    def description_of(self, agent: Agent[Any]) -> str | None:
        return agent.handoff_description

    def output_of(self, result: RunResult) -> Any:
        return result.final_output

    def check(self, agent: Agent[Any], options: Options) -> None:
        for each in _reachable(agent):
            check_tools(each)

    def tools_of(self, agent: Agent[Any], options: Options, run_options: dict[str, Any]) -> DeclaredTools:
        agents = _reachable(agent)
        tools = [tool for each in agents for tool in each.tools if isinstance(tool, FunctionTool)]
        # `as_tool` hides its own hooks, and a subclass may list other tools.
        may_find_more = (
            run_options.get("hooks")
            or any(map(private.agent_inside, tools))
            or any(
                type(each) is not Agent or each.mcp_servers or each.hooks or None in _handoff_targets(each)
                for each in agents
            )
        )
        return DeclaredTools({tool.qualified_name for tool in tools}, is_complete=not may_find_more)

    async def run(self, conversation: Conversation, agent: Agent[Any], prompt: Any, **options: Any) -> RunResult:
        options.setdefault("max_turns", None)  # The task's limits or ceiling bound it.
        agents = JournalledAgents(conversation, options)
        if isinstance(prompt, str):
            opening = await amendments.opening_messages(conversation, prompt)
            prompt = list(wire.from_core(opening, "responses")) if len(opening) > 1 else prompt
        result = await Runner.run(agents.copy_of(agent), prompt, **agents.run_options)
        if conversation.is_chat_turn:
            whole = wire.joined(wire.to_core(agents.insertions.into(result.to_input_list())))
            await history.keep(conversation, whole)
        private.set_last_agent(result, agents.original_of(result.last_agent))
        return result


def _reachable(agent: Agent[Any]) -> list[Agent[Any]]:
    """The agent, and those that it can reach by handoffs and `as_tool`."""
    reachable = [agent]
    for each in reachable:
        inner = [private.agent_inside(tool) for tool in each.tools if isinstance(tool, FunctionTool)]
        for target in *_handoff_targets(each), *inner:
            if target and not any(target is known for known in reachable):
                reachable.append(target)
    return reachable


def _handoff_targets(agent: Agent[Any]) -> list[Agent[Any] | None]:
    return [private.target_of(given) if isinstance(given, Handoff) else given for given in agent.handoffs]


nested_runs.install()
traces.install()
ADAPTER = OpenAiAgentsAdapter()
