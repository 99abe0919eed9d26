"""Agents that are run inside another's run: by `agent.as_tool()`, a hook, a function tool or a guardrail.

They all start through the SDK's default runner, which is replaced here. Outside a task it only passes the run on.
"""

from collections.abc import Sequence
from typing import Any

from agents import Agent, AgentsException, Model, ModelResponse, RunResult, RunResultStreaming

from consigne.ai import model_requests, prices, steps
from consigne.ai.conversation import Conversation, current
from consigne.ai.openai_agents import model_calls, private
from consigne.ai.openai_agents.agents import JournalledAgents
from consigne.ai.prices import ModelName


def install() -> None:
    private.set_default_agent_runner(_Runner(private.get_default_agent_runner()))


class _Runner(private.AgentRunner):
    def __init__(self, wrapped: private.AgentRunner) -> None:
        self._wrapped = wrapped

    async def run(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResult:
        conversation = current.get(None)
        if conversation is None or isinstance(starting_agent.model, model_calls.JournalledModel):
            return await self._wrapped.run(starting_agent, input, **options)
        if not steps.is_replayed_code(conversation.ctx):
            return await self._run_metered(conversation, starting_agent, input, options)
        agents = JournalledAgents(conversation.nested(starting_agent.name), options)
        result = await self._wrapped.run(agents.copy_of(starting_agent), input, **agents.run_options)
        private.set_last_agent(result, agents.original_of(result.last_agent))
        return result

    def run_streamed(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResultStreaming:
        conversation = current.get(None)
        if conversation is None or not steps.is_replayed_code(conversation.ctx):
            return self._wrapped.run_streamed(starting_agent, input, **options)
        agents = JournalledAgents(conversation.nested(starting_agent.name), options)
        return self._wrapped.run_streamed(agents.copy_of(starting_agent), input, **agents.run_options)

    def run_sync(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResult:
        return self._wrapped.run_sync(starting_agent, input, **options)

    async def _run_metered(self, conversation: Conversation, agent: Agent[Any], input: Any, options: Any) -> RunResult:
        """Runs an agent inside a tool or a guardrail. That result is recorded whole, so this records only the usage."""
        if model_requests.usage_is_recorded.get():
            return await self._wrapped.run(agent, input, **options)
        token = model_requests.usage_is_recorded.set(True)
        try:
            result = await self._wrapped.run(agent, input, **options)
        except AgentsException as error:
            _record_usage(conversation, agent, error.run_data.raw_responses if error.run_data else ())
            raise
        finally:
            model_requests.usage_is_recorded.reset(token)
        _record_usage(conversation, agent, result.raw_responses)
        return result


def _record_usage(conversation: Conversation, agent: Agent[Any], responses: Sequence[ModelResponse]) -> None:
    given = agent.model or private.get_default_model()
    model = model_calls.name_of(given) if isinstance(given, Model) else ModelName(given, "openai")
    for usage in filter(None, (model_calls.usage_of(response.usage) for response in responses)):
        cost = prices.cost(model, usage, conversation.inherited_price_of(model))
        steps.record_usage_on_host(conversation.ctx, usage.tokens, cost or 0, str(model))
