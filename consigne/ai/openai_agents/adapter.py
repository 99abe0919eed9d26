"""Runs an agent of the OpenAI Agents SDK in a task."""

from typing import Any

from agents import Agent, FunctionTool, Handoff, Runner, RunResult

from consigne.ai import amendments, history
from consigne.ai.conversation import Conversation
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
        reachable = [agent]
        for each in reachable:
            check_tools(each)
            targets = [private.target_of(given) if isinstance(given, Handoff) else given for given in each.handoffs]
            targets += [private.agent_inside(tool) for tool in each.tools if isinstance(tool, FunctionTool)]
            for target in targets:
                if target and not any(target is known for known in reachable):
                    reachable.append(target)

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


nested_runs.install()
traces.install()
ADAPTER = OpenAiAgentsAdapter()
