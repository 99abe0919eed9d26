"""A tree's events. Objects reached through one are as they are now, not as they were then."""

from typing import Any

import strawberry

from consigne import models
from consigne.models.values import EventKind
from consigne.schema.budgets import Amounts
from consigne.schema.connections import connection
from consigne.schema.contracts import Amendment, Plan
from consigne.schema.enums import CallState, DeliveryState, TaskState
from consigne.schema.fields import derived, plain, required
from consigne.schema.files import Delivery, WorkingSetFile
from consigne.schema.forward import ForwardTask
from consigne.schema.journal import Call, Delegation
from consigne.schema.node import RowBacked
from consigne.schema.scalars import Moment
from consigne.schema.waits import Wait


def _subject(event: models.Event) -> str | None:
    return event.subject_id


@strawberry.interface(description="Something that happened to a task. A tree's events have one order, on any server.")
class TaskEvent(RowBacked):
    id: str = plain("Pass it as `after` to get what came next.", name="cursor")
    at: Moment = plain("When it happened.")
    task: ForwardTask = required("The task that it happened to.", models.Task, lambda event: event.task_id)

    @staticmethod
    def resolve_type(event: models.Event, *_: Any) -> str:
        return EVENT_TYPES[event.kind].__name__


@strawberry.type(description="Consecutive events.")
class TaskEventBatch:
    events: list[TaskEvent] = plain("The events, in order.")
    cursor: str = plain("Subscribe after it to go on from here.")
    live: bool = plain("False while stored events remain to be sent.")


@strawberry.type(description="A progress message from an agent.")
class ProgressMessage(TaskEvent):
    text: str = plain("The message.")
    fraction: float | None = plain("How much is done, from 0 to 1.")
    number: int = plain("The number of the attempt that sent it.", name="attempt")


@strawberry.type(description="More text for an Output. When a higher `run` appears, drop the earlier runs' text.")
class OutputChunk(TaskEvent):
    series: strawberry.ID = plain("The Output that it belongs to.", name="outputId")
    number: int = plain("Which try of the call wrote it.", name="run")
    text: str = plain("The text to append.")
    done: bool = plain("Whether this is the last chunk of the Output.")


@strawberry.type(description="A task changed state.")
class StateChanged(TaskEvent):
    state: TaskState = plain("The state that it took.")
    by: str | None = plain("Who caused it, if a person did.")
    text: str | None = plain(
        "What happened, such as a request to pause, which may leave the state as it was.", name="note"
    )


@strawberry.type(description="A task began to wait.")
class WaitOpened(TaskEvent):
    wait: Wait = required("The wait.", models.Wait, _subject)


@strawberry.type(description="A wait was resolved, expired or was withdrawn.")
class WaitClosed(TaskEvent):
    wait: Wait = required("The wait.", models.Wait, _subject)
    by: str | None = plain("Who closed it, if a person did.")


@strawberry.type(description="A call started, ended or was verified.")
class CallRecorded(TaskEvent):
    call: Call = required("The call.", models.Entry, _subject)
    call_state: CallState | None = derived(
        "The state that the call took. Null in events stored by 0.1.0.",
        lambda event: event.text and CallState(event.text),
    )


@strawberry.type(description="A task made a child.")
class TaskDelegated(TaskEvent):
    delegation: Delegation = required("The delegation.", models.Task, _subject)


@strawberry.type(description="An amendment was accepted.")
class TaskAmended(TaskEvent):
    amendment: Amendment = required("The amendment.", models.Amendment, _subject)


@strawberry.type(description="The plan has a new version, or one of its steps changed state.")
class PlanChanged(TaskEvent):
    plan: Plan = required("That version of the plan.", models.Plan, _subject)
    text: str | None = plain("Which step changed state. Null for a new version.", name="note")


@strawberry.type(description="A file joined the working set.")
class FileAdded(TaskEvent):
    file: WorkingSetFile = required("The file.", models.File, _subject)


@strawberry.type(description="A delivery was asked for, or changed state.")
class DeliveryChanged(TaskEvent):
    delivery: Delivery = required("The delivery.", models.Delivery, _subject)
    delivery_state: DeliveryState | None = derived(
        "The state that the delivery took. Null in events stored by 0.1.0.",
        lambda event: event.text and DeliveryState(event.text),
    )


@strawberry.type(description="Usage was counted against the budget.")
class UsageRecorded(TaskEvent):
    usage: Amounts = plain("What was added.")


EVENT_TYPES: dict[EventKind, type[TaskEvent]] = {
    EventKind.PROGRESS: ProgressMessage,
    EventKind.OUTPUT: OutputChunk,
    EventKind.STATE_CHANGED: StateChanged,
    EventKind.WAIT_OPENED: WaitOpened,
    EventKind.WAIT_CLOSED: WaitClosed,
    EventKind.CALL_RECORDED: CallRecorded,
    EventKind.DELEGATED: TaskDelegated,
    EventKind.AMENDED: TaskAmended,
    EventKind.PLAN_CHANGED: PlanChanged,
    EventKind.FILE_ADDED: FileAdded,
    EventKind.DELIVERY_CHANGED: DeliveryChanged,
    EventKind.USAGE_RECORDED: UsageRecorded,
}

TaskEventConnection = connection("TaskEvent", TaskEvent, "events")
