"""Errors by which the receiver of a file or a notification says whether, and when, to try again."""

from consigne.engine.clock import seconds_of
from consigne.engine.errors import EffectUnknown, Rejected


class Gone(Rejected):
    """The receiver wants no more messages."""


class Unconfirmed(EffectUnknown):
    """The receiver may have acted: it did not answer, or its error does not say whether it acted."""

    retry_after: float = 0
    """The seconds that it asked for before another try."""


def requested_pause(error: BaseException) -> float | None:
    """The shortest pause in seconds before another try, or None if the error does not ask for one."""
    # A `Rejected` from the engine is about another step, and says nothing of this send.
    if isinstance(error, Rejected | Unconfirmed) and error.retry_after is not None and error.step_id is None:
        return max(seconds_of(error.retry_after), 0)
    return None
