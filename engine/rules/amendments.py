"""Amendments. An amendment refines the same deliverable, so the task keeps its id, its origin and its journal."""

import unicodedata

from consigne.engine.auth.permissions import Permission
from consigne.engine.auth.viewer import Viewer
from consigne.engine.catalog import traits_of
from consigne.engine.errors import ErrorCode, Refusal
from consigne.engine.input.validation import AmendmentDraft
from consigne.engine.rules import files, idempotency, states
from consigne.engine.storage.transaction import Transaction
from consigne.models import Amendment, Task, ids
from consigne.models.values import EventKind


def check_amend(tx: Transaction, viewer: Viewer, task: Task) -> None:
    states.must_not_be_ending(task)
    agent = traits_of(tx.catalog.agent(task.agent), task.version)
    if not agent.amendable:
        raise Refusal(ErrorCode.AGENT_CANNOT_AMEND, f"The agent {task.agent!r} takes no amendments. Replace the task.")
    if not agent.resumable and task.attempts:
        raise Refusal(ErrorCode.AGENT_CANNOT_AMEND, f"The agent {task.agent!r} cannot be amended once it has started.")


def check_revision(task: Task, expected: int) -> None:
    if expected != task.revision:
        message = f"The task is at revision {task.revision}, not {expected}. Read its amendments first."
        raise Refusal(ErrorCode.DEFINITION_CONFLICT, message, field="expectedRevision")


def amend(tx: Transaction, viewer: Viewer, id: str, draft: AmendmentDraft) -> Task:
    task = states.steerable(tx, viewer, id, Permission.STEER)
    if idempotency.earlier(tx, viewer, "amend", draft.keyed):
        return task
    check_amend(tx, viewer, task)
    check_revision(task, draft.expected_revision)
    agreed = task.contract.deliverable
    if _without_case_or_spaces(draft.deliverable or "") not in ("", _without_case_or_spaces(agreed or "")):
        stated = f"The task's deliverable is “{agreed}”." if agreed else "The task's contract names no deliverable."
        message = f"{stated} For another one, replace the task or create a new one."
        raise Refusal(ErrorCode.DELIVERABLE_CHANGED, message, field="deliverable")
    accept(tx, task, draft.text, files.add_inputs(tx, viewer, task, draft.files), viewer.subject)
    idempotency.remember(tx, viewer, "amend", draft.keyed, id)
    return task


def accept(tx: Transaction, task: Task, text: str, file_ids: tuple[str, ...], by: str) -> None:
    task.revision += 1
    task.ready, task.crashes = True, 0
    amendment = Amendment(
        id=ids.numbered(Amendment.KIND, task.id, task.revision),
        task_id=task.id,
        revision=task.revision,
        text=text,
        file_ids=file_ids,
        author=by,
        created_at=tx.now,
        wakes=task.wakes,
    )
    tx.emit(task, EventKind.AMENDED, subject_id=tx.add(amendment).id)
    states.refresh(tx, task, by)


def _without_case_or_spaces(deliverable: str) -> str:
    return "".join(unicodedata.normalize("NFKC", deliverable).casefold().split())
