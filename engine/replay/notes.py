"""Notes: the journal's record of whatever else an agent reads or does through its context."""

import asyncio
import inspect
from collections.abc import Callable
from typing import Any

from consigne.engine import encoding
from consigne.engine.errors import Refusal, rejection
from consigne.engine.input import validation
from consigne.engine.replay.entries import hand_over, record_at_once
from consigne.engine.replay.run import Run
from consigne.engine.rules import calls
from consigne.engine.sdk.current_call import running_call
from consigne.engine.storage.batch import Operation
from consigne.models import Entry
from consigne.models.values import CallState, EntryKind


async def enter(run: Run) -> None:
    """Starts every operation of a context. After a run is discarded or has returned, its code can start nothing."""
    if run.gate.closed or run.returned:
        await asyncio.sleep(0)
        raise asyncio.CancelledError
    if run.agent.resumable and running_call.get():
        raise RuntimeError("A tool cannot use the agent's context. Use current_call() for progress, text and usage.")


def reach(run: Run, name: str, arguments: Any) -> tuple[str, Entry | None]:
    journal = run.journal
    return journal.reach(journal.entries, journal.next_slot(encoding.fingerprint("note", name, arguments)))


async def reading(run: Run, name: str, arguments: Any, compute: Callable[[], Any]) -> str | None:
    """The JSON of what `compute` gives, or gave in an earlier run."""
    slot, entry = reach(run, name, arguments)
    if entry is None:
        await run.catch_up()
        value = compute()
        result = validation.value(await value if inspect.isawaitable(value) else value, "value", run.store.settings)
        entry = record_at_once(run, slot, EntryKind.NOTE, name, result=result)
    return await hand_over(run, entry)


async def applied(run: Run, name: str, arguments: Any, action: Callable[..., Any], *parameters: Any) -> str | None:
    """The JSON of what a rule returns. The rule is applied once, however often the agent is replayed."""
    slot, entry = reach(run, name, arguments)
    return await hand_over(run, entry or await apply(run, slot, name, action, parameters))


async def apply(
    run: Run, slot: str, name: str, action: Callable[..., Any], parameters: tuple[Any, ...], weight: int = 0
) -> Entry:
    await run.catch_up()
    entry = run.journal.new_entry(slot, EntryKind.NOTE, name, run.store.clock.now(), state=CallState.SUCCEEDED)
    try:
        return await run.settle(Operation(calls.note, (entry, action, *parameters), weight=weight))  # type: ignore[no-any-return]
    except Refusal as refusal:
        raise rejection(refusal) from None
