"""Journal entries on their way to the agent."""

from typing import Any

from consigne.engine.errors import Declined, EffectUnknown, Rejected, Traceable
from consigne.engine.replay.run import Run
from consigne.engine.rules import calls
from consigne.engine.storage.batch import Operation
from consigne.models import Entry
from consigne.models.values import CallState, EntryKind


async def hand_over(run: Run, entry: Entry) -> str | None:
    """Gives the agent an entry's result in its turn, or raises its error."""
    raised = entry.raised if entry.turn is not None or entry.state is not CallState.SUCCEEDED else None
    await run.see(entry, raised)
    run.journal.entries.pop(entry.slot, None)
    if raised is None:
        return entry.result
    error: Traceable
    if raised == EffectUnknown.__name__:
        error = EffectUnknown(f"{entry.name} may or may not have taken effect: {entry.error}")
    else:
        error = (Declined if raised == Declined.__name__ else Rejected)(entry.error or "", entry.retry_after)
    error.step_id = entry.id
    raise error


def record_at_once(run: Run, slot: str, kind: EntryKind, name: str, **columns: Any) -> Entry:
    """Journals something for which nothing has to run."""
    now = run.store.clock.now()
    state = CallState.REJECTED if columns.get("raised") else CallState.SUCCEEDED
    entry = run.journal.new_entry(slot, kind, name, now, state=state, ended_at=now, **columns)
    run.submit(Operation(calls.record, (entry, True), weight=weight_of(entry)))
    return entry


def weight_of(entry: Entry) -> int:
    return len(entry.arguments or "") + len(entry.result or "")
