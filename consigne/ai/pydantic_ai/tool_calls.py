"""Makes each tool call of a Pydantic AI agent a journalled call."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError
from pydantic_ai import ModelRetry, RunContext, RunUsage, ToolDefinition
from pydantic_ai.durable_exec import JSON_CODEC, ToolsetCallToolId
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ToolCallPart

from consigne import Effect, Rejected, current_call
from consigne.ai import tool_calls
from consigne.ai.pydantic_ai import spans
from consigne.ai.pydantic_ai.run_state import RunState
from consigne.ai.pydantic_ai.units import DurableUnit
from consigne.ai.sessions import Session
from consigne.ai.tool_calls import CorrectionNeeded, ToolError
from consigne.engine.errors import TimedOut

_Work = Callable[[Any], Awaitable[Any]]
_PLAIN_RETURN: dict[str, Any] = {"kind": "tool_return", "content_file_digests": []}
"""Pydantic AI's record of a tool that only returned a value. The journal stores just that value."""
_ENVELOPE = "$pydanticAi"
"""The key under which the journal stores any other record, whole."""
_CORRECTION_IN_FIRST_RELEASE = "The tool asks for a corrected call: "
"""Release 0.1.0 stored no class with an error, so this prefix is part of its journals' format."""


@dataclass
class _Observed:
    """Facts about one try of a call that Pydantic AI's record of it leaves out."""

    started: bool = False
    """The arguments passed validation, so the tool itself was called."""
    timed_out: bool = False


# A toolset knows a tool by its own name; the model, `effects=` and the journal know it with any prefix.
_chosen: ContextVar[tuple[ToolCallPart, ToolDefinition]] = ContextVar("consigne_tool_call")
_observed: ContextVar[_Observed] = ContextVar("consigne_tool_observed")


async def execute(
    state: RunState, chosen: ToolCallPart, definition: ToolDefinition, run: Callable[[], Awaitable[Any]]
) -> Any:
    """Runs the call that the model chose, whether its tool is journalled or is agent code."""
    token = _chosen.set((chosen, definition))
    try:
        with spans.tool_call(state.conversation.ctx, chosen.tool_call_id):
            tool_calls.refuse_if_outdated(state.conversation)
            return await run()
    except tool_calls.TOLD_TO_MODEL as error:
        raise ToolFailed(tool_calls.explain(state.conversation, error)) from error
    finally:
        _chosen.reset(token)


async def call(state: RunState, id: ToolsetCallToolId, work: _Work, params: Any, server: Session | None) -> Any:
    """Pydantic AI's record of the call's outcome. `server` is the session of the tool's MCP toolset, if any."""
    conversation, (chosen, definition) = state.conversation, _chosen.get()
    proposed = chosen.args_as_dict()
    # A dynamic toolset hides the MCP toolsets that it makes, but their tools carry this key.
    remote = id.toolset_kind == "mcp" or "annotations" in (definition.metadata or {})
    hints = None if remote and not conversation.options.trusts(id.toolset_id) else definition.annotations

    async def run_tool(arguments: dict[str, Any]) -> Any:
        if remote:
            tool_calls.check_arguments(arguments, definition.parameters_json_schema)
        given = params if arguments == proposed else _with_arguments(params, arguments)
        _observed.set(observed := _Observed())
        async with AsyncExitStack() as stack:
            if server:
                await server.enter_for_call(stack)
            spent: list[RunUsage] = []
            outcome = await metered(given.ctx, lambda run: work(replace(given, ctx=run)), spent.append)
            if spent:
                outcome["usage_delta"] = JSON_CODEC.dump(RunUsage, spent[0])
            return _stored(outcome, observed, remote)

    try:
        with DurableUnit() as unit:
            result = await tool_calls.call(
                conversation,
                definition.name,
                proposed,
                lambda arguments: unit.run(run_tool, arguments),
                hinted=tool_calls.hinted_effect(hints.read_only, hints.idempotent) if hints else Effect.EXTERNAL,
                needs_approval=chosen.tool_call_id in state.needing_approval,
                schema=definition.parameters_json_schema,
            )
    except CorrectionNeeded as correction:
        return correction.detail or {"kind": "model_retry", "message": str(correction)}
    except Rejected as rejection:
        if conversation.begun_by_first_release and str(rejection).startswith(_CORRECTION_IN_FIRST_RELEASE):
            return {"kind": "model_retry", "message": str(rejection).removeprefix(_CORRECTION_IN_FIRST_RELEASE)}
        raise
    stored = result.value
    outcome = stored[_ENVELOPE] if _is_envelope(stored) else {**_PLAIN_RETURN, "result": stored}
    if usage := outcome.pop("usage_delta", None):
        params.ctx.usage.incr(JSON_CODEC.load(RunUsage, usage))  # So `usage_limits` count it, in a replay too.
    if result.note and outcome["kind"] == "tool_return":
        outcome["result"] = {"note": result.note, "result": outcome["result"]}
    return outcome


async def observe(calling: Awaitable[Any]) -> Any:
    """Goes around a toolset's `call_tool`, whose errors Pydantic AI reduces to their text."""
    observed = _observed.get(None) or _Observed()
    observed.started = True
    try:
        return await calling
    except ModelRetry as retry:
        observed.timed_out = isinstance(retry.__context__, TimeoutError) and retry.__cause__ is None
        raise


async def metered(run: RunContext[Any], work: _Work, on_spent: Callable[[RunUsage], None]) -> Any:
    """Runs `work`, and records the usage of any agent that it runs with `usage=ctx.usage`."""
    before, own = copy(run.usage), copy(run)
    own.usage = copy(before)  # Parallel calls must not count each other's.
    try:
        return await work(own)
    finally:
        if own.usage != before:
            on_spent(spent := own.usage - before)
            await current_call().record_usage(tokens=spent.total_tokens, cost=spent.cost or 0)


def _with_arguments(params: Any, arguments: dict[str, Any]) -> Any:
    """A reviewer's arguments are validated as the model's were. A dynamic toolset does so when it is called."""
    try:
        if tool := getattr(params, "tool", None):
            arguments = tool.args_validator.validate_python(arguments, context=params.ctx.validation_context)
    except ValidationError as error:
        raise Rejected(f"The arguments that the call was approved with are invalid: {error}") from None
    return replace(params, tool_args=arguments)


def _is_envelope(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {_ENVELOPE}


def _stored(outcome: dict[str, Any], observed: _Observed, remote: bool) -> Any:
    """What the journal stores for Pydantic AI's record of a call. If the record is of an error, this raises it.

    A plain result is stored by itself, in the form in which a person would give it to `callVerify`.

    Pydantic AI turns a timeout and every MCP error, a lost connection included, into an invitation to call again.
    Only invalid arguments, and a `ModelRetry` that a local tool raised by itself, say that nothing happened.
    """
    match outcome:
        case {"result": result, **rest} if _PLAIN_RETURN | rest == _PLAIN_RETURN and not _is_envelope(result):
            return result
        case {"kind": "model_retry" | "tool_failed", "message": text} if remote or observed.timed_out:
            raise TimedOut(text)  # The tool may even be running still, so a probe that finds nothing proves nothing.
        case {"kind": "model_retry", "message": message}:
            raise CorrectionNeeded(message, outcome)
        case {"kind": "tool_failed", "message": message}:
            raise ToolError(message)
        case {"kind": "validation_error", "title": title, "errors": errors}:
            message = f"Invalid {title}: {'; '.join(error['msg'] for error in errors)}"
            raise ToolError(message) if observed.started else CorrectionNeeded(message, outcome)
    return {_ENVELOPE: outcome}
