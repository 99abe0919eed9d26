"""OpenTelemetry spans for attempts and calls. They cost nothing until the application loads the SDK."""

import importlib
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

_NO_SPAN = nullcontext()


def current() -> Any:
    """The span around this code, if there is any tracing."""
    if "opentelemetry.sdk.trace" not in sys.modules:
        return None
    return importlib.import_module("opentelemetry.trace").get_current_span()


def span(name: str, subject: str, task_id: str, id: str, attempt: Any = None) -> AbstractContextManager[Any]:
    """`name` is `attempt`, `call` or `send`; `subject` the agent, tool or transport.

    A run kept in memory still carries its first attempt's span. Once that has ended, `attempt` is the parent.
    """
    if (around := current()) is None:
        return _NO_SPAN
    trace = importlib.import_module("opentelemetry.trace")
    context = None if attempt is None or around.is_recording() else trace.set_span_in_context(attempt)
    attributes = {"consigne.task.id": task_id, f"consigne.{name}.id": id}
    return trace.get_tracer("consigne").start_as_current_span(f"{name} {subject}", context, attributes=attributes)  # type: ignore[no-any-return]
