"""Converts the API's input types to the engine's."""

import base64
from collections.abc import Sequence
from typing import Any, cast

from consigne.engine.errors import invalid
from consigne.engine.input.filters import TaskFilter
from consigne.engine.input.types import (
    GoalChanges,
    Limits,
    Message,
    NewAmendment,
    NewFile,
    NewGoal,
    NewMessage,
    NewStep,
    NewTask,
)
from consigne.models.values import Contract, Destination
from consigne.schema import inputs


def task(given: inputs.TaskCreateInput, field: str = "") -> NewTask:
    """`field` is the prefix for the paths in errors, such as "task." if the input is nested in another."""
    conversation = given.conversation
    messages = conversation.messages if conversation else ()
    return NewTask(
        agent=given.agent,
        request=given.request,
        title=given.title,
        context=given.context,
        input=given.input,
        conversation_id=conversation.id if conversation else None,
        channel=conversation.channel if conversation else None,
        messages=tuple(Message(each.author, each.text, each.external_id, each.sent_at) for each in messages),
        files=_files(given.files, f"{field}files"),
        contract=_contract(given.contract),
        plan=steps(given.plan or ()),
        limits=limits(given.limits) if given.limits else None,
        priority=given.priority,
        idempotency_key=given.idempotency_key,
        labels=given.labels or (),
    )


def task_filter(given: inputs.TaskFilter | None) -> TaskFilter:
    return TaskFilter() if given is None else TaskFilter(**vars(given)).checked()


def message(given: inputs.MessageSendInput) -> NewMessage:
    files = _files(given.files, "files")
    return NewMessage(given.conversation_id, given.agent, given.text, files, given.input, given.idempotency_key)


def amendment(given: inputs.TaskAmendInput) -> NewAmendment:
    files = _files(given.files, "files")
    return NewAmendment(given.expected_revision, given.text, given.deliverable, files, given.idempotency_key)


def goal(given: inputs.GoalCreateInput) -> NewGoal:
    nested: dict[str, Any] = {
        "contract": _contract(given.contract),
        "limits": limits(given.limits) if given.limits else None,
    }
    return NewGoal(**(vars(given) | nested))


def goal_changes(given: inputs.GoalUpdateInput) -> GoalChanges:
    changes: dict[str, Any] = {name: some.value for name, some in vars(given).items() if some is not None}
    if "contract" in changes:
        changes["contract"] = _contract(changes["contract"])
    return cast(GoalChanges, changes)


def steps(given: Sequence[inputs.PlanStepInput]) -> tuple[NewStep, ...]:
    return tuple(NewStep(step.title, step.key) for step in given)


def limits(given: inputs.LimitsInput) -> Limits:
    return Limits(given.tokens, given.cost, given.seconds)


def destination(given: inputs.DestinationInput) -> Destination:
    return Destination(given.transport, given.to)


def _contract(given: inputs.ContractInput | None) -> Contract | None:
    if given is None:
        return None
    return Contract(
        deliverable=given.deliverable,
        sources=None if given.sources is None else tuple(given.sources),
        constraints=tuple(given.constraints or ()),
        approvals=tuple(given.approvals or ()),
        deliver_to=tuple(map(destination, given.deliver_to or ())),
    )


def _files(given: Sequence[inputs.FileInput] | None, field: str) -> tuple[NewFile, ...]:
    return tuple(_file(file, f"{field}.{position}") for position, file in enumerate(given or ()))


def _file(given: inputs.FileInput, field: str) -> NewFile:
    if given.text is not None and given.base64 is not None:
        raise invalid(field, "A file takes either text or base64, not both.")
    content = given.text if given.base64 is None else from_base64(given.base64, f"{field}.base64")
    media_type = given.media_type or None  # A browser gives "" for a type that it does not know.
    return NewFile(
        given.name,
        content,
        media_type,
        given.upload_id and given.upload_id.strip(),
        given.file_id and given.file_id.strip(),
    )


def from_base64(text: str, field: str) -> bytes:
    """Also accepts line breaks, the URL-safe alphabet and missing padding. Any other character is refused."""
    compact = "".join(text.split()).replace("-", "+").replace("_", "/")
    try:
        return base64.b64decode(compact + "=" * (-len(compact) % 4), validate=True)
    except ValueError as error:
        raise invalid(field, f"This is not valid base64: {error}.") from None
