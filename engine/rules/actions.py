"""What a viewer may do to a task now, from the same checks that the operations make."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from consigne.engine.auth.viewer import Viewer
from consigne.engine.errors import Refusal
from consigne.engine.rules import amendments, budgets, deletion, replacement, states, steering
from consigne.engine.storage.transaction import Transaction
from consigne.models import Delivery, Entry, Task, Wait, ids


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


@dataclass(frozen=True)
class Action:
    kind: ActionKind
    refusal: Refusal | None


_CHECKS: dict[ActionKind, Callable[[Transaction, Viewer, Task], None]] = {
    ActionKind.AMEND: amendments.check_amend,
    ActionKind.REPLACE: replacement.check_replace,
    ActionKind.PAUSE: steering.check_pause,
    ActionKind.RESUME: steering.check_resume,
    ActionKind.CANCEL: steering.check_cancel,
    ActionKind.RETRY: steering.check_retry,
    ActionKind.EDIT_PLAN: lambda tx, viewer, task: states.must_be_going(task),
    ActionKind.SET_BUDGET: budgets.check_set_limits,
    ActionKind.CONFIRM_STOP: replacement.check_confirm_stop,
    ActionKind.DELETE: deletion.check_delete,
}


def of_tasks(tx: Transaction, viewer: Viewer, task_ids: list[str]) -> list[list[Action]]:
    roots = [task for task in tx.all(Task, task_ids) if not task.parent_id]
    trees = [ids.tree_of(root.id) for root in roots]
    tx.find(Task, "parent_id", *(root.id for root in roots if root.live_children))
    tx.find(Wait, "open_in", *(root.id for root in roots if not root.finished))
    tx.find(Entry, "doubted_in", *trees)
    tx.find(Delivery, "unsettled_in", *trees)
    return [[Action(kind, _refusal(tx, viewer, id, kind)) for kind in ActionKind] for id in task_ids]


def _refusal(tx: Transaction, viewer: Viewer, id: str, kind: ActionKind) -> Refusal | None:
    try:
        _CHECKS[kind](tx, viewer, states.steerable(tx, viewer, id))
    except Refusal as refusal:
        return refusal.with_traceback(None)
    return None
