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

    `attempt` is the span of the current attempt. It becomes the parent if the span around this code has ended, as in a
    run that was kept in memory through a wait and still has its first attempt's span in its context.
    """
    if (around := current()) is None:
        return _NO_SPAN
    trace = importlib.import_module("opentelemetry.trace")
    context = None if attempt is None or around.is_recording() else trace.set_span_in_context(attempt)
    attributes = {"consigne.task.id": task_id, f"consigne.{name}.id": id}
    started = trace.get_tracer("consigne").start_as_current_span(
        f"{name} {subject}", context, attributes=attributes, record_exception=False, set_status_on_exception=False
    )
    return _noting_errors(trace, started)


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
