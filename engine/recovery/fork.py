"""Works out which part of a journal a fork starts with."""

from consigne.engine.auth.viewer import Viewer
from consigne.engine.errors import ErrorCode, Refusal
from consigne.engine.input import validation
from consigne.engine.recovery.journals import call_in, done_again, managed_task, subtree
from consigne.engine.rules import forks
from consigne.engine.storage.batch import Operation
from consigne.engine.storage.store import Store
from consigne.models import Entry, Task, Tree, Wait, ids
from consigne.models.db.database import Reader
from consigne.models.values import CallState, Effect, EntryKind, TaskState, WaitKind, WaitState

_FORK_TRIES = 3


async def fork(store: Store, viewer: Viewer, id: str, from_call: str, idempotency_key: str | None) -> Task:
    keyed = validation.keyed(idempotency_key, id, from_call)
    if keyed and (first := await store.inspect(forks.earlier_fork, viewer, keyed)):
        return first.copy()
    await store.catalog.refresh(store.db)
    for _ in range(_FORK_TRIES):
        journal = await _journal_to_copy(store.db, viewer, id, from_call)
        locks = ((Tree, ids.tree_of(id)),)
        if task := await store.submit(
            Operation(forks.fork, (viewer, id, journal, keyed), locks, weight=journal.weight)
        ):
            return task  # type: ignore[no-any-return]
    raise Refusal(ErrorCode.INVALID_STATE, "The task is running, or in the middle of an effect. Pause it first.")


async def _journal_to_copy(db: Reader, viewer: Viewer, id: str, from_call: str) -> forks.CopiedJournal:
    """What a fork starts with: the journal before the call, and the effects from that call on."""
    tree = await db.get(Tree, ids.tree_of(id))  # Read first: if the journal changes later, so does this version.
    task = await managed_task(db, viewer, id)
    assert tree
    call = await call_in(db, {id: task}, from_call)
    end = ids.numbered(Entry.KIND, id, Entry.FIRST_SEND)
    entries = await db.select(Entry, task_id=id, id__lt=end, order="id")
    earlier, later = [e for e in entries if e.id < call.id], [e for e in entries if e.id >= call.id]
    # A READ that had no result yet runs again. So does an effect that was rejected and was about to be tried again.
    kept = [entry for entry in earlier if entry.state is not CallState.STARTED]
    again = {entry.id for entry in done_again(later)}
    for entry in later:
        if entry.effect is not Effect.READ and entry.state is not CallState.STARTED:
            if entry.id in again and entry.state is CallState.SUCCEEDED:
                # The agent got `EffectUnknown`, but the verdict was HAPPENED. The fork gets the result.
                entry.turn = entry.raised = None
            elif entry.id in again:
                entry.superseded, entry.turn = True, None
            kept.append(entry)
        elif entry.kind is EntryKind.DELEGATION and (child := await _child_with_effects(db, entry)):
            if child.state is not TaskState.COMPLETED:
                entry.slot, entry.turn = entry.slot.left_behind, None
            kept.append(entry)
    waits = await db.select(Wait, task_id=id, turn__ne=None, order="id")
    return forks.CopiedJournal(tree.version, call.name, kept, [wait for wait in waits if _is_inherited(wait, call)])


def _is_inherited(wait: Wait, call: Entry) -> bool:
    """Whether a fork from that call keeps the wait's result. Otherwise it asks, or waits, again."""
    if wait.state not in (WaitState.RESOLVED, WaitState.EXPIRED) or wait.kind is WaitKind.VERIFICATION:
        return False
    if call.turn is not None:
        return (wait.turn or 0) < call.turn
    # The agent never got the call's result, so only the times say which came first. A timer counts from when it
    # fired, because one that was still running may be the timeout that cancelled the call.
    return ((wait.closed_at or 0) if wait.kind is WaitKind.DEADLINE else wait.since) <= call.started_at


async def _child_with_effects(db: Reader, delegation: Entry) -> Task | None:
    """The delegation's child, if it or a task under it made an effect. Other children can simply run again."""
    if delegation.subject_id is None or (child := await db.get(Task, delegation.subject_id)) is None:
        return None
    under = await subtree(db, child)
    effects = {"effect__ne": Effect.READ, "state__ne": CallState.REJECTED}
    return child if await db.count_each(Entry, "effect", task_id__in=under, **effects) else None
