"""What is taken out of a row before a viewer gets it.

A viewer without READ_CALLS gets no call's arguments, result or error, wherever they are quoted. One without
READ_EXCEPTIONS gets the type of a tool's unexpected exception in place of its text. Except for a task's failure, no
column that can be large is read here, so these functions also work on rows read without their large values.
"""

from typing import Any, TypeVar

from consigne.engine.auth.permissions import Permission, to_close
from consigne.engine.auth.viewer import Viewer
from consigne.engine.wait_traits import TRAITS
from consigne.models import Attempt, Delivery, Entry, LateReply, Row, Task, Wait, ids
from consigne.models.values import Approval, ApprovalKind, Failure, WaitKind

R = TypeVar("R", bound=Row)

_GENERAL_FAILURE = "The agent could not finish this task."
_UNDER_REVIEW = {
    "under_review": True,
    "reason": "A review is under way.",
    "resumes_when": "A reviewer decides.",
    **dict.fromkeys(("question", "answer_schema", "answer", "approval", "note", "addressee")),
    **dict.fromkeys(("subject_id", "same_as_id", "changed_arguments")),
}
_WITHOUT_CALL_VALUES: dict[type[Row], dict[str, Any]] = {
    Entry: dict.fromkeys(
        ("arguments", "proposed_arguments", "result", "result_schema", "error", "error_type", "verification")
    ),
    Delivery: dict.fromkeys(("receipt", "error")),
    Attempt: {"error": None},
    LateReply: {"content": None},
}


def may_apply(viewer: Viewer, row: Row) -> bool:
    """Whether the row may need redacting. If not, the caller can skip `applied`, and need not load the row's task."""
    if not viewer.may(Permission.READ_CALLS):
        return type(row) is Wait or type(row) in _WITHOUT_CALL_VALUES
    return row.__dict__.get("redacted") is not None and not viewer.may(Permission.READ_EXCEPTIONS)


def applied(viewer: Viewer, row: R, task: Task | None) -> R:
    """The row, or a copy without what the viewer may not read. `task` is the row's task, if the viewer sees it."""
    if not may_apply(viewer, row):
        return row
    if not viewer.may(Permission.READ_CALLS):
        return _copy_with(row, _hidden_in(viewer, row) if isinstance(row, Wait) else _WITHOUT_CALL_VALUES[type(row)])
    if task is not None and viewer.may(Permission.READ_EXCEPTIONS, task):
        return row
    # A column that has been cleared since stays None. One that is missing here is a large value that was not read.
    columns = row.__dict__
    replacements = columns["redacted"].items()
    return _copy_with(row, {column: text for column, text in replacements if columns.get(column, "") is not None})


def failure_of(viewer: Viewer, task: Task) -> Failure | None:
    """As much of the task's failure as the viewer may read. Every viewer gets its code."""
    failure = task.failure
    if failure is None or viewer.may(Permission.READ_INTERNALS):
        return failure
    if viewer.may(Permission.READ_EXCEPTIONS, task):
        return Failure(failure.code, failure.message)
    if viewer.may(Permission.READ_CALLS):
        return Failure(failure.code, failure.redacted_message or failure.message)
    return Failure(failure.code, _GENERAL_FAILURE)


def of_task(viewer: Viewer, task: Task) -> Task:
    """The task with its failure redacted, and without its `turn_endings`, which hold its earlier failures."""
    if viewer.may(Permission.READ_INTERNALS) or not (task.failure or task.turn_endings):
        return task
    return _copy_with(task, {"failure": failure_of(viewer, task), "turn_endings": None})


def is_under_review(wait: Wait) -> bool:
    """Whether the wait is a redacted copy, which says only that someone else is deciding."""
    return "under_review" in wait.__dict__


def _hidden_in(viewer: Viewer, wait: Wait) -> dict[str, Any]:
    """The columns to replace in a wait, for a viewer without READ_CALLS."""
    if wait.kind is WaitKind.RETRY:
        return {"reason": "A step is to be tried again."}
    if TRAITS[wait.kind].answer_is_internal:
        return {"answer": None}
    if not TRAITS[wait.kind].asks_a_person:
        return {}
    if not viewer.may(to_close(wait), wait):
        return _UNDER_REVIEW

    if wait.asked_by_owner is ApprovalKind.EFFECTS:
        approval = Approval(ApprovalKind.EFFECTS, wait.name)
        return {"approval": approval, "answer_schema": None, "changed_arguments": None}
    return {}


def _copy_with(row: R, values: dict[str, Any]) -> R:
    shown = row.copy()
    shown.__dict__.update(values)
    return shown


def task_of(row: Row) -> str:
    """The id of the task that `applied` needs for this row."""
    return row.task_id if isinstance(row, Delivery) else ids.task_of(row.id)
