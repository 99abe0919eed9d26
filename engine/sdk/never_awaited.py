"""Lets a run notice the coroutine of a `ctx.call` or a `ctx.delegate` that agent code never awaits."""

from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, TypeVar, cast

from consigne.engine.sdk.definitions import Tool
from consigne.models.values import Effect

F = TypeVar("F", bound=Callable[..., Coroutine[Any, Any, Any]])


def describe(subject: object) -> str | None:
    """Names a call of this tool, or a delegation to this agent, for a message. None for a READ, which is harmless."""
    if isinstance(subject, Tool):
        return None if subject.effect is Effect.READ else f"its call of {subject.name}"
    return f"its delegation to {getattr(subject, 'agent_name', subject)}"


class _BoundStep(partial[Any]):
    """A `partial`, so that libraries such as tenacity still take it for a coroutine function."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        context = self.args[0]
        coroutine = self.func(context, *args, **kwargs)
        if description := describe(args[0] if args else kwargs.get("agent")):
            context._run.unawaited.coroutine_made(coroutine, description)
        return coroutine


class _Step:
    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method

    def __get__(self, context: object, owner: type) -> Any:
        return self._method if context is None else _BoundStep(self._method, context)


def noticed_if_never_awaited(method: F) -> F:
    """For a method of `Context` whose first argument is a tool or an agent."""
    return cast(F, _Step(method))
