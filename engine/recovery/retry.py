"""Works out what a retry does again, when it starts from a call or reads a tool again."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from consigne.engine.auth.viewer import Viewer
from consigne.engine.errors import ErrorCode, Refusal, invalid
from consigne.engine.recovery.journals import WITHOUT_VALUES, call_in, done_again, is_read, managed_task, subtree
from consigne.engine.replay import timers
from consigne.engine.rules import steering
from consigne.engine.rules.steering import Redo
from consigne.engine.storage.store import Store
from consigne.models import Entry, Task, Wait
from consigne.models.db.database import Reader
from consigne.models.values import Effect, EntryKind, WaitKind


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
    task = await managed_task(db, viewer, id)
    tasks = await subtree(db, task)
    entries: list[Entry] = []
    notes = []
    if from_call is not None:
        call = await call_in(db, tasks, from_call)
        later = await db.select(Entry, task_id=call.task_id, id__gte=call.id, order="id", trim=WITHOUT_VALUES)
        entries += done_again(later)
        if call.turn is None and await _timers_around(db, [call]):
            entries.append(call)  # An effect that a timeout cut off. The agent now gets its result.
        notes.append(f"from a call of {call.name}")
    if reread_tool is not None:
        entries += await _reads_of(db, tasks, reread_tool.strip())
        notes.append(f"reading {reread_tool.strip()} again")
    attempts = {task_id: tasks[task_id].attempts for task_id in {entry.task_id for entry in entries}}
    if running := sorted(task_id for task_id in attempts if tasks[task_id].attempt_id):
        raise Refusal(ErrorCode.INVALID_STATE, "The task is running. Pause it first.", blockers=running)
    entry_ids = tuple({entry.id: None for entry in entries})
    return Redo(entry_ids, attempts, f"Retried {', '.join(notes)}", await _timers_around(db, entries))


async def _timers_around(db: Reader, calls: Sequence[Entry]) -> tuple[str, ...]:
    """The timers that were running when one of the calls began, and have fired since.

    A replay would otherwise fire such a timeout at once, and cancel the call before it could run again.
    """
    starts: defaultdict[str, list[int]] = defaultdict(list)
    for call in sorted(calls, key=lambda call: call.started_at):
        starts[call.task_id].append(call.started_at)
    if not starts:
        return ()
    in_force: dict[str, Any] = {"task_id__in": starts, "superseded": False, "turn__ne": None}
    waits = await db.select(Wait, kind=WaitKind.DEADLINE, **in_force)
    notes = await db.select(Entry, kind=EntryKind.NOTE, name=timers.NOTE_NAME, trim=WITHOUT_VALUES, **in_force)
    spans = [(wait.id, wait.task_id, wait.since, wait.closed_at) for wait in waits]
    # A note with `same_as_id` stands for a repeated call, here of a tool that is itself named "timer".
    spans += [(note.id, note.task_id, note.started_at, note.ended_at) for note in notes if not note.same_as_id]
    return tuple(
        id
        for id, task_id, since, fired_at in spans
        if bisect_left(starts[task_id], since) < bisect_left(starts[task_id], fired_at or 0)
    )


async def _reads_of(db: Reader, tasks: dict[str, Task], tool: str) -> list[Entry]:
    named = await db.select(Entry, task_id__in=tasks, name=tool, superseded=False, trim=WITHOUT_VALUES)
    if reads := [entry for entry in named if is_read(entry)]:
        return reads
    if any(entry.effect is not Effect.READ for entry in named):
        raise invalid("rereadTool", f"{tool} is not a READ tool, and an effect is never run a second time.")
    raise invalid("rereadTool", f"The task has no recorded call of a tool named {tool[:200]!r}.")
