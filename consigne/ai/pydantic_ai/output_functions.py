"""An output function may act, so it runs as a journalled call, like a tool."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, get_type_hints

from pydantic_ai import ModelRetry, RunContext
from pydantic_core import to_jsonable_python

from consigne import Effect, Outcome, Rejected
from consigne.ai import steps, tool_calls
from consigne.ai.pydantic_ai.run_state import RunState, state_of_agent_code
from consigne.ai.pydantic_ai.tool_calls import metered
from consigne.ai.pydantic_ai.units import DurableUnit
from consigne.engine import encoding
from consigne.engine.sdk.signature import name_of
from consigne.models import ids
from consigne.models.values import CallState, EntryKind

_MAY_HAVE_RUN = "release 0.1.0 did not record output functions, and may have run this one already"


async def call(
    function: Any, run: RunContext[Any], arguments: dict[str, Any], invoke: Callable[..., Awaitable[Any]]
) -> Any:
    """`invoke(arguments, run)` calls the function. One that builds the task's `Outcome` is agent code, not a call."""
    state = state_of_agent_code()
    if state is None or (returns := _result_type(function)) is Outcome:
        return await invoke(arguments, run)

    async def execute(_: dict[str, Any]) -> Any:
        try:
            return await metered(run, lambda own: invoke(arguments, own), run.usage.incr)
        except ModelRetry as retry:
            raise tool_calls.CorrectionNeeded(retry.message) from retry

    conversation, name = state.conversation, name_of(function)
    shown = to_jsonable_python(arguments, fallback=repr)
    if conversation.begun_by_first_release:
        await _mark_unknown_if_it_may_have_run(state, name, shown, returns)
    try:
        with DurableUnit() as unit:
            return (await tool_calls.call(conversation, name, shown, partial(unit.run, execute), returns=returns)).value
    except tool_calls.CorrectionNeeded as correction:
        raise ModelRetry(str(correction)) from correction
    except Rejected as rejection:
        raise ModelRetry(tool_calls.explain(conversation, rejection)) from rejection


async def _mark_unknown_if_it_may_have_run(state: RunState, name: str, arguments: dict[str, Any], returns: Any) -> None:
    """Release 0.1.0 ran output functions outside the journal, as soon as the model's response asked for one.

    If that response is already in the journal, the function may therefore have acted. Its call is recorded as UNKNOWN,
    so the task waits for a verdict instead of acting again. A note marks that this has been decided, because later
    replays also find the responses that this release recorded.
    """
    conversation = state.conversation
    ctx, run = conversation.ctx, conversation.ctx._run
    note = f"output function {conversation.id} {conversation.requests} {encoding.fingerprint(name, arguments)}"
    handling, fingerprint = conversation.options.handling(name), encoding.fingerprint(name, arguments)
    undecided = not (steps.is_remembered(ctx, note) or run.journal.has_begun(fingerprint))
    if undecided and state.response_was_recorded and handling.effect == Effect.EXTERNAL:
        slot = run.journal.upcoming_slot(fingerprint)
        entry = run.journal.new_entry(
            slot,
            EntryKind.CALL,
            name,
            run.store.clock.now(),
            effect=Effect.EXTERNAL,
            state=CallState.UNKNOWN,
            arguments=encoding.dumps(arguments),
            key=ids.digest(ctx.task_id + slot.first),
            result_schema=encoding.codec(returns).schema,
            error=_MAY_HAVE_RUN,
        )
        run.journal.entries[slot] = await run.writer.record_as_unknown(entry)
    await ctx.remember(note, lambda: True)


def _result_type(function: Any) -> Any:
    try:
        return get_type_hints(function).get("return", Any)
    except (NameError, TypeError):
        return Any
