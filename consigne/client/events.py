"""The events of a task, as the client gives them. `schema.graphql` describes each field."""

from datetime import datetime

from pydantic import SerializeAsAny

from consigne.client.results import AgentName, Amounts, Call, Delivery, FileSummary, Plan, Reference, Wait
from consigne.client.selections import Interface, Result


class EventSource(Result):
    """The task that an event happened to: the one that is followed, or one of its descendants."""

    id: str
    agent: AgentName


class Delegation(Result):
    child: Reference
    delegate: AgentName
    contribution: str


class Amendment(Result):
    revision: int
    text: str


class TaskEvent(Interface):
    cursor: str
    at: datetime
    task: EventSource


class ProgressMessage(TaskEvent):
    text: str
    fraction: float | None


class OutputChunk(TaskEvent):
    """More streamed text. When an output's `run` goes up, its call was tried again: drop its earlier text."""

    output_id: str
    run: int
    text: str
    done: bool


class StateChanged(TaskEvent):
    state: str


class WaitOpened(TaskEvent):
    wait: SerializeAsAny[Wait]


class WaitClosed(TaskEvent):
    wait: Reference


class CallRecorded(TaskEvent):
    call: Call


class TaskDelegated(TaskEvent):
    delegation: Delegation


class TaskAmended(TaskEvent):
    amendment: Amendment


class PlanChanged(TaskEvent):
    plan: Plan


class FileAdded(TaskEvent):
    file: FileSummary


class DeliveryChanged(TaskEvent):
    delivery: Delivery


class UsageRecorded(TaskEvent):
    usage: Amounts
