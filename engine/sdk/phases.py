"""Phases: blocks of agent code that reserve part of the budget."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from typing import TypeVar

from consigne.engine import encoding
from consigne.engine.errors import EffectUnknown
from consigne.engine.replay import notes
from consigne.engine.replay.run import Run, RunState, current_phase
from consigne.models import Phase, Wait
from consigne.models.values import Amounts

T = TypeVar("T")

_in_ended_phase: ContextVar[bool] = ContextVar("consigne_ended_phase", default=False)
"""True while a finished phase is replayed. Phases inside it reserve nothing, and new calls each check the budget."""


@contextmanager
def _setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        with suppress(ValueError):  # A generator can be closed from another context.
            variable.reset(token)


def _is_nested() -> bool:
    return current_phase.get() is not None or _in_ended_phase.get()


@lru_cache(maxsize=256)
def _fingerprint(name: str) -> str:
    return encoding.fingerprint("phase", name)


def is_recorded(run: Run, name: str) -> bool:
    """Whether an earlier run began the next phase of that name, or waited for room for it."""
    journal = run.journal
    if _is_nested() or not (journal.phases or journal.waits):
        return False
    slot = journal.upcoming_slot(_fingerprint(name))
    return slot in journal.phases or slot.budget_wait in journal.waits


def skip(run: Run, name: str) -> None:
    """Passes over a phase that is not needed. Later phases of that name keep their slots."""
    if not _is_nested():
        run.journal.next_slot(_fingerprint(name))


@asynccontextmanager
async def phase(run: Run, name: str, needed: Amounts) -> AsyncIterator[None]:
    await notes.enter(run)
    if _is_nested():
        yield
        return
    slot = run.journal.next_slot(_fingerprint(name))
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
    ends_for_good = True
    try:
        with _setting(current_phase, row.id):
            await run.see(row)
            yield
    except BaseException as error:
        # If an effect is unknown, the phase is not over: after the verdict, a replay comes back into the block.
        ends_for_good = not (run.state is RunState.RAISED or BaseExceptionGroup("", [error]).subgroup(EffectUnknown))
        raise
    finally:
        run.open_phases.discard(row.id)
        if not run.discarded:
            run.writer.end_phase(row.id, for_good=ends_for_good)
