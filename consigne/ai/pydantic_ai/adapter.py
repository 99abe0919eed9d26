"""Runs a Pydantic AI agent in a task."""

from typing import Any

from pydantic_ai import AgentRunResult, UsageLimits
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import ReinjectSystemPrompt
from pydantic_ai.durable_exec import replay_scope

from consigne.ai import history
from consigne.ai.conversation import Conversation
from consigne.ai.pydantic_ai import messages, model_errors, private, user_functions
from consigne.ai.pydantic_ai.durability import Durability
from consigne.ai.pydantic_ai.run_state import RunState, current_state
from consigne.ai.running import Adapter


class PydanticAiAdapter(Adapter):
    deps_option = "deps"

    def name_of(self, agent: AbstractAgent[Any, Any]) -> str | None:
        return agent.name

    def description_of(self, agent: AbstractAgent[Any, Any]) -> str | None:
        return agent.description

    def output_of(self, result: AgentRunResult[Any]) -> Any:
        return result.output

    async def run(
        self, conversation: Conversation, agent: AbstractAgent[Any, Any], prompt: Any, **options: Any
    ) -> AgentRunResult[Any]:
        options.setdefault("usage_limits", UsageLimits(request_limit=None))  # The task's limits or ceiling bound it.
        user_functions.intercept_hooks_of([agent.root_capability, *options.get("capabilities", ())])
        if conversation.history and options.get("message_history") is None:
            options["message_history"] = list(messages.from_core(conversation.history))
            options["capabilities"] = [*options.get("capabilities", ()), ReinjectSystemPrompt()]
        if Durability.from_agent(agent) is None:
            durability = Durability(stream=conversation.options.stream, model=options.get("model"))
            options["capabilities"] = [*options.get("capabilities", ()), durability]
        token = current_state.set(RunState(conversation))
        try:
            # A thread would hide from the engine that the run is busy, and finish in an order that no replay follows.
            with replay_scope(), private.disable_threads():
                result: AgentRunResult[Any] = await agent.run(prompt, **{"infer_name": False, **options})
            await history.keep(conversation, messages.to_core(result.new_messages()))
            return result
        except Exception as error:
            if recorded := model_errors.recorded_cause(error):
                raise recorded from None  # It names its call, so that `taskRetry` sends that request again.
            raise
        finally:
            current_state.reset(token)


ADAPTER = PydanticAiAdapter()
