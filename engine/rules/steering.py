"""Pause, resume, cancel and retry."""

from dataclasses import dataclass
from typing import Any

from consigne.engine import encoding
from consigne.engine.auth.permissions import Permission
from consigne.engine.auth.viewer import Viewer
from consigne.engine.errors import EffectUnknown, ErrorCode, Refusal
from consigne.engine.rules import budgets, endings, states
from consigne.engine.storage.transaction import Transaction
from consigne.models import Attempt, Entry, Task, Wait, ids
from consigne.models.values import CallState, Effect, Pause, TaskState, WaitKind, WaitState


@dataclass(frozen=True)
class Redo:
    """The calls that a retry does again, besides those whose errors ended the task."""

    entry_ids: tuple[str, ...]
    attempts: dict[str, int]
    """For each task that made one of them, the number of its attempts when its journal was read."""
    note: str
    timer_ids: tuple[str, ...] = ()
    """The waits and notes of the timers that start again, because one of those calls began while they ran."""


def _has_own_pause(task: Task) -> bool:
    return any(pause.task_id == task.id for pause in task.pauses or ())


def check_pause(tx: Transaction, viewer: Viewer, task: Task) -> None:
    states.must_not_be_ending(task)
    if _has_own_pause(task):
        raise Refusal(ErrorCode.INVALID_STATE, "The task is already paused.")


def pause(tx: Transaction, viewer: Viewer, id: str) -> Task:
    task = states.steerable(tx, viewer, id, Permission.STEER)
    check_pause(tx, viewer, task)
    tasks = states.subtree(tx, task)
    busy = _busy_paths(tx, id)
    states.announce_to_inboxes(tx, *tasks)
    for each in tasks:
        each.pauses = (*(each.pauses or ()), Pause(id, viewer.subject, tx.now))
        if each.paused_at is None and each.path not in busy:
            each.paused_at = tx.now
        states.refresh(tx, each, viewer.subject, announce=True, note="Asked for a pause")
    budgets.release(tx, *(each for each in tasks if not each.attempt_id))
    return task


def _busy_paths(tx: Transaction, id: str) -> set[str]:
    """The paths of the tasks that have an attempt running in their subtree."""
    running = tx.all(Task, [attempt.task_id for attempt in tx.find(Attempt, "running_in", ids.tree_of(id))])
    return {task.path[:end] for task in running for end in range(0, len(task.path) + 1, ids.PATH_STEP)}


def note_quiet(tx: Transaction, task: Task) -> None:
    """After an attempt ends, marks the task and its ancestors as paused if nothing under them runs any more."""
    busy = _busy_paths(tx, task.id)
    each: Task | None = task
    while each and each.pauses and each.path not in busy:
        each.paused_at = each.paused_at or tx.now
        if each is not task:
            states.refresh(tx, each, announce=True, note="The pause took effect")
        each = tx.one(Task, each.parent_id) if each.parent_id else None


def check_resume(tx: Transaction, viewer: Viewer, task: Task) -> None:
    states.must_not_be_ending(task)
    if not _has_own_pause(task):
        message = "The pause is on a task above this one: resume that." if task.pauses else "The task is not paused."
        raise Refusal(ErrorCode.INVALID_STATE, message)
    if not viewer.may(Permission.MANAGE) and any(pause.by != viewer.subject for pause in task.pauses or ()):
        raise Refusal(ErrorCode.FORBIDDEN, f"Someone else paused the task, which a {viewer.role} token cannot undo.")


def resume(tx: Transaction, viewer: Viewer, id: str) -> Task:
    """Lifts this task's pause from its subtree. A descendant that was paused for itself stays paused."""
    task = states.steerable(tx, viewer, id, Permission.STEER)
    check_resume(tx, viewer, task)
    tasks = states.subtree(tx, task)
    states.announce_to_inboxes(tx, *tasks)
    for each in tasks:
        each.pauses = tuple(pause for pause in each.pauses or () if pause.task_id != id) or None
        if not each.pauses:
            each.paused_at = None
        states.refresh(tx, each, viewer.subject, announce=True, note="Lifted the pause")
    budgets.admit_waiting(tx, id)
    return task


def must_have_no_unfinished_child(tx: Transaction, task: Task) -> None:
    if task.live_children:
        children = sorted(child.id for child in tx.find(Task, "parent_id", task.id) if not child.finished)
        message = "A delegated task is unfinished. Wait for it or cancel it."
        raise Refusal(ErrorCode.ACTIVE_CHILD, message, blockers=children)


def check_cancel(tx: Transaction, viewer: Viewer, task: Task) -> None:
    states.must_be_unfinished(task)


def cancel(tx: Transaction, viewer: Viewer, id: str, reason: str | None) -> Task:
    task = states.steerable(tx, viewer, id, Permission.STEER)
    check_cancel(tx, viewer, task)
    endings.stop(tx, task, TaskState.CANCELLED, viewer.subject, reason and encoding.text(reason))
    return task


def check_retry(tx: Transaction, viewer: Viewer, task: Task, *, from_a_call: bool = False) -> None:
    if from_a_call and not task.finished:
        states.must_not_be_ending(task)
        return
    if from_a_call and task.state is not TaskState.FAILED:
        raise Refusal(ErrorCode.INVALID_STATE, f"The task is {task.state}, which is final. Fork it instead.")
    if task.state is not TaskState.FAILED:
        raise Refusal(ErrorCode.INVALID_STATE, f"Only a FAILED task can be retried; this one is {task.state}.")
    if task.parent_id:
        raise Refusal(ErrorCode.INVALID_STATE, "Only a root task can be retried.")
    if task.goal_id:
        raise Refusal(ErrorCode.INVALID_STATE, "A Goal's cycle cannot be retried: run the Goal again.")
    if not _may_reopen(task):
        raise Refusal(ErrorCode.INVALID_STATE, "The task's outcome was refused, which is final.")
    if not from_a_call and (child := _cause_that_retry_cannot_undo(tx, task)):
        message = f"It failed because “{child.title}” was cancelled or refused, which a retry cannot undo."
        raise Refusal(ErrorCode.INVALID_STATE, message, blockers=[child.id])


def _cause_that_retry_cannot_undo(tx: Transaction, root: Task) -> Task | None:
    """A descendant whose end made the root fail, and which a retry would not reopen. The root would only fail again."""
    failed = [root]
    while failed:
        escaped = [step_id for task in failed if task.failure for step_id in task.failure.escaped]
        waits = tx.all(Wait, [step_id for step_id in escaped if ids.kind_of(step_id) == Wait.KIND])
        ended = [wait for wait in waits if wait.kind is WaitKind.COLLEAGUE and wait.state is WaitState.RESOLVED]
        failed = tx.all(Task, [wait.subject_id for wait in ended if wait.subject_id])
        if final := next((child for child in failed if not _may_reopen(child)), None):
            return final
    return None


def _may_reopen(task: Task) -> bool:
    """Whether the task was cancelled by an ancestor's failure, or failed for any reason but a refused outcome."""
    return task.collateral or (task.failure is not None and task.failure.code != endings.OUTCOME_REFUSED)


def retry(tx: Transaction, viewer: Viewer, id: str, redo: Redo | Refusal | None = None) -> Task:
    """Reopens a FAILED task. With `redo`, the task may also be unfinished, and is replayed with those calls redone."""
    if isinstance(redo, Refusal):
        raise redo
    root = states.steerable(tx, viewer, id)
    check_retry(tx, viewer, root, from_a_call=redo is not None)
    failed = root.finished
    if failed:
        _reopen(tx, viewer, root)
    if redo and not _redo(tx, viewer, redo) and not failed:
        message = "Nothing would run again: there is no READ call or failed call to redo in an unfinished task."
        raise Refusal(ErrorCode.INVALID_STATE, message)
    return root


def _redo(tx: Transaction, viewer: Viewer, redo: Redo) -> bool:
    """Marks the calls to run again, except those of finished children. Returns whether any task was affected."""
    tasks = {task.id: task for task in tx.all(Task, redo.attempts) if not task.stop and not task.finished}
    if moved := [task.id for task in tasks.values() if task.attempt_id or task.attempts != redo.attempts[task.id]]:
        raise Refusal(ErrorCode.INVALID_STATE, "The task is running. Pause it first.", blockers=moved)
    for entry in tx.all(Entry, [id for id in redo.entry_ids if ids.task_of(id) in tasks]):
        if entry.effect is Effect.READ or entry.state is CallState.REJECTED:
            entry.superseded = True
        else:
            entry.turn, entry.escaped = None, True
    timer_ids = [id for id in redo.timer_ids if ids.task_of(id) in tasks]
    for model in (Wait, Entry):
        timers: list[Any] = tx.all(model, [id for id in timer_ids if ids.kind_of(id) == model.KIND])
        for timer in timers:
            timer.superseded = True
    for task in tasks.values():
        task.retries += 1
        task.crashes, task.ready = 0, True
        states.refresh(tx, task, viewer.subject, announce=True, note=redo.note)
    return bool(tasks)


def _reopen(tx: Transaction, viewer: Viewer, root: Task) -> None:
    """Queues the root again, with the descendants that may be reopened. The steps whose errors ended them are redone.

    An UNKNOWN call is not run again: the agent gets its verdict in place of its error.
    """
    reopened = {root.id: root}
    for task in states.subtree(tx, root, finished_too=True):
        if task.parent_id in reopened and _may_reopen(task):
            reopened[task.id] = task
            reopened[task.parent_id].live_children += 1
    escaped = [step_id for task in reopened.values() if task.failure for step_id in task.failure.escaped]
    for wait in tx.all(Wait, [step_id for step_id in escaped if ids.kind_of(step_id) == Wait.KIND]):
        wait.superseded = True
        # Only a child whose failure ended its parent is awaited again. Any other that was given up on stays lost.
        if wait.kind is WaitKind.COLLEAGUE and wait.subject_id in reopened:
            reopened[wait.subject_id].given_up_at = None
    for entry in tx.all(Entry, [step_id for step_id in escaped if ids.kind_of(step_id) == Entry.KIND]):
        if entry.raised == EffectUnknown.__name__:
            entry.turn, entry.escaped = None, True
        else:
            entry.superseded = True
    states.announce_to_inboxes(tx, *reopened.values())  # Loads all their waits at once, ahead of the loop.
    for task in reopened.values():
        task.finished_at = task.stop = task.failure = task.stopped_by = task.stop_reason = None
        task.retries += 1
        task.collateral, task.crashes, task.ready = False, 0, True
        states.refresh(tx, task, viewer.subject)
