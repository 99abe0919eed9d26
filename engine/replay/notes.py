"""Hands journal entries to the agent, and records notes.

A note is the entry for anything that is not a call or a delegation, such as `ctx.now()` or a change of the plan.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from consigne.engine import encoding
from consigne.engine.errors import Refusal, rejection
from consigne.engine.input import validation
from consigne.engine.replay import recorded_errors
from consigne.engine.replay.run import Run, RunState
from consigne.models import Entry, ids
from consigne.models.slots import Slot
from consigne.models.values import CallState, EntryKind

Change = Callable[[Entry], Awaitable[Entry]]
"""A method of the attempt's writer that makes a change and stores its result in the note that it is given."""


async def enter(run: Run) -> None:
    """Starts every operation of a context. After a run is discarded or has returned, its code can start nothing."""
    if run.state is not RunState.RUNNING:
        await asyncio.sleep(0)
        raise asyncio.CancelledError
    if run.loop.fault:
        raise run.loop.fault
    if run.agent.resumable and not run.loop.is_current():
        raise RuntimeError(
            "Only agent code can use the agent's context. In a tool, use current_call() for progress, text and usage."
        )


async def hand_over(run: Run, entry: Entry) -> str | None:
    """Gives the agent an entry's result in its turn, or raises its error."""
    raised = entry.raised if entry.turn is not None or entry.state is not CallState.SUCCEEDED else None
    await run.see(entry, raised)
    run.journal.entries.pop(entry.slot, None)
    if entry.same_as_id and not entry.tries and ids.task_of(entry.same_as_id) != entry.task_id:
        run.journal.informed_of.add(entry.same_as_id)
    if entry.proposed_arguments and entry.kind is EntryKind.CALL:
        run.journal.changed_calls.append(entry)
    if raised is not None:
        run.forgotten_children.note_error()
        run.journal.hidden_after.update((entry.redacted or {}).values())
        raise recorded_errors.rebuild(entry, raised)
    # A large result is read this late so that those of parallel branches are not all in memory at once.
    await run.read_in_full(entry)
    return entry.result


def record(run: Run, slot: Slot, kind: EntryKind, name: str, **columns: Any) -> Entry:
    """Adds an entry that is already finished, such as a note or a refused call."""
    now = run.store.clock.now()
    state = CallState.REJECTED if columns.get("raised") else CallState.SUCCEEDED
    started_at = columns.pop("started_at", now)
    entry = run.journal.new_entry(slot, kind, name, started_at, state=state, ended_at=now, **columns)
    run.writer.record(entry, new=True)
    return entry


def reach(run: Run, name: str, arguments: Any) -> tuple[Slot, Entry | None]:
    journal = run.journal
    return journal.reach(journal.entries, journal.next_slot(encoding.fingerprint("note", name, arguments)))


async def reading(
    run: Run,
    name: str,
    arguments: Any,
    compute: Callable[[], Awaitable[Any]],
    *,
    same_as_id: str | None = None,
    typed: bool = False,
) -> str | None:
    """Returns as JSON what `compute` gives, or gave in an earlier run.

    If the value contains a call's result, pass that call as `same_as_id`, so that its effect counts as seen.
    """
    slot, entry = reach(run, name, arguments)
    if entry is None:
        await run.catch_up()
        result = validation.value(await compute(), "value", run.store.settings, typed=typed)
        entry = record(run, slot, EntryKind.NOTE, name, result=result, same_as_id=same_as_id)
    return await hand_over(run, entry)


async def applied(run: Run, name: str, arguments: Any, change: Change) -> str | None:
    """The JSON of what the change returns. It is made once, however often the agent is replayed."""
    slot, entry = reach(run, name, arguments)
    return await hand_over(run, entry or await apply(run, slot, name, change))


async def apply(run: Run, slot: Slot, name: str, change: Change) -> Entry:
    await run.catch_up()
    note = run.journal.new_entry(slot, EntryKind.NOTE, name, run.store.clock.now(), state=CallState.SUCCEEDED)
    try:
        return await change(note)
    except Refusal as refusal:
        raise rejection(refusal) from None
