"""Opening and closing waits, of whatever kind."""

from typing import Any

from consigne.engine import error_text
from consigne.engine.claims import Lease
from consigne.engine.clock import LATEST, spoken
from consigne.engine.input.approvers import Approver, CallQuestion, default_approver
from consigne.engine.rules import relations, reviews, states
from consigne.engine.rules.leases import prove, prove_uninterrupted
from consigne.engine.storage.transaction import Transaction
from consigne.engine.wait_traits import TRAITS
from consigne.models import Entry, LateReply, Task, Wait, ids
from consigne.models.slots import Slot
from consigne.models.values import Approval, ApprovalKind, EventKind, Question, WaitKind, WaitState

_APPROVALS = {
    ApprovalKind.PLAN: "The agent's plan needs approval.",
    ApprovalKind.EFFECTS: "A call to {tool} needs approval.",
    ApprovalKind.DELIVERY: "Sending a file through {tool} needs approval.",
    ApprovalKind.OUTCOME: "The result needs approval.",
    ApprovalKind.DIVERGENCE: "The agent wants to use {tool}, but no longer reaches effects that it made earlier.",
    ApprovalKind.REPEAT: "The agent wants to use {tool}, which may repeat an earlier call that did happen.",
}
_COMPLETION_OFF_PATH = "The agent wants to finish, but no longer reaches effects that it made earlier."
_REPEAT_OF_DELETED_CALL = (
    "The agent wants to use {tool}, which may repeat an earlier call. "
    "That call has been deleted, so there is no record of whether it happened."
)


def wait_id(task_id: str, slot: Slot) -> str:
    return ids.named(Wait.KIND, task_id, slot)


def open_wait(
    tx: Transaction, task: Task, slot: Slot, kind: WaitKind, reason: str, resumes_when: str, **fields: Any
) -> Wait:
    """Opens the task's wait of that slot. One that was withdrawn opens again, with the deadline that it had."""
    id = wait_id(task.id, slot)
    wait = tx.get(Wait, id)
    if wait and wait.state is WaitState.WITHDRAWN:
        fields["until"] = wait.until
    elif wait and not (wait.state is WaitState.RESOLVED and TRAITS[wait.kind].can_recur and wait.subject_id):
        return wait
    if (until := fields.get("until")) is not None and not TRAITS[kind].is_timer:
        resumes_when = f"{resumes_when[:-1]}, or the time runs out at {spoken(until)}."
    fields.update(reason=reason, resumes_when=resumes_when)
    fields.update(redacted=error_text.redactions(fields), state=WaitState.OPEN, since=tx.now, changed_at=tx.now)
    fields.update(open_in=task.id, place=ids.place(tx.now, id), due_at=until)
    if wait is None:
        about = {"task_id": task.id, "owner": task.owner, "path": task.path, "task_title": task.title}
        wait = tx.add(Wait(id=id, slot=slot, kind=kind, **about, **fields))
    else:
        wait.assign(closed_at=None, closed_by=None, wake=None, answer=None, turn=None, **fields)
    task.assign(open_waits=task.open_waits + (not wait.detached), holds=task.holds + wait.holds, changed_at=tx.now)
    tx.emit(task, EventKind.WAIT_OPENED, subject_id=id)
    return wait


def update(tx: Transaction, wait: Wait, **fields: Any) -> None:
    """Changes what an open wait shows about its call, and lets open pages know."""
    if fields := {column: value for column, value in fields.items() if getattr(wait, column) != value}:
        wait.redacted = error_text.redactions(fields, wait.redacted)
        wait.assign(changed_at=tx.now, **fields)
        task = tx.one(Task, wait.task_id)
        states.refresh(tx, task, announce=True, note="More is known about a call that is in doubt")


def close(tx: Transaction, wait: Wait, state: WaitState, by: str | None = None, answer: str | None = None) -> None:
    task = tx.one(Task, wait.task_id)
    redacted = error_text.redactions({"answer": answer}, wait.redacted)
    wait.assign(state=state, closed_by=by, answer=answer, redacted=redacted, closed_at=tx.now, changed_at=tx.now)
    wait.assign(open_in=None, open_for=None, place=None, due_at=None)
    if wait.holds:
        task.holds -= 1
    if wait.kind is WaitKind.COLLEAGUE and state is not WaitState.RESOLVED and not task.stop:
        relations.give_up_on(tx, tx.one(Task, wait.subject_id or ""))
    if not wait.detached:
        task.open_waits -= 1
        if state is not WaitState.WITHDRAWN:
            wake(task)
            wait.wake = task.wakes
    tx.emit(task, EventKind.WAIT_CLOSED, subject_id=wait.id, by=by)
    states.refresh(tx, task, by)


def wake(task: Task) -> None:
    task.assign(wakes=task.wakes + 1, ready=True)


def close_if_due(tx: Transaction, id: str) -> None:
    """Closes a wait whose time has come."""
    if (wait := tx.get(Wait, id)) and wait.due_at is not None and wait.due_at <= tx.now:
        close(tx, wait, WaitState.RESOLVED if TRAITS[wait.kind].is_timer else WaitState.EXPIRED)


def deadline(tx: Transaction, timeout: int | None) -> int | None:
    return None if timeout is None else min(tx.now + max(timeout, 0), LATEST)


def keep_late_reply(tx: Transaction, task: Task, author: str, content: str | None) -> None:
    task.late_replies += 1
    id = ids.numbered(LateReply.KIND, task.id, task.late_replies)
    redacted = error_text.redactions({"content": content})
    tx.add(LateReply(id=id, task_id=task.id, author=author, content=content, redacted=redacted, at=tx.now))


def ask(
    tx: Transaction,
    lease: Lease,
    slot: Slot,
    question: Question,
    schema: str | None,
    addressee: str | None,
    timeout: int | None,
    complaint: str | None,
) -> Wait:
    """`complaint` says why the agent's own type refused the answer to the question before this one."""
    task = prove_uninterrupted(tx, lease, records=True)
    reason = f"The last answer was refused ({complaint}). " if complaint else ""
    if (asked := tx.get(Wait, wait_id(task.id, slot))) and asked.open_in:  # A deployment has changed its form.
        update(tx, asked, question=question, answer_schema=schema, reason=f"{reason}The agent asks: {question.text}")
    return open_wait(
        tx,
        task,
        slot,
        WaitKind.QUESTION,
        f"{reason}The agent asks: {question.text}",
        f"{reviews.spoken(addressee, task.owner)} answers.",
        question=question,
        answer_schema=schema,
        addressee=addressee,
        note=complaint,
        until=deadline(tx, timeout),
    )


def note_unused_answers(tx: Transaction, lease: Lease, wait_ids: list[str]) -> None:
    """The agent has gone on without asking these questions. Each answer that one has is kept, and shown as unused."""
    task = prove(tx, lease)
    for wait in tx.all(Wait, wait_ids):
        if wait.question and wait.state is WaitState.RESOLVED and wait.unused_since is None:
            wait.unused_since = wait.changed_at = tx.now
            note = f"The agent no longer asks {_named(wait)}, so {wait.closed_by}'s answer is unused"
            states.refresh(tx, task, announce=True, note=note)


def note_answer_used(tx: Transaction, lease: Lease, id: str) -> None:
    task, wait = prove(tx, lease), tx.one(Wait, id)
    if wait.question and wait.unused_since is not None:
        wait.unused_since, wait.changed_at = None, tx.now
        note = f"The agent came to {_named(wait)} after all, and has {wait.closed_by}'s answer"
        states.refresh(tx, task, announce=True, note=note)


def _named(wait: Wait) -> str:
    """How an event refers to a question. The task's owner reads events, so one for someone else is not quoted."""
    assert wait.question
    return f"“{wait.question.text[:200]}”" if wait.addressee in (None, wait.owner) else "a question for a reviewer"


def sleep(
    tx: Transaction, lease: Lease, slot: Slot, duration: int | None, until: int, retry: str | None, since: int | None
) -> Wait:
    """For a duration, or else until a time. `retry` is the error of the call that is to be tried again then.

    `since` is when the timer started, for one that is recorded only later.
    """
    task = prove_uninterrupted(tx, lease, records=True)
    until = deadline(tx, duration) or min(max(until, 0), LATEST)
    kind, reason = (WaitKind.RETRY, retry) if retry else (WaitKind.DEADLINE, "The agent is waiting for a set time.")
    wait = open_wait(tx, task, slot, kind, reason, f"It is {spoken(until)}.", until=until)
    wait.since = min(wait.since, since or wait.since)
    close_if_due(tx, wait.id)
    return wait


def open_approval(
    tx: Transaction,
    task: Task,
    slot: Slot,
    approval: Approval,
    subject_id: str | None,
    approver: Approver | None = None,
    **fields: Any,
) -> Wait:
    reason = _why_approval_is_needed(tx, approval)
    if complaint := fields.get("note"):
        reason = f"The changed arguments were refused ({complaint}). {reason}"
    approver = approver or default_approver(task, approval.kind)
    reviews.show(tx, task, approver.addressee, approval.unreached_ids)
    repeats = approval.kind is ApprovalKind.REPEAT
    return open_wait(
        tx,
        task,
        slot,
        WaitKind.APPROVAL,
        reason,
        f"{reviews.spoken(approver.addressee)} approves or refuses.",
        approval=approval,
        addressee=approver.addressee,
        asked_by_owner=approval.kind if approver.is_owner else None,
        open_for=repeat_questions_in(task) if repeats else None,
        subject_id=subject_id,
        **fields,
    )


def _why_approval_is_needed(tx: Transaction, approval: Approval) -> str:
    if approval.kind is ApprovalKind.DIVERGENCE and approval.tool is None:
        return _COMPLETION_OFF_PATH
    if approval.kind is ApprovalKind.REPEAT and not tx.all(Entry, approval.unreached_ids):
        return _REPEAT_OF_DELETED_CALL.format(tool=approval.tool)
    return _APPROVALS[approval.kind].format(tool=approval.tool)


def repeat_questions_in(task: Task) -> str:
    """The `open_for` of all the REPEAT approvals in the task's tree."""
    return f"{ids.tree_of(task.id)}:repeat"


def seek_approval(tx: Transaction, lease: Lease, slot: Slot, approval: Approval, subject_id: str | None) -> Wait:
    return open_approval(tx, prove_uninterrupted(tx, lease, records=True), slot, approval, subject_id)


def seek_call_approval(tx: Transaction, lease: Lease, slot: Slot, question: CallQuestion) -> Wait:
    task, approval = prove_uninterrupted(tx, lease, records=True), question.approval
    # Otherwise an owner could ask to approve each effect, and so run a reviewed agent's tools with any arguments.
    schema = None if question.approver.is_owner and task.reviewers else question.arguments_schema
    fields = {"name": approval.tool, "answer_schema": schema, "note": question.complaint}
    return open_approval(tx, task, slot, approval, None, question.approver, **fields)
