"""LangGraph runs a node again from its start after each `interrupt()`. Each such run is a pass.

A step that an earlier pass took, such as a call or a model request, is not taken again: the pass gets its result.
"""

import asyncio
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from consigne import Context, Tool
from consigne.ai import host_functions
from consigne.ai.conversation import Conversation
from consigne.engine import encoding

_Steps = dict[str, deque[asyncio.Future[Any]]]


@dataclass
class Pass:
    conversation: Conversation
    """The conversation of the whole graph. Each agent inside the graph has its own, in `agents`."""
    parent: "Pass | None" = None
    """The pass of the node that runs this node's graph. The outermost pass stands for the run itself."""
    earlier: _Steps = field(default_factory=dict)
    """The outcomes of the previous pass's steps that this pass has not come to yet, by the step's fingerprint."""
    taken: _Steps = field(default_factory=lambda: defaultdict(deque))
    """The outcomes of this pass's steps, for the next pass."""
    agents: dict[str, Conversation] = field(default_factory=dict)
    """The conversations of the agents that this node runs, by their namespace."""

    def next(self) -> "Pass":
        return Pass(self.conversation, self.parent, self.taken)


current_pass: ContextVar[Pass | None] = ContextVar("consigne_langgraph_pass", default=None)
"""None outside a task, and inside a call, where a graph runs as it would without Consigne."""


def keep_steps_across_passes(ctx: Context) -> None:
    """Makes the methods of this one context return what they returned in the node's previous pass."""
    if not vars(ctx).get("_keeps_steps_across_passes"):
        vars(ctx)["_keeps_steps_across_passes"] = True
        for name in host_functions.CONTEXT_METHODS:
            if name != "unrecorded":
                setattr(ctx, name, _not_repeated(name, getattr(ctx, name)))


def _not_repeated(name: str, step: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    """Wraps a method of the context. It looks in the previous pass of this node, then of each node around it."""

    async def take(*args: Any, **kwargs: Any) -> Any:
        if (each := current_pass.get()) is None:
            return await step(*args, **kwargs)
        key = encoding.fingerprint(name, [_identity(argument) for argument in args], kwargs)
        outcome: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        found = None
        while each.parent and found is None:
            each.taken[key].append(outcome)
            queue = each.earlier.get(key)
            found, each = queue.popleft() if queue else None, each.parent
        try:
            if found is not None:
                await asyncio.wait([found])  # A branch of the earlier pass may still be running it.
            result = await step(*args, **kwargs) if found is None or found.cancelled() else found.result()
        except Exception as error:
            outcome.set_exception(error)
            outcome.exception()  # This stops asyncio from logging it, if no later pass reads it.
            raise
        except BaseException:
            outcome.cancel()
            raise
        outcome.set_result(result)
        return result

    return take


def _identity(argument: Any) -> Any:
    if isinstance(argument, Tool):
        return argument.name, argument.key
    return getattr(argument, "__qualname__", "") if callable(argument) else argument
