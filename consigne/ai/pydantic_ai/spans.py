"""Keeps replays and suspensions from distorting the OpenTelemetry spans of Pydantic AI."""

from asyncio import CancelledError
from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry.trace import StatusCode, get_current_span
from pydantic_ai.durable_exec import record_durable_unit

from consigne import Context
from consigne.ai.pydantic_ai import private
from consigne.ai.pydantic_ai.run_state import state_of_agent_code


@contextmanager
def tool_call(ctx: Context, call_id: str) -> Iterator[None]:
    """Goes inside the span of a tool call. A call that was only replayed is not reported again."""
    try:
        yield
    except CancelledError:
        # The engine suspends a task by cancelling its code, which Pydantic AI would report as the tool's error.
        span = get_current_span()
        if ctx._run.discarded and call_id in getattr(span, "attributes", {}).values():
            span.set_attribute("consigne.suspended", True)
            span.set_status(StatusCode.OK)  # OpenTelemetry ignores any later status.
        raise
    record_durable_unit(executed=not ctx.replaying)


def _is_replayed() -> bool:
    state = state_of_agent_code()
    return state is not None and state.conversation.ctx.replaying


def install() -> None:
    private.leave_usage_out_of_run_spans(when=_is_replayed)
