"""What the receiver of a file or a notification can say about further tries."""

from consigne.engine.errors import EffectUnknown, Rejected


class Gone(Rejected):
    """The receiver wants no more messages."""


class Unconfirmed(EffectUnknown):
    """The receiver answered with an error that does not tell whether it acted."""

    retry_after: float | None = None
    """The seconds that it asked for before another try."""


def requested_pause(error: BaseException) -> float | None:
    return error.retry_after if isinstance(error, Rejected | Unconfirmed) else None
