"""The enumerations and immutable values that rows hold."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple


class _Named(StrEnum):
    """Each member's value is its name."""

    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[str]) -> str:
        return name


class TaskState(_Named):
    QUEUED = auto()
    RUNNING = auto()
    WAITING = auto()
    PAUSED = auto()
    STOPPING = auto()
    COMPLETED = auto()
    FAILED = auto()
    CANCELLED = auto()
    REPLACED = auto()


UNFINISHED_STATES = (TaskState.QUEUED, TaskState.RUNNING, TaskState.WAITING, TaskState.PAUSED, TaskState.STOPPING)
FINISHED_STATES = tuple(state for state in TaskState if state not in UNFINISHED_STATES)


class AttemptState(_Named):
    RUNNING = auto()
    SUSPENDED = auto()
    COMPLETED = auto()
    FAILED = auto()
    STOPPED = auto()
    ABANDONED = auto()


class Effect(_Named):
    """What a tool does to the world: nothing, something safe to repeat under the same key, or anything."""

    READ = auto()
    IDEMPOTENT = auto()
    EXTERNAL = auto()


class EntryKind(_Named):
    CALL = auto()
    SEND = auto()
    DELEGATION = auto()
    NOTE = auto()


class CallState(_Named):
    STARTED = auto()
    SUCCEEDED = auto()
    REJECTED = auto()
    UNKNOWN = auto()


class Verdict(_Named):
    HAPPENED = auto()
    DID_NOT_HAPPEN = auto()


class WaitKind(_Named):
    QUESTION = auto()
    COLLEAGUE = auto()
    DEADLINE = auto()
    SIGNAL = auto()
    APPROVAL = auto()
    VERIFICATION = auto()
    BUDGET = auto()
    RETRY = auto()
    PREDECESSOR = auto()


class WaitState(_Named):
    OPEN = auto()
    RESOLVED = auto()
    EXPIRED = auto()
    WITHDRAWN = auto()


class ApprovalKind(_Named):
    PLAN = auto()
    EFFECTS = auto()
    DELIVERY = auto()
    OUTCOME = auto()
    DIVERGENCE = auto()
    REPEAT = auto()


class OutcomeKind(_Named):
    DELIVERABLE = auto()
    SYNTHESIS = auto()
    PREPARED_DECISION = auto()
    IMPOSSIBILITY = auto()


class PlanStepState(_Named):
    PENDING = auto()
    ACTIVE = auto()
    DONE = auto()
    SKIPPED = auto()


class StopProofKind(_Named):
    NOT_RUNNING = auto()
    WORKER_ACKNOWLEDGED = auto()
    CONFIRMED_BY_PERSON = auto()


class FileRole(_Named):
    INPUT = auto()
    PRODUCED = auto()
    DELIVERABLE = auto()


class DeliveryState(_Named):
    PENDING = auto()
    SENT = auto()
    FAILED = auto()
    UNKNOWN = auto()


class GoalState(_Named):
    ACTIVE = auto()
    PAUSED = auto()
    ACHIEVED = auto()
    CLOSED = auto()


class Role(_Named):
    ADMIN = auto()
    MEMBER = auto()
    REQUESTER = auto()
    VIEWER = auto()
    SIGNALLER = auto()


class EventKind(_Named):
    PROGRESS = auto()
    OUTPUT = auto()
    STATE_CHANGED = auto()
    WAIT_OPENED = auto()
    WAIT_CLOSED = auto()
    CALL_RECORDED = auto()
    DELEGATED = auto()
    AMENDED = auto()
    PLAN_CHANGED = auto()
    FILE_ADDED = auto()
    DELIVERY_CHANGED = auto()
    USAGE_RECORDED = auto()


class Amounts(NamedTuple):
    """Tokens, cost in billionths, and time in microseconds."""

    tokens: int = 0
    nanos: int = 0
    micros: int = 0


class Ceilings(NamedTuple):
    """Limits in the units of `Amounts`. None: no limit."""

    tokens: int | None = None
    nanos: int | None = None
    micros: int | None = None


@dataclass(frozen=True)
class Callers:
    """Who may start an agent, besides admins."""

    roles: tuple[Role, ...] = ()
    names: tuple[str, ...] = ()
    """Subjects, and groups as `group:NAME`."""


@dataclass(frozen=True)
class Destination:
    transport: str
    to: str | None = None


@dataclass(frozen=True)
class Contract:
    """What a task must produce, may use, must respect, needs approved and may send. `sources=None` allows all."""

    deliverable: str | None = None
    sources: tuple[str, ...] | None = None
    constraints: tuple[str, ...] = ()
    approvals: tuple[ApprovalKind, ...] = ()
    deliver_to: tuple[Destination, ...] = ()


@dataclass(frozen=True)
class StoredMessage:
    author: str
    text: str
    external_id: str | None = None
    sent_at: int | None = None


@dataclass(frozen=True)
class FollowUp:
    """Work that an outcome proposes. It starts only if a person accepts it; the agent defaults to the proposer."""

    request: str
    agent: str | None = None


@dataclass(frozen=True)
class StoredOutcome:
    kind: OutcomeKind
    summary: str
    data: str | None = None
    file_ids: tuple[str, ...] = ()
    follow_ups: tuple[FollowUp, ...] = ()
    goal_achieved: bool = False


@dataclass(frozen=True)
class Failure:
    code: str
    message: str
    escaped: tuple[str, ...] = ()
    """The journal entries and waits whose exceptions ended the run: what a retry does again."""
    redacted_message: str | None = None
    """Set if `message` quotes a tool's unexpected exception. It names only that exception's type."""
    traceback: str | None = None


@dataclass(frozen=True)
class Pause:
    task_id: str
    """The task that was paused: this one or an ancestor."""
    by: str
    at: int


@dataclass(frozen=True)
class StopProof:
    """How it is known that a replaced task has stopped acting, which lets its successor start."""

    kind: StopProofKind
    at: int
    by: str | None = None
    note: str | None = None


class HistoryCut(NamedTuple):
    """The turns that a task sees: those placed before `place` that had ended by the conversation's `version`."""

    place: str
    version: int


@dataclass(frozen=True)
class TurnEnding:
    """How a turn stood when it finished. A retry changes the task, but not what later turns were told of it."""

    version: int
    """The conversation's version at that moment."""
    state: TaskState
    revision: int
    attempts: int
    failure: Failure | None


@dataclass(frozen=True)
class StoredVerification:
    verdict: Verdict
    by: str
    at: int
    note: str | None = None


@dataclass(frozen=True)
class PlanStep:
    key: str
    title: str
    state: PlanStepState = PlanStepState.PENDING


@dataclass(frozen=True)
class Question:
    text: str
    choices: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Approval:
    """What a person is asked to approve. A plan or a delivery is the wait's `subject_id`."""

    kind: ApprovalKind
    tool: str | None = None
    arguments: str | None = None
    outcome: StoredOutcome | None = None
    unreached_ids: tuple[str, ...] = ()
    """For DIVERGENCE and REPEAT: the earlier effects that are shown beside the proposed call."""
    result_schema: str | None = None
    """What an earlier call's result must fit, for the proposed call to take it."""
    is_delegation: bool = False
    slot: str | None = None
    """In a verification's held call: the slot that its approval will have."""


@dataclass(frozen=True)
class Unseen:
    """What is known about an effect that may have happened, while no agent has been given its result."""

    since: int
    branch_cancelled: bool = False
    new_if_different: tuple[tuple[str, ...], ...] = ()
    """Lists of argument names. A person said that a call is another action if it differs in every name of one list."""
    held_task_ids: tuple[str, ...] = ()
    """The tasks of other trees that have waited for it."""


@dataclass(frozen=True)
class Finding:
    """What a probe found: a verdict, or else a text for a person. `tries` is how often the call had been tried."""

    tries: int
    text: str | None = None
    verdict: Verdict | None = None
    result: str | None = None
    conclusive_at: int | None = None
    """From then on, finding no trace means that the call did not happen."""


@dataclass(frozen=True)
class ErrorType:
    """A tool's own subclass of `Rejected` or `EffectUnknown`, with the instance's attributes as JSON."""

    module: str
    name: str
    attributes: dict[str, str]
