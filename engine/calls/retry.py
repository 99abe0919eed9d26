"""Judges how one try of a call ended, and whether another follows."""

import logging
import random
from typing import Any

from consigne.engine import encoding, error_text
from consigne.engine.clock import seconds_of
from consigne.engine.encoding import Codec
from consigne.engine.errors import EffectUnknown, Rejected, TimedOut
from consigne.engine.input import validation
from consigne.engine.replay import recorded_errors
from consigne.engine.sdk.definitions import DEFAULT_RETRIES
from consigne.models import Entry
from consigne.models.values import CallState, Effect

log = logging.getLogger("consigne")
_ERROR_LENGTH = 4000


class Transient(Rejected):
    """A rejection that waiting may fix. Without `retry_after`, the call is tried again with back-off."""


def describe(error: BaseException) -> str:
    """The error's text for the journal. An unexpected exception gives a `Quoting`, which some viewers see redacted."""
    if isinstance(error, Rejected):
        return encoding.text(str(error)[:_ERROR_LENGTH])
    said = encoding.text(error_text.without_url_secrets(str(error))[:_ERROR_LENGTH])
    if isinstance(error, EffectUnknown | TimedOut):
        return said
    name = type(error).__name__
    return error_text.Quoting(f"{name}: {said}"[:_ERROR_LENGTH], name) if said else name


def succeed(entry: Entry, value: Any, codec: Codec, limit: int, now: int) -> None:
    """Puts a result in the entry. If it cannot be stored, the entry says so, and the tool is not tried again."""
    entry.assign(ended_at=now, error_type=None, redacted=None)
    try:
        encoded = codec.encode(value)
        if validation.size_of(encoded) > limit:
            raise ValueError(f"its bytes exceed the limit of {limit:,} (CONSIGNE_MAX_VALUE_BYTES)")
    except Exception as error:
        problem = f"it returned, but its result cannot be stored: {error_text.without_url_secrets(str(error))}"
        entry.error, entry.returned = encoding.text(problem[:_ERROR_LENGTH]), True
        read = entry.effect is Effect.READ
        entry.state, entry.raised = (
            (CallState.REJECTED, Rejected.__name__) if read else (CallState.UNKNOWN, EffectUnknown.__name__)
        )
    else:
        entry.assign(state=CallState.SUCCEEDED, result=encoded, error=None, raised=None)


def fail(entry: Entry, error: Exception, retries: int | None, now: int) -> float | None:
    """Puts an error in the entry. Returns the seconds to wait before another try, or None if there is to be none."""
    # A `Rejected` with a `step_id` comes from another step, so it does not prove that this call had no effect.
    own = error if isinstance(error, Rejected) and error.step_id is None else None
    asked = None if own is None or own.retry_after is None else max(seconds_of(own.retry_after), 0)
    if own is None:
        log.warning("%s failed.", entry.name, exc_info=error, extra={"task_id": entry.task_id})
    again = entry.effect is not Effect.EXTERNAL and (own is None or asked is not None or isinstance(own, Transient))
    again = again and entry.tries <= (DEFAULT_RETRIES if retries is None else retries)
    entry.error, entry.retry_after = describe(error), asked
    entry.redacted = error_text.redactions({"error": entry.error})
    declared = own or (error if isinstance(error, EffectUnknown) and error.step_id is None else None)
    entry.error_type = recorded_errors.type_of(declared) if declared else None
    entry.ended_at = None if isinstance(error, TimedOut) and entry.effect is not Effect.READ else now
    if entry.effect is Effect.READ or (own and not entry.doubted_in):
        entry.state, entry.raised = (CallState.STARTED, None) if again else (CallState.REJECTED, Rejected.__name__)
    else:
        entry.state, entry.raised = CallState.UNKNOWN, None if again else EffectUnknown.__name__
    if not again:
        return None
    backoff = min(0.25 * 2.0 ** min(entry.tries - 1, 12), 300) * random.uniform(0.5, 1)
    return backoff if asked is None else asked + min(backoff, 1) / 4
