"""What a viewer may do to a task now, from the same checks that the operations make."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from consigne.engine.auth.permissions import Permission, to_verify
from consigne.engine.auth.viewer import Viewer
from consigne.engine.errors import Refusal
from consigne.engine.rules import (
    amendments,
    budgets,
    ceilings,
    deletion,
    forks,
    replacement,
    states,
    steering,
    versions,
)
from consigne.engine.storage.transaction import Transaction
from consigne.models import Delivery, Entry, Task, Wait, ids
from consigne.models.values import WaitKind


class ActionKind(StrEnum):
    AMEND = "AMEND"
    REPLACE = "REPLACE"
    PAUSE = "PAUSE"
    RESUME = "RESUME"
    CANCEL = "CANCEL"
    RETRY = "RETRY"
    EDIT_PLAN = "EDIT_PLAN"
    SET_BUDGET = "SET_BUDGET"
    CONFIRM_STOP = "CONFIRM_STOP"
    DELETE = "DELETE"
    UPGRADE = "UPGRADE"
    FORK = "FORK"


@dataclass(frozen=True)
class Action:
    kind: ActionKind
    refusal: Refusal | None


_CHECKS: dict[ActionKind, tuple[Permission, Callable[[Transaction, Viewer, Task], None]]] = {
    ActionKind.AMEND: (Permission.STEER, amendments.check_amend),
    ActionKind.REPLACE: (Permission.MANAGE, replacement.check_replace),
    ActionKind.PAUSE: (Permission.STEER, steering.check_pause),
    ActionKind.RESUME: (Permission.STEER, steering.check_resume),
    ActionKind.CANCEL: (Permission.STEER, steering.check_cancel),
    ActionKind.RETRY: (Permission.MANAGE, steering.check_retry),
    ActionKind.EDIT_PLAN: (Permission.MANAGE, lambda tx, viewer, task: states.must_not_be_ending(task)),
    ActionKind.SET_BUDGET: (Permission.SET_LIMITS, budgets.check_set_limits),
    ActionKind.CONFIRM_STOP: (Permission.MANAGE, replacement.check_confirm_stop),
    ActionKind.DELETE: (Permission.MANAGE, deletion.check_delete),
    ActionKind.UPGRADE: (Permission.MANAGE, versions.check_upgrade),
    ActionKind.FORK: (Permission.MANAGE, forks.check_fork),
}


def of_tasks(tx: Transaction, viewer: Viewer, task_ids: list[str]) -> list[list[Action]]:
    roots = [task for task in tx.all(Task, task_ids) if not task.parent_id]
    trees = [ids.tree_of(root.id) for root in roots]
    # Loads what the checks will need in one go, and not task by task.
    tx.find(Task, "parent_id", *(root.id for root in roots if root.live_children))
    tx.find(Wait, "open_in", *(root.id for root in roots if not root.finished))
    tx.find(Entry, "doubted_in", *trees)
    tx.find(Delivery, "unsettled_in", *trees)
    return [[Action(kind, _refusal(tx, viewer, id, kind)) for kind in ActionKind] for id in task_ids]


def _refusal(tx: Transaction, viewer: Viewer, id: str, kind: ActionKind) -> Refusal | None:
    try:
        permission, check = _CHECKS[kind]
        check(tx, viewer, states.steerable(tx, viewer, id, permission))
    except Refusal as refusal:
        return refusal.with_traceback(None)
    return None


def resolves(tx: Transaction, viewer: Viewer, wait_ids: list[str]) -> list[bool]:
    """Whether the viewer may close each wait, for the kinds that depend on their rights on a task or its budget."""
    waits = {wait.id: wait for wait in tx.all(Wait, wait_ids)}
    deciding = {id: _deciding_task_id(wait) for id, wait in waits.items()}
    tasks = {task.id: task for task in tx.all(Task, set(deciding.values()))}
    return [deciding.get(id) in tasks and _resolves(tx, viewer, waits[id], tasks[deciding[id]]) for id in wait_ids]


def _deciding_task_id(wait: Wait) -> str:
    return ids.root_of(wait.id) if wait.kind is WaitKind.BUDGET else ids.task_of(wait.subject_id or wait.id)


def _resolves(tx: Transaction, viewer: Viewer, wait: Wait, task: Task) -> bool:
    if wait.kind is WaitKind.BUDGET:
        if _refusal(tx, viewer, task.id, ActionKind.SET_BUDGET):
            return False
        account = budgets.account_of(tx, task.id)
        return viewer.may(Permission.LIFT_LIMITS, task) or ceilings.leaves_room(account, wait.needed)
    return viewer.may(to_verify(task) if wait.kind is WaitKind.VERIFICATION else Permission.MANAGE, task)
