"""Runs a Pydantic AI agent with its requests and tool calls journalled, also when a hook of another agent runs it."""

from dataclasses import replace
from functools import wraps
from typing import Any

from pydantic_ai import Agent, AgentRunResult
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities.abstract import leaf_capabilities
from pydantic_ai.durable_exec import replay_scope

from consigne.ai import host_functions
from consigne.ai.conversation import Conversation, current
from consigne.ai.pydantic_ai import private, user_functions
from consigne.ai.pydantic_ai.durability import Durability
from consigne.ai.pydantic_ai.run_state import RunState, current_state
from consigne.engine import encoding

_BUILT_IN_CAPABILITIES = {type(each) for each in leaf_capabilities(Agent().root_capability)}
"""Every agent has these."""


async def run(state: RunState, agent: AbstractAgent[Any, Any], prompt: Any, **options: Any) -> AgentRunResult[Any]:
    """`options` are those of `Agent.run`."""
    root = private.root_capability_of(agent)
    added = list(options.get("capabilities") or ())
    user_functions.intercept_hooks_of([root, *added])
    if Durability.from_agent(agent) is None:
        has_own = any(type(each) not in _BUILT_IN_CAPABILITIES for each in leaf_capabilities(root))
        durability = Durability(
            stream=state.conversation.options.stream,
            model=options.get("model"),
            has_other_capabilities=bool(has_own or added or options.get("spec")),
        )
        options["capabilities"] = [*added, durability]
    token = current_state.set(state)
    try:
        # A thread would hide from the engine that the run is busy, and finish in an order that no replay follows.
        with replay_scope(), private.disable_threads():
            result: AgentRunResult[Any] = await agent.run(prompt, **{"infer_name": False, **options})
        return result
    finally:
        current_state.reset(token)


@host_functions.as_agent_code
async def _run_for_hook(agent: AbstractAgent[Any, Any], user_prompt: Any = None, **options: Any) -> AgentRunResult[Any]:
    """Every replay runs a hook again, so an agent that the hook runs gets a journalled conversation of its own.

    That conversation is known by where it comes in the outer one. Its prompt would not do: a hook often builds it from
    the messages, whose timestamps differ in each replay.
    """
    outer_state = current_state.get()
    outer = outer_state.conversation
    place = encoding.fingerprint(outer.id, outer.requests, agent.name)
    outer_state.runs_in_hooks[place] += 1
    # The outer agent's price and limits on requests are those of its own model.
    own_options = replace(outer.options, stream=False, price=None, model_rate=None, model_concurrency=None)
    conversation = Conversation(outer.ctx, f"{place}-{outer_state.runs_in_hooks[place]}", own_options)
    token = current.set(conversation)
    try:
        return await run(RunState(conversation, hears_amendments=False), agent, user_prompt, **options)
    finally:
        current.reset(token)


def _is_in_hook() -> bool:
    return host_functions.is_in_unrecorded_function() and current_state.get(None) is not None


def _intercept_runs_in_hooks() -> None:
    """Patches Pydantic AI for the whole process. Outside the hooks of a task, the patches only pass the call on."""
    plain_run, plain_iter = AbstractAgent.run, Agent.iter

    @wraps(plain_run)
    async def run(*args: Any, **kwargs: Any) -> Any:
        return await (_run_for_hook if _is_in_hook() else plain_run)(*args, **kwargs)

    @wraps(plain_iter)
    def iter(*args: Any, **kwargs: Any) -> Any:
        if _is_in_hook():
            raise RuntimeError(
                "A hook streams or iterates over another agent, and every replay would pay for its requests again. "
                "Use `await agent.run(...)` there, which is recorded."
            )
        return plain_iter(*args, **kwargs)

    AbstractAgent.run, Agent.iter = run, iter  # type: ignore[method-assign]


_intercept_runs_in_hooks()
