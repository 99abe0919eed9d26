"""What the client returns. `schema.graphql` describes each field.

An enumeration's value is a plain string, so it equals both `"COMPLETED"` and `TaskState.COMPLETED`.
"""

from datetime import datetime
from decimal import Decimal
from typing import Any, TypeVar

from pydantic import SerializeAsAny, TypeAdapter
from pydantic_core import to_json

from consigne.client.errors import TaskNotCompleted
from consigne.client.selections import Interface, Result

T = TypeVar("T")


class Reference(Result):
    id: str


class AgentName(Result):
    name: str


class AgentStatus(AgentName):
    online: bool


class Agent(AgentStatus):
    description: str | None
    input_schema: Any
    amendable: bool


class Viewer(Result):
    subject: str
    role: str
    task_id: str | None


class Token(Result):
    id: str
    token: str
    expires_at: datetime

    def __repr_args__(self) -> list[tuple[str, Any]]:
        """Leaves out the secret, so that it does not end up in a log."""
        return [("id", self.id), ("expires_at", self.expires_at)]


class Destination(Result):
    transport: str
    to: str | None


class FileSummary(Result):
    id: str
    name: str
    media_type: str
    size: int
    sha256: str


class DeliveryStatus(Result):
    id: str
    state: str
    error: str | None
    next_try_at: datetime | None
    destination: Destination


class Delivery(DeliveryStatus):
    file: FileSummary


class File(FileSummary):
    url: str
    """A path on the server that works for a few minutes. `Client.link` makes a whole address of it."""
    deliveries: list[DeliveryStatus]


class FollowUp(Result):
    id: str
    request: str
    agent: AgentName


class Outcome(Result):
    kind: str
    summary: str
    data: Any
    files: list[File]
    follow_ups: list[FollowUp]


class Failure(Result):
    code: str
    message: str


class PlanStep(Result):
    key: str
    title: str
    state: str


class Plan(Result):
    id: str
    version: int
    steps: list[PlanStep]


class ProposedCall(Result):
    tool: str
    arguments: Any


class Call(ProposedCall):
    id: str
    state: str
    error: str | None


class UnknownCall(Call):
    result_schema: Any


class Limits(Result):
    tokens: int | None
    cost: Decimal | None
    seconds: float | None


class Amounts(Result):
    tokens: int
    cost: Decimal
    seconds: float


class Budget(Result):
    id: str
    limits: Limits
    recorded: Amounts
    remaining: Limits


class Goal(Result):
    id: str
    objective: str
    agent: AgentName
    state: str
    state_reason: str | None
    revision: int
    next_cycle_at: datetime | None


class WaitSummary(Result):
    id: str
    kind: str
    reason: str


class Wait(Interface):
    id: str
    kind: str
    state: str
    task: Reference | None
    task_title: str
    reason: str
    resumes_when: str
    until: datetime | None
    viewer_can_resolve: bool


class QuestionWait(Wait):
    question: str
    choices: list[str] | None
    answer_schema: Any


class ApprovalWait(Wait):
    approval: str
    proposed_call: ProposedCall | None
    plan: Plan | None
    outcome: Outcome | None
    delivery: Delivery | None
    unreached_calls: list[Call]
    accepts_same_as: bool


class VerificationWait(Wait):
    call: UnknownCall
    finding: str | None
    held_call: ProposedCall | None


class SignalWait(Wait):
    signal: str
    payload_schema: Any


class TaskSummary(Result):
    """A task as a list shows it."""

    id: str
    title: str
    state: str
    created_at: datetime
    finished_at: datetime | None
    agent: AgentName
    waits: list[WaitSummary]


class Task(Result):
    """A task as it stood when it was read."""

    id: str
    title: str
    state: str
    created_at: datetime
    finished_at: datetime | None
    agent: AgentStatus
    labels: list[str]
    version: str | None
    worker_online: bool
    revision: int
    plan: Plan | None
    waits: list[SerializeAsAny[Wait]]
    outcome: Outcome | None
    failure: Failure | None
    replaced_by: Reference | None
    unverified_calls: list[Call]

    def data_as(self, annotation: type[T]) -> T:
        """The outcome's data, validated as that type. Raises `TaskNotCompleted` if the task has no outcome."""
        if self.outcome is None:
            cause = f": {self.failure.message}" if self.failure else "."
            raise TaskNotCompleted(f"The task {self.id} has no outcome, because it is {self.state}{cause}")
        return TypeAdapter(annotation).validate_json(to_json(self.outcome.data), by_alias=True, by_name=True)
