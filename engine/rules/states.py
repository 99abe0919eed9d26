"""A task's state. It is derived from the task's other columns, here and nowhere else."""

from functools import lru_cache

from consigne.engine.auth.permissions import Permission
from consigne.engine.auth.viewer import Viewer
from consigne.engine.catalog import agent_id
from consigne.engine.errors import ErrorCode, Refusal, not_found
from consigne.engine.rules import conversations
from consigne.engine.storage.transaction import Transaction
from consigne.models import Task, Wait, ids
from consigne.models.values import FINISHED_STATES, EventKind
from consigne.models.values import TaskState as S

_ENDINGS = {S.STOPPING, S.FAILED, S.CANCELLED, S.REPLACED}
_TRANSITIONS: dict[S | None, set[S]] = {
    None: {S.QUEUED, S.WAITING},
    S.QUEUED: {S.RUNNING, S.WAITING, S.PAUSED} | _ENDINGS,
    S.RUNNING: {S.QUEUED, S.WAITING, S.PAUSED, S.COMPLETED} | _ENDINGS,
    S.WAITING: {S.QUEUED, S.PAUSED} | _ENDINGS,
    S.PAUSED: {S.QUEUED, S.WAITING} | _ENDINGS,
    S.STOPPING: _ENDINGS,
    S.FAILED: {S.QUEUED},
    S.CANCELLED: {S.QUEUED},
    S.COMPLETED: set(),
    S.REPLACED: set(),
}


def _state_of(task: Task) -> S:
    if task.finished_at is not None:
        return task.stop or S.COMPLETED
    if task.stop:
        return S.STOPPING
    if task.attempt_id:
        return S.RUNNING
    if task.pauses:
        return S.PAUSED
    return S.WAITING if task.holds or (task.open_waits and not task.ready) else S.QUEUED


def refresh(
    tx: Transaction, task: Task, by: str | None = None, *, announce: bool = False, note: str | None = None
) -> None:
    """Derives the task's state from its other columns, and emits an event if the state has changed.

    With `announce`, it emits one anyway, for a change that has no event of its own. `note` says what was done.
    """
    state = _state_of(task)
    task.changed_at = tx.now
    if state is not task.state:
        assert state in _TRANSITIONS[task.state], f"a {task.state} task cannot become {state}"
        retried, task.state = task.state in FINISHED_STATES, state
        if task.conversation_id is not None and state in FINISHED_STATES:
            conversations.note_ending(tx, task)
        elif task.conversation_id is not None and retried:
            conversations.note_retry(tx, task)
        if task.open_waits and (retried or state in FINISHED_STATES):
            announce_to_inboxes(tx, task)
        if state is S.QUEUED:
            rank = f"{2**31 - task.priority:09x}{task.place}"
            task.assign(queue=queue_of(task.agent, task.version, task.owner), rank=rank)
            tx.queued[task.id] = task
        elif task.queue:
            task.assign(queue=None, rank=None)
    elif not announce:
        return
    tx.emit(task, EventKind.STATE_CHANGED, state=state, by=by, text=note)


def announce_to_inboxes(tx: Transaction, *tasks: Task) -> None:
    """Marks the tasks' open waits as changed. An inbox follows only waits, but shows where their tasks stand."""
    for wait in tx.find(Wait, "open_in", *(task.id for task in tasks if task.open_waits)):
        wait.changed_at = tx.now


@lru_cache(maxsize=4096)
def queue_of(agent: str, version: str | None, owner: str) -> str:
    return f"{queue_prefix(agent, version)}:{ids.digest(owner)}"


def queue_prefix(agent: str, version: str | None) -> str:
    """The part before the colon, by which a worker knows the queues that it can serve."""
    return agent_id(agent) if version is None else f"{agent_id(agent)}@{ids.digest(version)}"


def steerable(tx: Transaction, viewer: Viewer, id: str, permission: Permission = Permission.MANAGE) -> Task:
    """The task, if the viewer has that permission on it."""
    if (task := tx.get(Task, id)) is None:
        raise not_found("task")
    viewer.must(permission, task)
    if task.parent_id and not viewer.may(Permission.MANAGE):
        raise Refusal(ErrorCode.FORBIDDEN, "The agent delegated this task. Steer the task that you started instead.")
    return task


def must_be_unfinished(task: Task) -> None:
    if task.finished:
        raise Refusal(ErrorCode.TASK_FINISHED, f"The task is finished: it is {task.state}.")


def must_not_be_ending(task: Task) -> None:
    must_be_unfinished(task)
    if task.stop:
        raise Refusal(ErrorCode.INVALID_STATE, "The task is stopping.")


def subtree(tx: Transaction, task: Task, *, finished_too: bool = False) -> list[Task]:
    """The task and its unfinished descendants, parents first."""
    tasks, level = [], [task]
    while level:
        tasks += level
        parents = [parent.id for parent in level if finished_too or parent.live_children]
        level = [child for child in tx.find(Task, "parent_id", *parents) if finished_too or not child.finished]
    return tasks
