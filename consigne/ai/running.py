"""Runs a Pydantic AI agent in a task."""

import secrets
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeVar

from pydantic_ai import AgentRunResult, UsageLimits, UserContent, _utils
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.durable_exec import replay_scope
from pydantic_ai.exceptions import FallbackExceptionGroup

from consigne import App, Context, Effect, Outcome
from consigne.ai.briefing import briefing
from consigne.ai.conversation import Conversation, Handling, current
from consigne.ai.durability import Durability
from consigne.ai.model_calls import ModelCallFailed
from consigne.ai.prices import Price
from consigne.engine import encoding

OutputT = TypeVar("OutputT")


def register(
    app: App,
    agent: AbstractAgent[Any, Any],
    *,
    name: str | None = None,
    input_type: Any = None,
    concurrency: int | None = None,
    **options: Any,
) -> None:
    """Makes `agent`, unchanged, a durable and amendable agent of `app`. It takes the options of `run`.

    Its output is the outcome: text is a synthesis, an `Outcome` is itself, and anything else is a deliverable's data.
    """
    if not (name := name or agent.name):
        raise ValueError("The agent has no name. Give it one: consigne.ai.register(app, agent, name='...').")

    async def converse(ctx: Context) -> Outcome:
        output = (await run(ctx, agent, **options)).output
        if isinstance(output, Outcome):
            return output
        if isinstance(output, str) or output is None:
            return Outcome.synthesis(output or "Done.")
        return Outcome.deliverable("Done.", data=output)

    converse.__doc__ = agent.description
    app.agent(name=name, input_type=input_type, amendable=True, concurrency=concurrency)(converse)


async def run(
    ctx: Context,
    agent: AbstractAgent[Any, OutputT],
    prompt: str | Sequence[UserContent] | None = None,
    *,
    stream: bool = True,
    effects: Mapping[str, Effect | Handling] | None = None,
    trust_hints: bool | Collection[str] = False,
    price: Price | None = None,
    **options: Any,
) -> AgentRunResult[OutputT]:
    """Runs `agent` on `prompt`, by default the task's request. No replay repeats a recorded request or tool call.

    `effects` goes by the names that the model sees. `trust_hints` names the MCP toolsets, by id, whose annotations
    may decide an effect. Other `options` are those of `Agent.run`. A model request that fails for good raises
    `Rejected`.
    """
    prompt = ctx.request if prompt is None else prompt
    # A changed prompt is another conversation; the same one twice is two conversations.
    subject = encoding.fingerprint(agent.name, prompt)
    id = await ctx.remember(f"conversation {subject}", lambda: secrets.token_hex(4))
    conversation = Conversation(ctx, id, effects or {}, trust_hints, price, briefing(ctx, prompt))

    options.setdefault("usage_limits", UsageLimits(request_limit=None))  # The task's own limits bound it.
    if Durability.from_agent(agent) is None:
        durability = Durability(stream=stream, model=options.get("model"))
        options["capabilities"] = [*options.get("capabilities", ()), durability]
    token = current.set(conversation)
    try:
        # A thread would hide from the engine that the run is busy, and finish in an order that no replay follows.
        with replay_scope(), _utils.disable_threads():
            result: AgentRunResult[OutputT] = await agent.run(prompt, **{"infer_name": False, **options})
            return result
    except (ModelCallFailed, FallbackExceptionGroup) as failure:
        last = failure.exceptions[-1] if isinstance(failure, FallbackExceptionGroup) else failure
        raise (last.__cause__ if isinstance(last, ModelCallFailed) and last.__cause__ else failure) from None
    finally:
        current.reset(token)
