"""The timers behind `asyncio.sleep`, `timeout` and `wait_for` in agent code.

A timer that fires is journalled, and one that is soon cancelled leaves no trace. A short one runs in the worker's
memory. A long one is a DEADLINE wait, which holds no worker.
"""

from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from consigne.engine import encoding
from consigne.engine.clock import micros_of
from consigne.engine.replay import notes
from consigne.engine.replay.loop import Reason, Turn
from consigne.engine.replay.run import Run
from consigne.models.values import EntryKind

LONG_SECONDS = 1.0
NOTE_NAME = "timer"


def start(run: Run, seconds: float) -> Callable[[], Coroutine[Any, Any, None]]:
    """Notes the time at once, so that the journal shows which calls began while the timer was running."""
    return partial(_elapse, run, seconds, run.store.clock.now())


async def _elapse(run: Run, seconds: float, since: int) -> None:
    """Returns when it is the timer's turn to fire."""
    journal, until = run.journal, since + micros_of(seconds)
    slot = journal.next_slot(encoding.fingerprint("timer", _recognisable_length(seconds)))
    slot, entry = journal.reach(journal.entries, slot)
    slot, wait = journal.reach(journal.waits, slot)
    if entry is None and wait is None:
        await run.catch_up()
        if seconds < LONG_SECONDS:
            await run.sleep_briefly(seconds, Reason.TIMER)
            entry = notes.record(run, slot, EntryKind.NOTE, NOTE_NAME, started_at=since)
        else:
            await _until_worth_recording(run)
    if entry:
        await notes.hand_over(run, entry)
    else:
        await run.see(await run.wait(slot, lambda slot: run.writer.sleep(slot, None, until, since=since)))
    journal.last_timer_id = journal.last_seen_id


def _recognisable_length(seconds: float) -> int | None:
    """The length in milliseconds by which a replay recognises the timer.

    It is None if that is not a whole number. Such a length probably includes random jitter, which differs in a replay.
    """
    milliseconds = min(seconds * 1000, 1e15)
    return round(milliseconds) if abs(milliseconds - round(milliseconds)) < 1e-5 else None


async def _until_worth_recording(run: Run) -> None:
    """Returns when the run has nothing else to do, or has been busy for a while. Most timeouts end before that."""
    idle = run.loop.turn(Turn.IDLE)
    patience = run.loop.host.call_later(LONG_SECONDS, run.loop.release, idle)
    try:
        await idle
    finally:
        patience.cancel()
