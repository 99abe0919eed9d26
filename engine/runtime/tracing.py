"""OpenTelemetry spans for attempts and calls. They cost nothing until the application loads the SDK."""

import importlib
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

_NO_SPAN = nullcontext()


def span(name: str, subject: str, task_id: str, id: str) -> AbstractContextManager[Any]:
    """`name` is `attempt`, `call` or `send`; `subject` the agent, tool or transport."""
    if "opentelemetry.sdk.trace" not in sys.modules:
        return _NO_SPAN
    tracer = importlib.import_module("opentelemetry.trace").get_tracer("consigne")
    attributes = {"consigne.task.id": task_id, f"consigne.{name}.id": id}
    return tracer.start_as_current_span(f"{name} {subject}", attributes=attributes)  # type: ignore[no-any-return]
