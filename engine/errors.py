"""Refusals of an operation, and the errors that an agent can meet."""

from collections.abc import Iterable
from enum import StrEnum


class ErrorCode(StrEnum):
    NOT_FOUND = "NOT_FOUND"
    FORBIDDEN = "FORBIDDEN"
    INVALID_INPUT = "INVALID_INPUT"
    TOO_LARGE = "TOO_LARGE"
    UNKNOWN_AGENT = "UNKNOWN_AGENT"
    IDEMPOTENCY_CONFLICT = "IDEMPOTENCY_CONFLICT"
    INVALID_STATE = "INVALID_STATE"
    TASK_FINISHED = "TASK_FINISHED"
    WAIT_CLOSED = "WAIT_CLOSED"
    DEFINITION_CONFLICT = "DEFINITION_CONFLICT"
    DELIVERABLE_CHANGED = "DELIVERABLE_CHANGED"
    AGENT_CANNOT_AMEND = "AGENT_CANNOT_AMEND"
    ALREADY_REPLACED = "ALREADY_REPLACED"
    ACTIVE_CHILD = "ACTIVE_CHILD"
    EXTERNAL_WAIT = "EXTERNAL_WAIT"
    UNVERIFIED_EFFECT = "UNVERIFIED_EFFECT"
    TRANSPORT_NOT_AUTHORIZED = "TRANSPORT_NOT_AUTHORIZED"


class Refusal(Exception):
    """An operation was refused and changed nothing.

    `field` is the dotted path of the input at fault, in the API's spelling and without a leading `input`.
    `blockers` are the ids of what stands in the way.
    """

    def __init__(
        self, code: ErrorCode, message: str, *, field: str | None = None, blockers: Iterable[str] = ()
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.field = field
        self.blockers = tuple(blockers)


def invalid(field: str, message: str) -> Refusal:
    return Refusal(ErrorCode.INVALID_INPUT, message, field=field)


def not_found(what: str, field: str | None = None) -> Refusal:
    return Refusal(ErrorCode.NOT_FOUND, f"There is no such {what}.", field=field)


def too_large(what: str, setting: str, limit: int, field: str | None = None) -> Refusal:
    """`what` starts the sentence, as in "The file's bytes exceed"."""
    return Refusal(ErrorCode.TOO_LARGE, f"{what} the limit of {limit:,} (CONSIGNE_{setting.upper()}).", field=field)


class LeaseLost(Exception):
    """The attempt no longer has the right to write."""


class Interrupted(Exception):
    """The task was stopped, paused or amended, so its run may start nothing more."""


class TreeFilled(Exception):
    """Other tasks filled the tree while a delegation under a reserved number was waiting for its commit."""


class OverBudget(Exception):
    """A call or a delegation outside any phase has to wait for admission."""


class RunFault(BaseException):
    """Agent code broke a rule of replay, and its task fails with this code. `except Exception` does not hide it."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class NotRun(BaseException):
    """A rehearsal came to a tool or a question whose result is not recorded. The message says what is missing."""


class Traceable(Exception):
    """An error that an agent gets from a recorded step, and gets again in a replay."""

    step_id: str | None = None
    """The call or wait that raised it."""


class Rejected(Traceable):
    """Nothing happened, so the call may be corrected and made again.

    A tool raises it when it is sure of that. With `retry_after`, in seconds, a READ or IDEMPOTENT tool is tried again.
    """

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Declined(Rejected):
    """A person refused the call or the plan. The message is their note."""

    @property
    def note(self) -> str:
        return str(self)


class AlreadyHappened(Rejected):
    """A model's call was not made, because an earlier one that it thought had failed did happen."""


class NotMade(Exception):
    """The engine ends a call with this error, without running it."""

    def __init__(self, kind: type[Rejected], message: str, same_as_id: str | None = None) -> None:
        self.kind, self.message, self.same_as_id = kind, message, same_as_id


class EffectUnknown(Traceable):
    """The call may or may not have taken effect. `ctx.verify` finds out which."""


class WaitExpired(Traceable):
    """A wait's timeout passed."""


class DelegationFailed(Traceable):
    """A child finished without completing."""

    def __init__(self, message: str, child_id: str) -> None:
        super().__init__(message)
        self.child_id = child_id


def rejection(cause: object) -> Rejected:
    """A `Rejected` that comes from the engine, such as for a file that is too large.

    Its `step_id` is "" instead of None, which tells it apart from a `Rejected` that a tool raises. A tool may have had
    its effect before it meets this error, so letting it escape does not prove that nothing happened.
    """
    error = Rejected(str(cause))
    error.step_id = ""
    return error


class TimedOut(Exception):
    """A tool, probe or transport ran past its timeout. It may still be running, and may still have its effect."""
