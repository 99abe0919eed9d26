"""Starting from a backup: nothing that may have happened since it was taken runs again without a person's word."""

from consigne.engine.auth.viewer import ADMIN
from consigne.engine.rules import (
    attempts,
    backup_holds,
    deliveries,
    goal_schedule,
    goals,
    states,
    unknown_calls,
    verification,
)
from consigne.engine.storage.transaction import Transaction
from consigne.models import Attempt, Delivery, Entry, Goal, RestoreState, Task, Tree
from consigne.models.values import CallState, Effect, EntryKind, GoalState, TaskState, Verdict


def may_have_acted(root: Task) -> bool:
    """Whether the tree could go on, be retried or send a file."""
    return not root.finished or root.state is TaskState.FAILED or bool(root.contract.deliver_to)


def begin_hold(tx: Transaction, restore: RestoreState, evidence: str) -> None:
    """Records a new hold, which has yet to reach any tree or Goal. Its time identifies it."""
    # At least 2 later than the previous hold, because `hold_tree` also uses that hold's time plus 1.
    restore.restored_at = max(tx.now, restore.restored_at + 2)
    restore.evidence, restore.in_force, restore.held_up_to = evidence, True, ""
    restore.trees = restore.goals = 0


def hold_tree(tx: Transaction, id: str, restored_at: int) -> None:
    """Makes the tree's effects that were under way UNKNOWN, and has each new one verified before it starts."""
    tree = tx.tree(id)
    # A tree that an earlier restore still holds gets a time of its own, so lifting this hold leaves it held.
    tree.restored_at = restored_at if tree.restored_at is None else restored_at + 1
    for attempt in tx.find(Attempt, "running_in", tree.id):
        attempts.abandon(tx, attempt.id, "The database was restored from a backup.")
    tasks = states.subtree(tx, tx.one(Task, id))
    under_way = [*tx.find(Entry, "running_in", *(task.id for task in tasks)), *tx.find(Entry, "doubted_in", tree.id)]
    for entry in {entry.id: entry for entry in under_way}.values():
        in_doubt = entry.state in (CallState.STARTED, CallState.UNKNOWN) and entry.turn is None
        if in_doubt and entry.kind is EntryKind.CALL and entry.effect is not Effect.READ:
            backup_holds.doubt(tx, entry)
    for delivery in tx.find(Delivery, "unsettled_in", tree.id):
        send = tx.get(Entry, delivery.call_id) if delivery.call_id else None
        if send and send.state in (CallState.STARTED, CallState.UNKNOWN):
            backup_holds.doubt(tx, send)
            deliveries.update_from_send(tx, send)


def hold_goal(tx: Transaction, id: str, restored_at: int) -> None:
    """Pauses the Goal. Cycles that look missed probably ran after the backup, so they are not made up for."""
    goal = tx.one(Goal, id)
    if goal.state is GoalState.ACTIVE:
        goal.state, goal.restored_at = GoalState.PAUSED, restored_at
        goal.state_reason = "The database was restored from a backup, so cycles since then may already have run."
    goal.ended_at = tx.now
    goal_schedule.schedule(tx, goal)
    goal_schedule.refresh(goal)


def release(tx: Transaction, id: str) -> None:
    """Lifts the hold on one tree, because a person says that all its effects are recorded or await a verdict."""
    states.steerable(tx, ADMIN, id)
    tx.tree(id).restored_at = None


def lift_tree(tx: Transaction, id: str, restored_at: int) -> None:
    """Undoes the hold, since nothing was lost. The calls that it kept from starting need no verdict."""
    tree = tx.get(Tree, id)
    if tree is None or tree.restored_at != restored_at:
        return
    tree.restored_at = None
    for entry in unknown_calls.unverified(tx, id):
        if backup_holds.withheld_since(entry, restored_at):
            note = "The call was held back after a restore in which nothing was lost, and never started."
            verification.verify(tx, ADMIN, entry.id, Verdict.DID_NOT_HAPPEN, "null", note)


def lift_goal(tx: Transaction, id: str, restored_at: int) -> None:
    goal = tx.one(Goal, id)
    if goal.restored_at == restored_at and goal.state is GoalState.PAUSED:
        goals.resume(tx, ADMIN, id)


def end_hold(tx: Transaction, restored_at: int) -> None:
    if (restore := tx.one(RestoreState, RestoreState.ID)).restored_at == restored_at:
        restore.in_force = False
