"""The journal's calls and notes. An effect commits its intent before it starts and its result before it is seen."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from consigne.engine import encoding
from consigne.engine.claims import Lease
from consigne.engine.input.proposals import Obstacle, Obstructed, Proposal
from consigne.engine.rules import backup_holds, budgets, call_states, repeats, unknown_calls
from consigne.engine.rules.leases import prove, prove_uninterrupted
from consigne.engine.storage.transaction import Transaction
from consigne.models import Attempt, Entry, Step, Task
from consigne.models.values import CallState, EntryKind, EventKind


def record(tx: Transaction, lease: Lease, given: Entry, new: bool) -> None:
    """Stores a READ call, a call that never ran, or a note."""
    task = prove(tx, lease, records=new or given.state is not CallState.STARTED)
    if not new:
        call_states.copy_report(tx, tx.one(Entry, given.id), given)
        return
    entry = given.copy()
    if entry.state is CallState.STARTED:
        entry.running_in = task.id
    tx.add(entry)
    if entry.kind is EntryKind.CALL:
        tx.emit(task, EventKind.CALL_RECORDED, subject_id=entry.id, text=str(entry.state))


def note(tx: Transaction, lease: Lease, given: Entry, action: Callable[..., Any], *arguments: Any) -> Entry:
    """Applies a rule to the task and journals what it returns, so that a replay does neither again."""
    entry = given.copy()
    entry.result = encoding.dumps(action(tx, prove_uninterrupted(tx, lease, records=True), *arguments))
    return tx.add(entry)


def see(tx: Transaction, lease: Lease, model: type[Step], id: str, turn: int, raised: str | None) -> None:
    """Records the turn in which the agent got a step's result. `raised` names the error, if a call gave one."""
    prove(tx, lease)
    step = tx.one(model, id)
    step.turn = turn
    if not isinstance(step, Entry):
        return
    step.raised = raised
    if raised is None and (step.running_in or step.doubted_in):
        unknown_calls.mark_seen(step)
    if step.same_as_id and not step.tries and (earlier := tx.get(Entry, step.same_as_id)):
        repeats.note_result_given(tx, earlier, lease.task_id)


def begin(tx: Transaction, lease: Lease, proposal: Proposal) -> Entry:
    """Commits the intent of a new effect, or raises `Obstructed`. The tool runs only if the entry is STARTED."""
    task = prove_uninterrupted(tx, lease, records=True)
    earlier = repeats.earlier_action(tx, task, proposal)
    entry = proposal.entry.copy()
    if (tree := tx.tree(task.id)).tasks > 1 or tree.family_ids:
        entry.action = repeats.action_of(entry, tree)
    if earlier and earlier.state is CallState.SUCCEEDED:
        return _take_result(tx, entry, earlier)
    if not proposal.approved:
        raise Obstructed(Obstacle.APPROVAL)
    if not proposal.admitted:
        budgets.must_have_room(tx, task)
    tx.add(entry)
    if earlier:
        entry.key, entry.same_as_id = earlier.key, earlier.id
        unknown_calls.mark_unseen(tx, entry)
    if not ((lease.resumable or entry.name == task.agent) and backup_holds.withholds(tx, entry)):
        call_states.start_try(tx, entry, lease.number)
    return entry


def _take_result(tx: Transaction, entry: Entry, earlier: Entry) -> Entry:
    """Journals the call as a note that stands for `earlier`. If no agent gets to see it, the note becomes unseen."""
    entry.kind, entry.state, entry.result = EntryKind.NOTE, CallState.SUCCEEDED, earlier.result
    entry.same_as_id, entry.running_in, entry.ended_at = earlier.id, entry.task_id, tx.now
    repeats.note_result_given(tx, earlier, entry.task_id)
    return tx.add(entry)


def try_again(tx: Transaction, lease: Lease, id: str) -> Entry:
    """Commits the intent of another try of an IDEMPOTENT call, unless its outcome has become known meanwhile."""
    prove_uninterrupted(tx, lease)
    entry = tx.one(Entry, id)
    if not entry.verification and entry.state in (CallState.STARTED, CallState.UNKNOWN):
        call_states.start_try(tx, entry, lease.number)
    return entry


def end(tx: Transaction, lease: Lease, report: Entry, worker: str) -> Entry | None:
    """Records how a try of an effect ended, even if the lease is lost. None if the task has been deleted."""
    if (entry := tx.get(Entry, report.id)) is None:
        return None
    call_states.end_try(tx, entry, report, worker)
    if report.state is CallState.SUCCEEDED and tx.one(Task, entry.task_id).attempt_id == lease.attempt_id:
        tx.one(Attempt, lease.attempt_id).recorded = True
    return entry


def abandon(tx: Transaction, lease: Lease, id: str) -> None:
    """The agent cancelled the branch that awaited this effect. The effect goes on, but nobody will get its result."""
    prove(tx, lease)
    entry = tx.get(Entry, id)
    if entry and entry.turn is None and (entry.doubted_in or entry.running_in):
        unknown_calls.mark_unseen(tx, entry)
        entry.unseen = replace(unknown_calls.history_of(entry), branch_cancelled=True)


def escape(tx: Transaction, lease: Lease, call_ids: list[str]) -> None:
    """The agent did not catch these calls' `EffectUnknown`, so its next run gets their verdicts in its place."""
    prove(tx, lease)
    for entry in tx.all(Entry, call_ids):
        entry.turn, entry.escaped = None, True


def set_aside(tx: Transaction, lease: Lease, call_ids: list[str]) -> None:
    """A person has let the run go on without these steps, and has been shown those that happened."""
    prove(tx, lease)
    for entry in tx.all(Entry, call_ids):
        entry.set_aside = True
        if entry.state is CallState.SUCCEEDED:
            unknown_calls.mark_seen(entry)
