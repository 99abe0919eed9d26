"""Each call that a model chooses is a journalled call, and each error goes back to the model with its outcome."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

from consigne import Context, Declined, DelegationFailed, Effect, EffectUnknown, Rejected, WaitExpired
from consigne.ai import steps
from consigne.ai.conversation import Conversation
from consigne.engine import encoding
from consigne.engine.errors import AlreadyHappened
from consigne.engine.input import schemas

Execute = Callable[[dict[str, Any]], Awaitable[Any]]
"""Runs the tool on the host loop with these arguments, and returns its result as JSON values."""


class CorrectionNeeded(Rejected):
    """A tool did nothing, and asks the model for a corrected call. The framework's own limit on retries applies."""

    detail: Any = None
    """JSON from which the adapter builds its framework's own message again."""

    def __init__(self, message: str, detail: Any = None) -> None:
        super().__init__(message)
        self.detail = detail


class ToolError(Exception):
    """A tool reported a failure that does not prove that nothing happened."""


class Outdated(Rejected):
    """The model chose the call before it had heard of an amendment."""


TOLD_TO_MODEL = (Rejected, EffectUnknown, WaitExpired, DelegationFailed)
"""The errors that an adapter catches around a call, and gives to `explain`."""


@dataclass(frozen=True)
class ToolResult:
    value: Any
    note: str | None = None
    """What else the model must be told: that a reviewer changed the arguments or, if the call failed, why."""
    failed: bool = False

    @property
    def text(self) -> str:
        if self.failed:
            return self.note or ""
        value = self.value if isinstance(self.value, str) else encoding.dumps(self.value)
        return f"{self.note}\n{value}" if self.note else value


async def call(
    conversation: Conversation,
    name: str,
    arguments: Mapping[str, Any],
    execute: Execute,
    *,
    hinted: Effect = Effect.EXTERNAL,
    needs_approval: bool = False,
    schema: dict[str, Any] | None = None,
    returns: Any = Any,
) -> ToolResult:
    """Journals the arguments as the model sent them. Raises one of `TOLD_TO_MODEL`.

    `hinted` is the effect if `effects=` does not name the tool. `needs_approval` says that the agent's own code wants
    this call approved. `schema` is that of the tool's parameters, for a reviewer who edits the arguments.
    `returns` is the result's type, if that is more than JSON values.
    """
    refuse_if_outdated(conversation)
    options = conversation.handling(name, hinted).options(name)
    if needs_approval:
        options["approval"] = _always_asking(options["approval"])
    if schema is not None:
        options["parameters_schema"] = encoding.dumps(schema)

    async def function(**given: Any) -> Any:
        return await execute(given)

    def start() -> Awaitable[Any]:
        return steps.call_with_arguments(ctx, function, arguments, returns, chosen_by_model=True, **options)

    ctx = conversation.ctx
    return await with_note_of_edits(ctx, name, arguments, start)


async def with_note_of_edits(
    ctx: Context, name: str, arguments: Mapping[str, Any], start: Callable[[], Awaitable[Any]]
) -> ToolResult:
    """Makes a call. If a reviewer changed its arguments, its result or its error says so."""
    known = len(ctx.changed_calls)

    def note() -> str | None:
        for changed in ctx.changed_calls[known:]:
            if changed.tool == name and changed.proposed == arguments:
                return f"A reviewer changed the arguments. The call was made with: {encoding.dumps(changed.arguments)}"
        return None

    try:
        value = await start()
    except TOLD_TO_MODEL as error:
        if text := note():
            error.add_note(text)
        raise
    return ToolResult(value, note())


async def with_errors_as_text(conversation: Conversation, calling: Awaitable[ToolResult]) -> ToolResult:
    """The call's result or, if it failed, a result whose text tells the model whether anything happened."""
    try:
        return await calling
    except TOLD_TO_MODEL as error:
        return ToolResult(None, explain(conversation, error), failed=True)


def parsed_arguments(arguments: str | Mapping[str, Any]) -> Mapping[str, Any]:
    """The arguments of a call, which a model may have written as JSON, or left empty."""
    try:
        parsed = from_json(arguments.strip() or "{}") if isinstance(arguments, str) else arguments
    except ValueError as error:
        raise CorrectionNeeded(f"The arguments are not valid JSON: {error}.") from None
    if not isinstance(parsed, Mapping):
        raise CorrectionNeeded("The arguments must be a JSON object.")
    return parsed


def _always_asking(approval: Any) -> Any:
    """An `approval=` rule that always asks. If the given rule names a reviewer, that reviewer is still the one."""
    return (lambda **arguments: approval(**arguments) or True) if callable(approval) else approval or True


def refuse_if_outdated(conversation: Conversation) -> None:
    if conversation.response_is_outdated:
        raise Outdated("Not run: the request has been amended since. Call the tool again if it is still needed.")


def explain(conversation: Conversation, error: Exception) -> str:
    """What the model is told of a call that raised one of `TOLD_TO_MODEL`."""
    return " ".join([_outcome(conversation, error), *getattr(error, "__notes__", ())])


def _outcome(conversation: Conversation, error: Exception) -> str:
    match error:
        case Declined():
            return f"Rejected, nothing happened. A person declined it: {error}"
        case AlreadyHappened() | Outdated():
            return str(error)
        case Rejected():
            return f"Rejected, nothing happened: {error}"
        case EffectUnknown():
            conversation.unknown_calls[str(error.step_id)] = error
            return (
                f"Effect unknown: call {error.step_id} may or may not have taken effect. Assume neither until it is "
                f"verified. {error}"
            )
    return str(error)


def hinted_effect(read_only: bool | None, idempotent: bool | None) -> Effect:
    """The effect that a tool's annotations claim. Use it for an MCP server only if `Options.trusts` that server."""
    return Effect.READ if read_only else Effect.IDEMPOTENT if idempotent else Effect.EXTERNAL


def check_arguments(arguments: Mapping[str, Any], schema: dict[str, Any]) -> None:
    """Raises `CorrectionNeeded` if the arguments do not fit. Values that a tool may coerce, like "2" for 2, pass.

    Call it before sending them to a remote tool, whose server would report them like any failure with unknown effect.
    """
    error = schemas.foreign_misfit(schema, arguments)
    if error and schemas.misfit(encoding.dumps(schema), encoding.dumps(arguments)):
        raise CorrectionNeeded(f"Invalid arguments: {error}.")
