"""An agent's instructions, validators, history processors and prepare functions, which may read the outside world.

Pydantic AI has no hook around them, so `private.intercept_user_functions` wraps the places that call them. Outside a
task, the wrappers only pass the call on.

Hooks are not among them. A hook often works by changing `deps` or its arguments, which a replay needs too, so it is
agent code and may do no I/O.
"""

from collections.abc import Awaitable, Callable
from copy import copy
from dataclasses import dataclass
from typing import Any

from pydantic_ai import ModelRetry, RunContext, RunUsage, ToolDefinition
from pydantic_ai.durable_exec import JSON_CODEC
from pydantic_ai.messages import InstructionPart, ModelMessage

from consigne.ai import host_functions, steps
from consigne.ai.pydantic_ai import output_functions, private
from consigne.ai.pydantic_ai.run_state import state_of_agent_code
from consigne.engine import encoding
from consigne.engine.sdk.signature import name_of

_Work = Callable[[], Awaitable[Any]]


@dataclass
class _TypedRecording:
    type: Any

    def dump(self, result: Any) -> Any:
        return JSON_CODEC.dump(self.type, result)

    def load(self, stored: Any) -> Any:
        return JSON_CODEC.load(self.type, stored)


@dataclass
class _ValidatorRecording:
    """Records a validator's result. It nearly always has the type of the output that the validator was given."""

    output_type: Any

    def dump(self, result: Any) -> Any:
        codec = encoding.codec(self.output_type)
        if type(result) is self.output_type:
            return codec.encode(result)
        return {"of another type": encoding.codec(Any).encode(result)}

    def load(self, stored: Any) -> Any:
        if isinstance(stored, dict):
            return encoding.codec(Any).decode(stored["of another type"])
        return encoding.codec(self.output_type).decode(stored)


@dataclass
class _HistoryRecording:
    """Messages that the processor left as they were are stored as ranges, so storage grows in step with the turns."""

    given: list[ModelMessage]

    def dump(self, result: list[ModelMessage]) -> Any:
        places, stored = {id(message): place for place, message in enumerate(self.given)}, list[Any]()
        for message in result:
            if (place := places.get(id(message))) is None:
                stored.append(JSON_CODEC.dump(ModelMessage, message))
            elif stored and isinstance(stored[-1], list) and stored[-1][1] == place:
                stored[-1][1] += 1
            else:
                stored.append([place, place + 1])
        return stored

    def load(self, stored: Any) -> list[ModelMessage]:
        pieces = (self.given[slice(*s)] if isinstance(s, list) else [JSON_CODEC.load(ModelMessage, s)] for s in stored)
        return [message for piece in pieces for message in piece]


@dataclass
class _ResultWithUsage:
    """Records a function's result or `ModelRetry`, and the usage of any agent that it ran with `usage=ctx.usage`."""

    value: host_functions.Recording
    usage: RunUsage

    def dump(self, ending: tuple[Any, RunUsage | None]) -> Any:
        result, spent = ending
        stored = {"retry": result.message} if isinstance(result, ModelRetry) else {"result": self.value.dump(result)}
        return stored | ({"usage": JSON_CODEC.dump(RunUsage, spent)} if spent else {})

    def load(self, stored: Any) -> tuple[Any, RunUsage | None]:
        if spent := JSON_CODEC.load(RunUsage, stored["usage"]) if "usage" in stored else None:
            self.usage.incr(spent)
        return ModelRetry(stored["retry"]) if "retry" in stored else self.value.load(stored["result"]), spent


async def _run_recorded(
    role: str, function: Any, run: RunContext[Any], work: _Work, value: host_functions.Recording
) -> Any:
    """Runs a function that may read from the outside world. If it does, its result is recorded."""
    if (state := state_of_agent_code()) is None:
        return await work()

    async def ending() -> tuple[Any, RunUsage | None]:
        before = copy(run.usage)
        try:
            result = await work()
        except ModelRetry as retry:
            result = retry
        return result, None if run.usage.requests == before.requests else run.usage - before

    ctx = state.conversation.ctx
    counted = steps.requests_made(ctx)
    result, spent = await host_functions.call(
        ctx, f"{role} {name_of(function)}", ending, _ResultWithUsage(value, run.usage)
    )
    if spent and counted == steps.requests_made(ctx):  # Otherwise it used `consigne.ai.run`, which has counted it.
        await ctx.record_usage(spent.total_tokens, spent.cost or 0)
    if isinstance(result, ModelRetry):
        raise result
    return result


class _Interceptor(private.UserFunctions):
    def prompt(self, function: Any, run: RunContext[Any], work: _Work) -> Awaitable[Any]:
        return _run_recorded("instructions", function, run, work, _TypedRecording(str | InstructionPart | None))

    def validator(self, function: Any, run: RunContext[Any], output: Any, work: _Work) -> Awaitable[Any]:
        return _run_recorded("validator", function, run, work, _ValidatorRecording(type(output)))

    def history(self, function: Any, run: RunContext[Any], messages: list[ModelMessage], work: _Work) -> Awaitable[Any]:
        return _run_recorded("history processor", function, run, work, _HistoryRecording(list(messages)))

    def prepare(self, function: Any, run: RunContext[Any], work: _Work) -> Awaitable[Any]:
        return _run_recorded(
            "prepare", function, run, work, _TypedRecording(list[ToolDefinition] | ToolDefinition | bool | None)
        )

    def output(
        self, function: Any, run: RunContext[Any], arguments: dict[str, Any], call: Callable[..., Awaitable[Any]]
    ) -> Awaitable[Any]:
        return output_functions.call(function, run, arguments, call)


def install() -> None:
    private.intercept_user_functions(_Interceptor())
