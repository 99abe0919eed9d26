"""Each tool call is a journalled call, and each error goes back to the model with its outcome."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import replace
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from pydantic_ai import ModelRetry, ToolDefinition
from pydantic_ai.durable_exec import ToolsetCallToolId
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.tools import ToolAnnotations
from pydantic_ai.toolsets import AbstractToolset
from referencing import Registry

from consigne import Declined, DelegationFailed, Effect, EffectUnknown, Rejected, WaitExpired, current_call
from consigne.ai import units
from consigne.ai.conversation import Conversation
from consigne.engine.errors import AlreadyHappened, TimedOut

_Work = Callable[[Any], Awaitable[Any]]
_PLAIN: dict[str, Any] = {"kind": "tool_return", "content_file_digests": []}
_ENVELOPE = "$pydanticAi"
_CORRECT = "The tool asks for a corrected call: "

# A toolset knows a tool by its own name; the model, `effects=` and the journal know it with any prefix.
_chosen: ContextVar[tuple[ToolCallPart, ToolDefinition]] = ContextVar("consigne_tool_call")


class ToolError(Exception):
    """A tool reported a failure that does not prove that nothing happened."""


async def execute(
    conversation: Conversation, chosen: ToolCallPart, definition: ToolDefinition, run: Callable[[], Awaitable[Any]]
) -> Any:
    """Runs the call that the model chose, whether its tool is journalled or is agent code."""
    if conversation.outdated:
        raise ToolFailed("Not run: the request has been amended since. Call the tool again if it is still needed.")
    token = _chosen.set((chosen, definition))
    try:
        return await run()
    except Declined as refusal:
        raise ToolFailed(f"Rejected, nothing happened. A person declined it: {refusal}") from refusal
    except AlreadyHappened as earlier:
        raise ToolFailed(str(earlier)) from earlier
    except Rejected as rejection:
        if str(rejection).startswith(_CORRECT):
            raise ModelRetry(str(rejection).removeprefix(_CORRECT)) from rejection
        raise ToolFailed(f"Rejected, nothing happened: {rejection}") from rejection
    except EffectUnknown as doubt:
        conversation.doubts[str(doubt.step_id)] = doubt
        raise ToolFailed(
            f"Effect unknown: call {doubt.step_id} may or may not have taken effect. Assume neither until it is "
            f"verified. {doubt}"
        ) from doubt
    except (WaitExpired, DelegationFailed) as error:
        raise ToolFailed(str(error)) from error
    finally:
        _chosen.reset(token)


async def call(
    conversation: Conversation, id: ToolsetCallToolId, work: _Work, params: Any, server: AbstractToolset[Any] | None
) -> Any:
    """Journals the arguments as the model sent them. `server` is the tool's MCP toolset, if that is at hand."""
    chosen, definition = _chosen.get()
    arguments = chosen.args_as_dict()
    # A dynamic toolset hides the MCP toolsets that it makes, but their tools carry this key.
    remote = id.toolset_kind == "mcp" or "annotations" in (definition.metadata or {})
    hints = None if remote and not conversation.trusts(id.toolset_id) else definition.annotations
    options = conversation.handling(definition.name, _effect(hints)).options(definition.name)
    options["approval"] |= chosen.tool_call_id in conversation.needing_approval

    async def body() -> Any:
        if id.toolset_kind != "function":
            _check(arguments, definition)
        async with AsyncExitStack() as session:
            if server:
                try:
                    await session.enter_async_context(server)
                except Exception as error:
                    raise Rejected(f"The MCP server cannot be reached: {error}", retry_after=1) from error
            return _stored(await _metered(work, params), remote)

    stored = await units.call(conversation.ctx, body, arguments, chosen_by_model=True, **options)
    if isinstance(stored, dict) and stored.keys() == {_ENVELOPE}:
        return stored[_ENVELOPE]
    return {**_PLAIN, "result": stored}


def _effect(hints: ToolAnnotations | None) -> Effect:
    if hints and hints.read_only:
        return Effect.READ
    return Effect.IDEMPOTENT if hints and hints.idempotent else Effect.EXTERNAL


def _check(arguments: dict[str, Any], definition: ToolDefinition) -> None:
    """A server reports bad arguments like any other failure, so only a check before sending makes them a rejection."""
    schema = definition.parameters_json_schema
    validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())  # Fetches no `$ref`.
    try:
        error = best_match(validator.iter_errors(arguments))
    except Exception:
        return  # The schema is beyond this validator, as JavaScript's patterns can be: the server will judge.
    if error:
        raise Rejected(f"Invalid arguments at {error.json_path}: {error.message}")


async def _metered(work: _Work, params: Any) -> Any:
    """Records what the tool adds to `ctx.usage`, as an agent that it runs with `usage=ctx.usage` does."""
    usage = deepcopy(params.ctx.usage)  # Its own, as parallel calls would count each other's.
    before = deepcopy(usage)
    try:
        return await work(replace(params, ctx=replace(params.ctx, usage=usage)))
    finally:
        if tokens := usage.total_tokens - before.total_tokens:
            await current_call().record_usage(tokens=tokens, cost=(usage.cost or 0) - (before.cost or 0))


def _stored(outcome: dict[str, Any], remote: bool) -> Any:
    """A plain result is stored bare, as a person would give it to `callVerify`. An error is raised.

    Pydantic AI turns a timeout and every MCP error, a lost connection included, into an invitation to call again.
    Only a `ModelRetry` that a local tool raised by itself says that nothing happened.
    """
    match outcome:
        case {"result": result, **rest} if _PLAIN | rest == _PLAIN and not (
            isinstance(result, dict) and _ENVELOPE in result
        ):
            return result
        case {"kind": "model_retry" | "tool_failed", "message": text} if remote or text.startswith("Timed out after"):
            raise TimedOut(text)  # The tool may even be running still, so a probe that finds nothing proves nothing.
        case {"kind": "model_retry", "message": message}:
            raise Rejected(_CORRECT + message)
        case {"kind": "tool_failed", "message": message}:
            raise ToolError(message)
        case {"kind": "validation_error", "title": title, "errors": errors}:
            raise ToolError(f"Invalid {title}: {'; '.join(error['msg'] for error in errors)}")
    return {_ENVELOPE: outcome}
