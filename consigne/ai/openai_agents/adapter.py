"""Runs an agent of the OpenAI Agents SDK in a task."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from agents import Agent, Handoff, RunConfig, Runner, RunResult

from consigne.ai import amendments, history
from consigne.ai.conversation import Conversation, Options
from consigne.ai.messages import Message
from consigne.ai.openai_agents import private
from consigne.ai.openai_agents.agents import Journalled, check_tools
from consigne.ai.plain import wire
from consigne.ai.running import Adapter

_HISTORY_KEPT_ELSEWHERE = ("session", "conversation_id", "auto_previous_response_id")


class OpenAiAgentsAdapter(Adapter):
    deps_option = "context"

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
            for given in each.handoffs:
                target = private.target_of(given) if isinstance(given, Handoff) else given
                if target and not any(target is known for known in reachable):
                    reachable.append(target)

    async def run(self, conversation: Conversation, agent: Agent[Any], prompt: Any, **options: Any) -> RunResult:
        if kept := next((name for name in _HISTORY_KEPT_ELSEWHERE if options.get(name)), None):
            raise TypeError(f"{kept}= cannot be used: each replay would add to that history. Use messageSend.")
        config = options.pop("run_config", None) or RunConfig()
        config = RunConfig(**config) if isinstance(config, dict) else config
        agents = Journalled(conversation, config)
        options["run_config"] = replace(
            config,
            model=None,  # Each agent's copy has it.
            input_guardrails=agents.guardrails(config.input_guardrails),
            output_guardrails=agents.guardrails(config.output_guardrails),
        )
        options.setdefault("max_turns", None)  # The task's limits or ceiling bound it.
        earlier = 0
        if isinstance(prompt, str):
            opening = await amendments.opening(conversation, prompt)
            earlier = len(list(_items(conversation.history)))
            prompt = list(_items(opening)) if len(opening) > 1 else prompt
        result = await Runner.run(agents.agent(agent), prompt, **options)
        if result.interruptions:
            raise RuntimeError("A tool inside agent.as_tool() needs approval, which it cannot ask for. Use a handoff.")
        if conversation.is_chat_turn:
            await history.keep(conversation, _joined(wire.to_core(result.to_input_list()[earlier:])))  # type: ignore[arg-type]
        private.set_last_agent(result, agents.original_of(result.last_agent))
        return result


def _items(messages: Iterable[Message]) -> Iterator[dict[str, Any]]:
    for message in messages:
        if message.role == "tool":
            yield {"type": "function_call_output", "call_id": message.call_id, "output": message.text}
        elif message.text:
            yield {"role": message.role, "content": message.text}
        for call in message.calls:
            yield {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}


def _joined(messages: Iterable[Message]) -> list[Message]:
    """The SDK has an item for each call, and other frameworks need one message for all the calls of a response."""
    joined: list[Message] = []
    for message in messages:
        if joined and joined[-1].role == message.role == "assistant":
            earlier = joined.pop()
            message = Message("assistant", earlier.text + message.text, earlier.calls + message.calls)
        joined.append(message)
    return joined


ADAPTER = OpenAiAgentsAdapter()
