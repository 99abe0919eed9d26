"""Phases: blocks of agent code that reserve part of the budget."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from typing import TypeVar

from consigne.engine import encoding
from consigne.engine.errors import EffectUnknown
from consigne.engine.replay import notes
from consigne.engine.replay.run import Run, RunState, current_phase
from consigne.models import Phase, Wait
from consigne.models.values import Amounts

T = TypeVar("T")

_in_ended_phase: ContextVar[bool] = ContextVar("consigne_ended_phase", default=False)
"""A finished phase is being replayed. Phases nested in it reserve nothing, and new calls need their own admission."""


@contextmanager
def _setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        with suppress(ValueError):  # A generator can be closed from another context.
            variable.reset(token)


@asynccontextmanager
async def phase(run: Run, name: str, needed: Amounts) -> AsyncIterator[None]:
    await notes.enter(run)
    if current_phase.get() is not None or _in_ended_phase.get():
        yield
        return
    slot = run.journal.next_slot(encoding.fingerprint("phase", name))
    recorded = run.journal.phases.pop(slot, None)
    if recorded and recorded.ended:
        await run.see(recorded)
        with _setting(_in_ended_phase, True):
            yield
        return
    if recorded:
        run.writer.resume_phase(recorded.id)
    row: Phase | Wait | None = recorded
    while not isinstance(row, Phase):
        row = await run.wait(slot.budget_wait, lambda slot: run.writer.admit(slot, name, needed), afresh=True)
    run.open_phases.add(row.id)
    for_good = True
    try:
        with _setting(current_phase, row.id):
            await run.see(row)
            yield
    except BaseException as error:
        # After the verdict, a replay comes back into the block.
        for_good = not (run.state is RunState.RAISED or BaseExceptionGroup("", [error]).subgroup(EffectUnknown))
        raise
    finally:
        run.open_phases.discard(row.id)
        if not run.discarded:
            run.writer.end_phase(row.id, for_good=for_good)
