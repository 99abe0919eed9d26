"""Runs a Pydantic AI agent with its requests and tool calls journalled, also when a hook of another agent runs it."""

from functools import wraps
from typing import Any

from pydantic_ai import Agent, AgentRunResult
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities.abstract import leaf_capabilities
from pydantic_ai.durable_exec import replay_scope

from consigne.ai.conversation import current
from consigne.ai.pydantic_ai import private
from consigne.ai.pydantic_ai.durability import Durability
from consigne.ai.pydantic_ai.run_state import RunState, current_state, state_of_agent_code

_BUILT_IN_CAPABILITIES = {type(each) for each in leaf_capabilities(Agent().root_capability)}
"""Every agent has these."""


def has_own_capabilities(agent: AbstractAgent[Any, Any]) -> bool:
    leaves = leaf_capabilities(private.root_capability_of(agent))
    return any(type(each) not in _BUILT_IN_CAPABILITIES for each in leaves)


async def run(state: RunState, agent: AbstractAgent[Any, Any], prompt: Any, **options: Any) -> AgentRunResult[Any]:
    """`options` are those of `Agent.run`."""
    added = list(options.get("capabilities") or ())
    if Durability.from_agent(agent) is None:
        durability = Durability(
            stream=state.conversation.options.stream,
            model=options.get("model"),
            has_other_capabilities=bool(has_own_capabilities(agent) or added or options.get("spec")),
        )
        options["capabilities"] = [*added, durability]
    state.is_starting = True
    token = current_state.set(state)
    try:
        # A thread would hide from the engine that the run is busy, and finish in an order that no replay follows.
        with replay_scope(), private.disable_threads():
            result: AgentRunResult[Any] = await agent.run(prompt, **{"infer_name": False, **options})
        return result
    finally:
        current_state.reset(token)


async def _run_nested(agent: AbstractAgent[Any, Any], user_prompt: Any = None, **options: Any) -> AgentRunResult[Any]:
    """Every replay runs a hook again, so an agent that the hook runs gets a journalled conversation of its own.

    That conversation is known by where it comes in the outer one. Its prompt would not do: a hook often builds it from
    the messages, whose timestamps differ in each replay.
    """
    conversation = current.get().nested(agent.name, price=None)  # The outer agent's price is that of its own model.
    token = current.set(conversation)
    try:
        return await run(RunState(conversation), agent, user_prompt, **options)
    finally:
        current.reset(token)


def journal_nested_runs() -> None:
    """Patches `Agent.run` for the whole process. Outside the agent code of a task, the patch only passes the call on.

    A capability sees only the runs of its own agent, so no public hook can tell that a hook has started another.
    """
    plain_run = AbstractAgent.run

    @wraps(plain_run)
    async def run(agent: AbstractAgent[Any, Any], *args: Any, **kwargs: Any) -> Any:
        state = state_of_agent_code()
        if state and not state.is_starting:
            return await _run_nested(agent, *args, **kwargs)
        if state:
            state.is_starting = False
        return await plain_run(agent, *args, **kwargs)

    AbstractAgent.run = run  # type: ignore[method-assign,assignment]
