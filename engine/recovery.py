"""Reads journals to work out what a retry from a call does again, and what a fork starts with.

Both follow one principle: a READ after the chosen call runs again, and an effect that may have happened never does.
"""

from collections.abc import Sequence

from consigne.engine.auth.permissions import Permission
from consigne.engine.auth.viewer import Viewer
from consigne.engine.errors import ErrorCode, Refusal, invalid, not_found
from consigne.engine.input import validation
from consigne.engine.rules import forks, steering
from consigne.engine.rules.steering import Redo
from consigne.engine.storage.batch import Operation
from consigne.engine.storage.store import Store
from consigne.models import Entry, Task, Tree, Wait, ids
from consigne.models.db.database import Reader
from consigne.models.db.trimming import Trim
from consigne.models.values import CallState, Effect, EntryKind, TaskState, WaitKind, WaitState

_NO_VALUES = Trim(0, ("arguments", "result", "result_schema"))
_FORK_TRIES = 3


async def retry(store: Store, viewer: Viewer, id: str, from_call: str | None, reread_tool: str | None) -> Task:
    redo: Redo | Refusal | None = None
    if from_call is not None or reread_tool is not None:
        try:
            redo = await find_redo(store.db, viewer, id, from_call, reread_tool)
        except Refusal as refusal:
            redo = refusal  # The rule raises it, unless this repeats a keyed request that succeeded.
    return await store.write(id, steering.retry, viewer, id, redo)


async def find_redo(
    db: Reader, viewer: Viewer, id: str, from_call: str | None = None, reread_tool: str | None = None
) -> Redo:
    """Finds what a retry does again, among the steps from `from_call` on and the calls of `reread_tool`."""
    task = await _steerable(db, viewer, id)
    tasks = await _subtree(db, task)
    entries: list[Entry] = []
    notes = []
    if from_call is not None:
        call = await _call_in(db, tasks, from_call)
        later = await db.select(Entry, task_id=call.task_id, id__gte=call.id, order="id", trim=_NO_VALUES)
        entries += _done_again(later)
        notes.append(f"from a call of {call.name}")
    if reread_tool is not None:
        entries += await _reads_of(db, tasks, reread_tool.strip())
        notes.append(f"reading {reread_tool.strip()} again")
    attempts = {task_id: tasks[task_id].attempts for task_id in {entry.task_id for entry in entries}}
    if running := sorted(task_id for task_id in attempts if tasks[task_id].attempt_id):
        raise Refusal(ErrorCode.INVALID_STATE, "The task is running. Pause it first.", blockers=running)
    return Redo(tuple({entry.id: None for entry in entries}), attempts, f"Retried {', '.join(notes)}")


async def _reads_of(db: Reader, tasks: dict[str, Task], tool: str) -> list[Entry]:
    named = await db.select(Entry, task_id__in=tasks, name=tool, superseded=False, trim=_NO_VALUES)
    if reads := [entry for entry in named if _is_read(entry)]:
        return reads
    if any(entry.effect is not Effect.READ for entry in named):
        raise invalid("rereadTool", f"{tool} is not a READ tool, and an effect is never run a second time.")
    raise invalid("rereadTool", f"The task has no recorded call of a tool named {tool[:200]!r}.")


def _is_read(entry: Entry) -> bool:
    """A keyed note stands for a repeated call, and holds a copy of its result."""
    is_call = entry.kind is EntryKind.CALL or (entry.kind is EntryKind.NOTE and entry.slot.is_keyed)
    return is_call and entry.effect is Effect.READ


def _done_again(later: Sequence[Entry]) -> list[Entry]:
    """Which of a call and the entries after it are done again: the READs, and the effects that ended in an error.

    If the agent repeated a failed effect until it went through, the failures stay. A replay then reaches that success.
    """
    last_effect = {
        entry.slot.fingerprint: entry.id
        for entry in later
        if entry.effect is not Effect.READ and entry.state is not CallState.REJECTED
    }

    def is_final_error(entry: Entry) -> bool:
        repeated = last_effect.get(entry.slot.fingerprint, "") > entry.id
        # The chosen call's `EffectUnknown` gives way to its verdict.
        return bool(entry.raised) and not repeated and (entry.state is CallState.REJECTED or entry is later[0])

    calls = [entry for entry in later if not entry.superseded]
    return [entry for entry in calls if _is_read(entry) or (entry.kind is EntryKind.CALL and is_final_error(entry))]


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
    raise Refusal(ErrorCode.INVALID_STATE, "The task is at work, or in the middle of an effect. Pause it first.")


async def _journal_to_copy(db: Reader, viewer: Viewer, id: str, from_call: str) -> forks.CopiedJournal:
    """What a fork starts with: the journal before the call, and the effects from that call on."""
    tree = await db.get(Tree, ids.tree_of(id))  # First, so that its version shows any change to what is read next.
    task = await _steerable(db, viewer, id)
    assert tree
    call = await _call_in(db, {id: task}, from_call)
    end = ids.numbered(Entry.KIND, id, Entry.FIRST_SEND)
    entries = await db.select(Entry, task_id=id, id__lt=end, order="id")
    earlier, later = [e for e in entries if e.id < call.id], [e for e in entries if e.id >= call.id]
    # A READ that had no result yet runs again. So does an effect that was rejected and was about to be tried again.
    kept = [entry for entry in earlier if entry.state is not CallState.STARTED]
    again = {entry.id for entry in _done_again(later)}
    for entry in later:
        if entry.effect is not Effect.READ and entry.state is not CallState.STARTED:
            if entry.id in again and entry.state is CallState.SUCCEEDED:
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
    if wait.kind is WaitKind.DEADLINE and (wait.closed_at or 0) > call.started_at and call.turn is None:
        return False  # The agent never got the call's result, so this may be the timeout that cancelled it.
    seen_before = call.turn is None or (wait.turn or 0) < call.turn
    closed = wait.state in (WaitState.RESOLVED, WaitState.EXPIRED)
    return seen_before and closed and wait.kind is not WaitKind.VERIFICATION


async def _child_with_effects(db: Reader, delegation: Entry) -> Task | None:
    """The delegation's child, if it or a task under it made an effect. Other children can simply run again."""
    if delegation.subject_id is None or (child := await db.get(Task, delegation.subject_id)) is None:
        return None
    under = await _subtree(db, child)
    effects = {"effect__ne": Effect.READ, "state__ne": CallState.REJECTED}
    return child if await db.count_each(Entry, "effect", task_id__in=under, **effects) else None


async def _steerable(db: Reader, viewer: Viewer, id: str) -> Task:
    task = await db.get(Task, id)
    if task is None:
        raise not_found("task")
    viewer.must(Permission.MANAGE, task)
    return task


async def _subtree(db: Reader, task: Task) -> dict[str, Task]:
    tree_key = ids.twin(Task.KIND, ids.tree_of(task.id))
    in_tree = await db.select(Task, id__gt=tree_key, id__lt=tree_key + "g", trim=Trim(0, ("outcome", "failure")))
    return {each.id: each for each in in_tree if each.path.startswith(task.path)}


async def _call_in(db: Reader, tasks: dict[str, Task], id: str) -> Entry:
    id = id.strip()
    found = await db.select(Entry, id=id, trim=_NO_VALUES) if ids.kind_of(id) == Entry.KIND else []
    if not found or found[0].task_id not in tasks or found[0].kind is not EntryKind.CALL:
        raise not_found("call in this task", "fromCall")
    return found[0]
