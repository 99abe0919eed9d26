"""The journal's calls and notes. An effect commits its intent before it starts and its result before it is seen."""

from collections.abc import Callable, Container
from typing import Any

from consigne.engine import encoding
from consigne.engine.rules import backup_holds, budgets, unknown_calls, waits
from consigne.engine.rules.leases import Lease, prove, prove_going
from consigne.engine.storage.transaction import Transaction
from consigne.models import Attempt, Entry, Step, Task, ids
from consigne.models.values import CallState, Effect, EntryKind, EventKind

KEYED = "key:"
"""Starts the fingerprint of a call that was given a key."""
_RESULT = ("result", "error", "raised", "retry_after", "ended_at", "returned", "tries", "attempt")


class Held(Exception):
    """Another call of the same tool has to be verified first."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry


def fingerprint_of(entry: Entry) -> str:
    return entry.slot.partition("#")[0]


def record(tx: Transaction, lease: Lease, given: Entry, new: bool) -> None:
    """Stores a READ call, a call that never ran, or a note."""
    task = prove(tx, lease, records=new or given.state is not CallState.STARTED)
    if not new:
        _update(tx, tx.one(Entry, given.id), given)
        return
    entry = given.copy()
    if entry.state is CallState.STARTED:
        entry.running_in = task.id
    tx.add(entry)
    if entry.kind is EntryKind.CALL:
        tx.emit(task, EventKind.CALL_RECORDED, subject_id=entry.id)


def _update(tx: Transaction, entry: Entry, given: Entry) -> None:
    for column in _RESULT:
        setattr(entry, column, getattr(given, column))
    unknown_calls.set_state(tx, entry, given.state)


def note(tx: Transaction, lease: Lease, given: Entry, action: Callable[..., Any], *arguments: Any) -> Entry:
    """Applies a rule to the task and journals what it returns, so that a replay does neither again."""
    entry = given.copy()
    entry.result = encoding.dumps(action(tx, prove_going(tx, lease, records=True), *arguments))
    return tx.add(entry)


def see(tx: Transaction, lease: Lease, model: type[Step], id: str, turn: int, raised: str | None) -> None:
    """Records that the agent got a step's result, in which turn, and for a call as which error."""
    prove(tx, lease)
    step = tx.one(model, id)
    step.turn = turn
    if isinstance(step, Entry):
        step.raised = raised
        if step.doubted_in and raised is None:
            step.doubted_in = None


def precedent(tx: Transaction, lease: Lease, given: Entry, abandoned: Container[str]) -> Entry | None:
    """An identical earlier call whose outcome the agent never learned. Raises `Held` if the tool is blocked.

    `abandoned` holds the slots of the calls whose branches the agent has cancelled.
    """
    same = None
    for entry in tx.find(Entry, "doubted_in", ids.tree_of(given.id)):
        if entry.id == given.id or entry.name != given.name or entry.kind is not EntryKind.CALL:
            continue
        if entry.task_id == lease.task_id or tx.one(Task, entry.task_id).finished:
            if entry.state is CallState.UNKNOWN and Effect.EXTERNAL in (entry.effect, given.effect):
                raise Held(entry.copy())
            if fingerprint_of(entry) == fingerprint_of(given) and _stands_for(entry, given, abandoned):
                same = entry
    return same


def _stands_for(earlier: Entry, given: Entry, abandoned: Container[str]) -> bool:
    """False for a twin in a parallel branch that is on its way to a result of its own, and for another task's key."""
    if earlier.task_id != given.task_id:
        return not given.slot.startswith(KEYED) or earlier.arguments == given.arguments
    return earlier.turn is not None or earlier.set_aside or earlier.slot in abandoned or given.slot.startswith(KEYED)


def begin(
    tx: Transaction,
    lease: Lease,
    given: Entry,
    new: bool,
    admitted: bool,
    abandoned: Container[str],
    checked: str | None,
) -> Entry:
    """Commits an effect's intent. The tool runs only if the entry returned is STARTED.

    `checked` is an earlier call whose verdict the run has found to fit the tool's own type.
    """
    task = prove_going(tx, lease, records=new)
    earlier = precedent(tx, lease, given, abandoned)
    if not new:
        entry = tx.one(Entry, given.id)
        if entry.verification or entry.state is CallState.SUCCEEDED:
            return entry
        assert entry.effect is not Effect.EXTERNAL, "an EXTERNAL call runs once"
    elif earlier and earlier.state is CallState.SUCCEEDED:
        if earlier.verification and earlier.id != checked:
            raise Held(earlier.copy())
        echo = given.copy()
        echo.kind, echo.effect, echo.state, echo.result = EntryKind.NOTE, Effect.READ, earlier.state, earlier.result
        return tx.add(echo)
    else:
        if not admitted:
            budgets.must_have_room(tx, task)
        entry = tx.add(given.copy())
        if earlier:
            entry.key, entry.doubted_in = earlier.key, earlier.doubted_in
        if (lease.resumable or entry.name == task.agent) and backup_holds.withholds(tx, entry):
            return entry
    entry.tries += 1
    entry.attempt, entry.ended_at, entry.escaped = lease.number, None, False
    unknown_calls.set_state(tx, entry, CallState.STARTED)
    return entry


def end(tx: Transaction, lease: Lease, given: Entry, worker: str) -> Entry | None:
    """Records how an effect ended. It needs no lease: what a lost worker knows settles a call that is still UNKNOWN."""
    if (entry := tx.get(Entry, given.id)) is None:
        return None
    task = tx.one(Task, entry.task_id)
    own = entry.state is CallState.STARTED and (entry.attempt, entry.tries) == (given.attempt, given.tries)
    if own:
        _update(tx, entry, given)
        if task.attempt_id == lease.attempt_id and given.state is CallState.SUCCEEDED:
            tx.one(Attempt, lease.attempt_id).recorded = True
    elif entry.state is not CallState.UNKNOWN:
        late = {"call": entry.id, "tool": entry.name, "result": encoding.loads(given.result), "error": given.error}
        waits.keep_late(tx, task, worker, encoding.dumps(late))
    elif given.state is CallState.SUCCEEDED or (given.state is CallState.REJECTED and entry.effect is Effect.EXTERNAL):
        entry.result, entry.ended_at = given.result, given.ended_at
        if entry.turn is None and given.error:
            entry.error, entry.raised = given.error, given.raised
        unknown_calls.set_state(tx, entry, given.state)
    elif entry.tries == given.tries:
        entry.ended_at, entry.returned = given.ended_at, given.returned
    if entry.state is CallState.SUCCEEDED and entry.doubted_in and entry.effect is Effect.IDEMPOTENT:
        for twin in unknown_calls.unverified(tx, entry.id):
            if twin.key == entry.key:
                twin.result, twin.doubted_in = entry.result, None
                unknown_calls.set_state(tx, twin, CallState.SUCCEEDED)
                unknown_calls.settled(tx, twin, worker)
    if entry.state in (CallState.SUCCEEDED, CallState.REJECTED) and (entry.doubted_in or not own):
        unknown_calls.settled(tx, entry, worker)
    return entry


def escape(tx: Transaction, lease: Lease, call_ids: list[str]) -> None:
    """The agent did not catch these calls' `EffectUnknown`, so its next run gets their verdicts in its place."""
    prove(tx, lease)
    for entry in tx.all(Entry, call_ids):
        entry.turn, entry.escaped = None, True


def set_aside(tx: Transaction, lease: Lease, call_ids: list[str]) -> None:
    prove(tx, lease)
    for entry in tx.all(Entry, call_ids):
        entry.set_aside = True
