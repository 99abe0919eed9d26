"""Effects whose result no agent has been given, and what they hold back.

An effect is unseen while it is UNKNOWN, once it is verified until an agent reads the verdict, and if its branch was
cancelled while it ran. `repeats.py` says what an unseen effect means for a new call.
"""

from dataclasses import replace

from consigne.engine import error_text
from consigne.engine.errors import ErrorCode, Refusal
from consigne.engine.rules import relations, reviews, waits
from consigne.engine.storage.transaction import Transaction
from consigne.models import Entry, Task, Wait, ids
from consigne.models.slots import Slot
from consigne.models.values import (
    Approval,
    CallState,
    Effect,
    EntryKind,
    EventKind,
    Unseen,
    WaitKind,
    WaitState,
)


def set_state(tx: Transaction, entry: Entry, state: CallState) -> None:
    """The one place where a stored call changes state."""
    was_running, entry.state = entry.state is CallState.STARTED, state
    on_its_way_to_the_agent = (
        state is CallState.SUCCEEDED
        and entry.effect is not Effect.READ
        and entry.kind is EntryKind.CALL
        and not entry.doubted_in
    )
    entry.running_in = entry.task_id if state is CallState.STARTED or on_its_way_to_the_agent else None
    if was_running and entry.unseen:
        _close_waits_for(tx, entry, Slot.running_call(entry.id), None)
    if state is CallState.UNKNOWN:
        mark_unseen(tx, entry)
    elif state is CallState.REJECTED and entry.doubted_in:
        mark_seen(entry)
    tx.emit(tx.one(Task, entry.task_id), EventKind.CALL_RECORDED, subject_id=entry.id, text=state.value)


def mark_unseen(tx: Transaction, entry: Entry) -> None:
    entry.doubted_in = ids.tree_of(entry.id)
    entry.unseen = entry.unseen or Unseen(tx.now)
    if entry.state is not CallState.STARTED:
        entry.running_in = None
    if entry.kind is not EntryKind.SEND:
        root = tx.one(Task, ids.root_of(entry.id))
        entry.lineage, entry.conversation = relations.lineage_of(root), relations.conversation_of(root)


def mark_seen(entry: Entry) -> None:
    entry.doubted_in = entry.lineage = entry.conversation = entry.running_in = None


def history_of(entry: Entry) -> Unseen:
    """What is recorded about the time that the call has been unseen, or a blank record if it never was."""
    return entry.unseen or Unseen(entry.ended_at or entry.started_at)


def unverified(tx: Transaction, id: str) -> list[Entry]:
    """The UNKNOWN calls and sends of the tree."""
    return [entry for entry in tx.find(Entry, "doubted_in", ids.tree_of(id)) if entry.state is CallState.UNKNOWN]


def refuse_if_any(unknown: list[Entry]) -> None:
    """Refuses an operation that has to wait until these UNKNOWN calls are verified."""
    if unknown:
        message = "A call's effect is unknown. Verify it first."
        raise Refusal(ErrorCode.UNVERIFIED_EFFECT, message, blockers=sorted(entry.id for entry in unknown))


def is_being_tried_again(entry: Entry) -> bool:
    """Whether the engine will run an UNKNOWN call again by itself, under the same key."""
    return entry.effect is Effect.IDEMPOTENT and entry.raised is None and not entry.escaped and not _abandoned(entry)


def _abandoned(entry: Entry) -> bool:
    return entry.set_aside or history_of(entry).branch_cancelled


def ask_verification(
    tx: Transaction, task: Task, entry: Entry, finding: str | None = None, held_call: Approval | None = None
) -> Wait:
    """Opens the wait in `task`, which made the call or is held by it.

    `held_call` is the question that will follow if the verdict is HAPPENED, so that a person can answer both at once.
    """
    reviewers = tx.one(Task, entry.task_id).reviewers  # The verdict is for those of the task that made the call.
    reviews.show(tx, task, reviewers)
    wait = waits.open_wait(
        tx,
        task,
        Slot.verification(entry.id, entry.subject_id),
        WaitKind.VERIFICATION,
        error_text.quote(
            f"Nobody knows whether {entry.name} took effect: ", error_text.error_of(entry), ".", length=500
        ),
        f"{reviews.spoken(reviewers)} says whether it happened.",
        addressee=reviewers,
        subject_id=entry.id,
        open_for=_link_to(entry, task),
        note=finding,
    )
    # A held call is never swapped for another: someone may be answering the first.
    waits.update(tx, wait, note=finding or wait.note, approval=wait.approval or held_call)
    return wait


def ask_about_all(tx: Transaction, task: Task, *, except_ids: tuple[str, ...] = ()) -> None:
    """Makes sure that somebody is asked about each UNKNOWN call of the task, whatever its agent made of the error."""
    if not (in_tree := unverified(tx, task.id)):
        return
    unknown = [
        entry
        for entry in in_tree
        if entry.task_id == task.id and entry.kind is EntryKind.CALL and entry.id not in except_ids
    ]
    tx.all(Wait, [waits.wait_id(task.id, Slot.verification(entry.id)) for entry in unknown])
    for entry in unknown:
        if task.finished or not is_being_tried_again(entry):
            ask_verification(tx, task, entry)
            if entry.probe_agent and entry.probe_due_at is None:
                entry.probe_due_at = tx.now


def await_running(tx: Transaction, task: Task, entry: Entry) -> Wait:
    entry.unseen = history_of(entry)  # So that `set_state` looks for this wait.
    return waits.open_wait(
        tx,
        task,
        Slot.running_call(entry.id),
        WaitKind.RETRY,
        f"An earlier call of {entry.name} is still running, and a new one might repeat it.",
        "The earlier call ends.",
        subject_id=entry.id,
        open_for=_link_to(entry, task),
    )


def _link_to(entry: Entry, task: Task) -> str | None:
    """The `open_for` of the task's wait about the entry, by which `waits_for` finds that wait.

    `open_for` can link rows only within a tree. A task in another tree is added to `held_task_ids` instead.
    """
    if ids.tree_of(entry.id) == ids.tree_of(task.id):
        return entry.id
    if task.id not in (history := history_of(entry)).held_task_ids:
        entry.unseen = replace(history, held_task_ids=(*history.held_task_ids, task.id))
    return None


def waits_for(tx: Transaction, entry: Entry, slot: Slot) -> list[Wait]:
    """The open waits of that slot about the entry, in all the tasks that have one."""
    elsewhere = tx.all(Wait, [waits.wait_id(task_id, slot) for task_id in history_of(entry).held_task_ids])
    return [wait for wait in (*tx.find(Wait, "open_for", entry.id), *elsewhere) if wait.open_in and wait.slot == slot]


def _close_waits_for(tx: Transaction, entry: Entry, slot: Slot, by: str | None) -> None:
    for wait in waits_for(tx, entry, slot):
        waits.close(tx, wait, WaitState.RESOLVED, by)


def mark_known(tx: Transaction, entry: Entry, by: str | None) -> None:
    """Closes the waits for the call's verdict. UNKNOWN calls that share an IDEMPOTENT call's key get its outcome."""
    entry.probe_due_at = None
    _close_waits_for(tx, entry, Slot.verification(entry.id, entry.subject_id), by)
    if entry.effect is Effect.IDEMPOTENT and (entry.state is CallState.SUCCEEDED or entry.verification):
        for retry in _unknown_under_the_same_key(tx, entry):
            retry.result, retry.probe_due_at = entry.result, None
            set_state(tx, retry, entry.state)
            _close_waits_for(tx, retry, Slot.verification(retry.id, retry.subject_id), by)
            mark_seen(retry)  # The two are one action, and `entry` stands for it from now on.
            release_successor(tx, tx.one(Task, ids.root_of(retry.id)), by)
    release_successor(tx, tx.one(Task, ids.root_of(entry.id)), by)


def _unknown_under_the_same_key(tx: Transaction, entry: Entry) -> list[Entry]:
    found = {other.id: other for other in unverified(tx, entry.id)}
    if entry.same_as_id and (first := tx.get(Entry, entry.same_as_id)) and first.state is CallState.UNKNOWN:
        found[first.id] = first
    return [other for other in found.values() if other.key == entry.key]


def holds_successor(tx: Transaction, task: Task) -> bool:
    """Whether the task was replaced, and is unfinished, is not proved stopped, or has an UNKNOWN call."""
    return task.replaced_by_id is not None and not (task.finished and task.stop_proof and not unverified(tx, task.id))


def release_successor(tx: Transaction, task: Task, by: str | None = None) -> None:
    """Once a replaced task is proved stopped and all its calls are known, the last of its successors stops waiting.

    Until then, the wait is only marked as changed, because an inbox shows which of those conditions are unmet.
    """
    if task.replaced_by_id is None:
        return
    last: Task | None = task
    while last and last.replaced_by_id:
        last = tx.get(Task, last.replaced_by_id)
    if last and (wait := tx.get(Wait, waits.wait_id(last.id, Slot.predecessor(task.id)))) and wait.open_in:
        wait.changed_at = tx.now
        if not holds_successor(tx, task):
            waits.close(tx, wait, WaitState.RESOLVED, by)
