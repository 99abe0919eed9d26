"""How tasks finish. A task finishes only after its children, so a finished task has a finished subtree."""

from consigne.engine import encoding
from consigne.engine.error_text import Quoting
from consigne.engine.rules import budgets, goal_schedule, relations, states, unknown_calls, usage, waits
from consigne.engine.storage.transaction import Transaction
from consigne.models import Entry, Task, Wait
from consigne.models.values import CallState, Failure, TaskState, WaitKind, WaitState

OUTCOME_REFUSED = "OUTCOME_REFUSED"


def stop(tx: Transaction, task: Task, state: TaskState, by: str | None, reason: str | None = None) -> None:
    """Asks the task to end in that state, and cancels its descendants. Each finishes once nothing of it runs."""
    tasks = states.subtree(tx, task)
    task_ids = [each.id for each in tasks]
    open_waits = tx.find(Wait, "open_in", *task_ids)
    tx.find(Wait, "open_for", *task_ids)
    tx.find(Entry, "running_in", *task_ids)
    for each in tasks:
        if not each.stop:
            each.stop = state if each is task else TaskState.CANCELLED
            each.collateral = each is not task and state is TaskState.FAILED
            each.stopped_by, each.stop_reason = by, reason
            if each.parent_id and each is task:
                relations.give_up_on(tx, each)
            if not (each.attempt_id or each.live_children):
                each.finished_at = tx.now  # Ahead of `finish`, so that it never shows as STOPPING.
    ending = [each for each in tasks if each.finished]
    for each in ending:
        states.refresh(tx, each, by)
    withdraw_all(tx, open_waits)
    budgets.release(tx, *(each for each in tasks if not each.attempt_id))
    for each in ending:
        finish(tx, each)
    for each in tasks:
        states.refresh(tx, each, by)


def fail(tx: Transaction, task: Task, failure: Failure, by: str | None = None) -> None:
    task.failure = failure
    if not task.stop:
        usage.count(tx, usage.Spender.of(task, tx.now), budgets.NOTHING, failures=1)
    stop(tx, task, TaskState.FAILED, by)


def withdraw_all(tx: Transaction, open_waits: list[Wait]) -> None:
    for wait in open_waits:
        if wait.kind is not WaitKind.VERIFICATION and not wait.detached:
            waits.close(tx, wait, WaitState.WITHDRAWN)


def finish_or_refresh(tx: Transaction, task: Task) -> None:
    """Finishes a stopping task if nothing of it runs any more."""
    if task.stop and not (task.finished or task.attempt_id or task.live_children):
        finish(tx, task)
    elif not task.stop:
        states.refresh(tx, task)


def finish(tx: Transaction, task: Task) -> None:
    task.finished_at = tx.now
    task.pauses = task.paused_at = None
    for entry in tx.find(Entry, "running_in", task.id):
        if entry.subject_id is None:  # A READ that was interrupted, or a call between two tries. A send goes on.
            entry.assign(error="The task ended first.", redacted=None, superseded=not entry.doubted_in, ended_at=tx.now)
            unknown_calls.set_state(tx, entry, CallState.UNKNOWN if entry.doubted_in else CallState.REJECTED)
    unknown_calls.ask_about_all(tx, task)
    states.refresh(tx, task, task.stopped_by)
    if task.parent_id:
        parent = tx.one(Task, task.parent_id)
        parent.live_children -= 1
        for wait in tx.find(Wait, "open_for", task.id) if parent.open_waits else ():
            waits.close(tx, wait, WaitState.RESOLVED, task.agent, report(task))
        if parent.stop:
            finish_or_refresh(tx, parent)
    elif task.goal_id:
        goal_schedule.ended(tx, task)
    else:
        unknown_calls.release_successor(tx, task)


def report(task: Task) -> str:
    """How a finished child ended, as its parent's journal keeps it."""
    if task.outcome:
        return encoding.dumps({"outcome": task.outcome})
    cause = task.failure.message if task.failure else task.stop_reason
    ended = f"{task.agent} ended {task.stop}"
    if task.failure and (redacted := task.failure.redacted_message):
        whole = {"error": f"{ended}: {cause}", "redacted": redacted}
        return Quoting(encoding.dumps(whole), encoding.dumps({"error": f"{ended}: {redacted}"}))
    return encoding.dumps({"error": f"{ended}: {cause}" if cause else f"{ended}."})
