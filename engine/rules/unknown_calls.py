"""Calls whose effect is unknown, and what they hold back."""

from consigne.engine.rules import waits
from consigne.engine.storage.transaction import Transaction
from consigne.models import Entry, Task, Wait, ids
from consigne.models.values import CallState, EventKind, WaitKind, WaitState


def set_state(tx: Transaction, entry: Entry, state: CallState) -> None:
    """The one place where a stored call changes state."""
    entry.state = state
    entry.running_in = entry.task_id if state is CallState.STARTED else None
    if state is CallState.UNKNOWN:
        entry.doubted_in = ids.tree_of(entry.id)
    elif state is CallState.REJECTED:
        entry.doubted_in = None
    tx.emit(tx.one(Task, entry.task_id), EventKind.CALL_RECORDED, subject_id=entry.id)


def unverified(tx: Transaction, id: str) -> list[Entry]:
    """The UNKNOWN calls and sends of the tree."""
    return [entry for entry in tx.find(Entry, "doubted_in", ids.tree_of(id)) if entry.state is CallState.UNKNOWN]


def verification_slot(entry: Entry) -> str:
    return f"{entry.subject_id}:{entry.id}" if entry.subject_id else f"verify:{entry.id}"


def ask_verification(tx: Transaction, task: Task, entry: Entry, finding: str | None = None) -> Wait:
    return waits.open_wait(
        tx,
        task,
        verification_slot(entry),
        WaitKind.VERIFICATION,
        f"Nobody knows whether {entry.name} took effect: {(entry.error or '')[:500].rstrip('.')}.",
        "A person says whether it happened.",
        subject_id=entry.id,
        open_for=entry.id,
        note=finding,
    )


def settled(tx: Transaction, entry: Entry, by: str | None) -> None:
    """Lets go of what an UNKNOWN call held back."""
    for wait in tx.find(Wait, "open_for", entry.id):
        waits.close(tx, wait, WaitState.RESOLVED, by)
    release_successor(tx, tx.one(Task, ids.root_of(entry.id)), by)


def holds_successor(tx: Transaction, task: Task) -> bool:
    return task.replaced_by_id is not None and not (task.finished and task.stop_proof and not unverified(tx, task.id))


def predecessor_slot(task_id: str) -> str:
    return f"predecessor:{task_id}"


def release_successor(tx: Transaction, task: Task, by: str | None = None) -> None:
    """Once a replaced task is proved stopped and all its calls are known, the last of its successors stops waiting."""
    if task.replaced_by_id is None or holds_successor(tx, task):
        return
    last: Task | None = task
    while last and last.replaced_by_id:
        last = tx.get(Task, last.replaced_by_id)
    if last and (wait := tx.get(Wait, waits.wait_id(last.id, predecessor_slot(task.id)))) and wait.open_in:
        waits.close(tx, wait, WaitState.RESOLVED, by)
