"""OpenTelemetry spans for attempts and calls. They cost nothing until the application loads the SDK."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from consigne.engine import error_text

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
    tracer, by_hand = trace.get_tracer("consigne"), {"record_exception": False, "set_status_on_exception": False}
    return _noting_errors(
        trace, tracer.start_as_current_span(f"{name} {subject}", context, attributes=attributes, **by_hand)
    )


@contextmanager
def _noting_errors(trace: Any, started: AbstractContextManager[Any]) -> Iterator[Any]:
    """Records an exception on the span. Left to itself, OpenTelemetry would keep the secrets in its URLs."""
    with started as span:
        try:
            yield span
        except Exception as error:
            message = error_text.without_url_secrets(str(error))
            cleaned = {"exception.message": message, "exception.stacktrace": error_text.traceback_of(error)}
            span.record_exception(error, cleaned)
            span.set_status(trace.StatusCode.ERROR, f"{type(error).__name__}: {message}")
            raise
