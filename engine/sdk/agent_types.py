"""Reads the types that an agent declares in its signature: `async def agent(ctx: Context[Input]) -> Outcome[Data]`."""

import inspect
from collections.abc import Callable
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from consigne.engine.sdk.outcomes import Outcome


def input_type_of(agent: Callable[..., Any]) -> Any:
    """The `Input` of the agent's `ctx: Context[Input]`, or None if it declares none."""
    context = next(iter(inspect.signature(agent).parameters), "")
    return _argument_of(_annotation(agent, context, "Context["))


def data_type_of(agent: Callable[..., Any]) -> Any:
    """The `Data` of the agent's `-> Outcome[Data]`, or None if it declares none."""
    returned = _annotation(agent, "return", "Outcome[")
    members = get_args(returned) if get_origin(returned) in (Union, UnionType) else (returned,)
    return next((_argument_of(member) for member in members if get_origin(member) is Outcome), None)


def _annotation(agent: Callable[..., Any], name: str, marker: str) -> Any:
    """Resolves a string annotation only if it contains `marker`. Others may use names that exist only for typing."""
    annotation = getattr(agent, "__annotations__", {}).get(name)
    if not isinstance(annotation, str):
        return annotation
    if marker not in annotation:
        return None

    def holder() -> None: ...

    holder.__annotations__ = {name: annotation}
    try:
        return get_type_hints(holder, inspect.unwrap(agent).__globals__, include_extras=True)[name]
    except NameError as error:
        raise TypeError(f"Define the type in {annotation} above the agent {agent.__name__}: {error}.") from None


def _argument_of(generic: Any) -> Any:
    argument = next(iter(get_args(generic)), None) if get_origin(generic) not in (Union, UnionType) else None
    return None if argument is Any else argument
