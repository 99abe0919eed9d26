"""Starting from a backup: nothing that may have happened since it was taken runs again without a person's word."""

from consigne.engine.auth.viewer import ADMIN
from consigne.engine.rules import attempts, backup_holds, deliveries, goal_schedule, states
from consigne.engine.storage.transaction import Transaction
from consigne.models import Attempt, Delivery, Entry, Goal, Task
from consigne.models.values import CallState, Effect, EntryKind, GoalState, TaskState


def may_have_acted(root: Task) -> bool:
    """Whether the tree could go on, be retried or send a file."""
    return not root.finished or root.state is TaskState.FAILED or bool(root.contract.deliver_to)


def hold_tree(tx: Transaction, id: str) -> None:
    """From now on the tree's effects go to verification before they start, as do those that were under way."""
    tree = tx.tree(id)
    tree.restored_at = tx.now
    for attempt in tx.find(Attempt, "running_in", tree.id):
        attempts.abandon(tx, attempt.id, "The database was restored from a backup.")
    tasks = states.subtree(tx, tx.one(Task, id))
    under_way = [*tx.find(Entry, "running_in", *(task.id for task in tasks)), *tx.find(Entry, "doubted_in", tree.id)]
    for entry in {entry.id: entry for entry in under_way}.values():
        unsettled = entry.state in (CallState.STARTED, CallState.UNKNOWN) and entry.turn is None
        if unsettled and entry.kind is EntryKind.CALL and entry.effect is not Effect.READ:
            backup_holds.doubt(tx, entry)
    for delivery in tx.find(Delivery, "unsettled_in", tree.id):
        send = tx.get(Entry, delivery.call_id) if delivery.call_id else None
        if send and send.state in (CallState.STARTED, CallState.UNKNOWN):
            backup_holds.doubt(tx, send)
            deliveries.follow(tx, send)


def hold_goal(tx: Transaction, id: str) -> None:
    """The starts that look missed were probably made, so they are forgotten."""
    goal = tx.one(Goal, id)
    if goal.state is GoalState.ACTIVE:
        goal.state = GoalState.PAUSED
    goal.ended_at = tx.now
    goal_schedule.schedule(tx, goal)
    goal_schedule.refresh(goal)


def release(tx: Transaction, id: str) -> None:
    """A person's word that the tree made no effect beyond those that are recorded or waiting for a verdict."""
    states.steerable(tx, ADMIN, id)
    tx.tree(id).restored_at = None
