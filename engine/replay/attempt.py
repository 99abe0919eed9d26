"""An attempt, from its claim to the commit that ends it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from functools import partial
from typing import TypeVar

from consigne.engine import tracing
from consigne.engine.calls import retry
from consigne.engine.claims import Claim
from consigne.engine.errors import Interrupted, LeaseLost, TreeFilled
from consigne.engine.replay import agent_main, failures, foreign_io, timers
from consigne.engine.replay.loop import Reason
from consigne.engine.replay.run import Interruption, Run
from consigne.engine.sdk import files, task_input
from consigne.engine.sdk.context import Context
from consigne.models import Task, Wait
from consigne.models.db.database import Unavailable

log = logging.getLogger("consigne")
T = TypeVar("T")


async def carry_out(run: Run, claim: Claim, leaving: asyncio.Event) -> bool:
    """Returns when the attempt is over, with the run either parked or discarded.

    The result is True if the attempt's last commit recorded that none of its calls still runs. If it is False, the
    caller must then call `acknowledge`.
    """
    run.span = tracing.current()
    try:
        if run.main is None:
            await start(run, claim)
        return await _supervise(run, leaving)
    except Exception as error:
        run.close()
        _interrupt(run, everything=False)
        if not isinstance(error, LeaseLost | TreeFilled):
            log.error("The attempt cannot go on.", exc_info=error, extra={"task_id": run.task.id})
        if not isinstance(error, LeaseLost):
            run.writer.abandon(retry.describe(error))
        return False


async def acknowledge(run: Run) -> None:
    """Waits for every call of an ended attempt to return, and records that. A successor may be waiting for it."""
    while pending := [*run.in_flight, *run.late_threads]:
        await asyncio.wait(pending)
        await asyncio.sleep(0)
    run.writer.acknowledge()


async def start(run: Run, claim: Claim, make_context: Callable[[Run, task_input.TaskInput], Context] = Context) -> None:
    if run.has_history:
        await _outlast_outage(run, partial(run.journal.load, run.store.db))
    context = make_context(run, await _outlast_outage(run, partial(task_input.load, run, claim.origin)))
    variables = copy_context()
    variables.run(files.current.set, run.readable_files)
    foreign_io.watch()
    run.loop.start_timer = partial(timers.start, run)
    run.main = run.loop.create_task(agent_main.main(run, context), context=variables)
    attention = run.attention
    run.main.add_done_callback(lambda _: attention.set())


async def _outlast_outage(run: Run, read: Callable[[], Awaitable[T]]) -> T:
    while True:
        try:
            return await read()
        except Unavailable:
            if run.writer.broken:
                raise
            await asyncio.sleep(0.5)


async def _supervise(run: Run, leaving: asyncio.Event) -> bool:
    assert run.main
    while True:
        run.attention.clear()
        if run.writer.broken:
            raise run.writer.broken
        try:
            if run.interruption or leaving.is_set():
                return await _hand_back(run, leaving)
            if run.loop.fault:
                return await _fail(run, run.loop.fault, leaving)
            if run.main.done():
                return await _conclude(run, leaving)
            if run.waits.behind:
                await _read_closed_waits(run)
            elif run.in_flight or not run.loop.at_rest() or run.waits.on_their_way:
                await run.attention.wait()
            elif not run.loop.count_awaiting(Reason.WAIT):
                return await _fail(run, failures.deadlock(run.loop.unhandled_errors()), leaving)
            else:
                returned = not run.late_threads
                if await _suspend(run, returned=returned):
                    return returned
        except Interrupted:
            run.interrupt()


async def _read_closed_waits(run: Run) -> None:
    """Reads the waits that closed without this run hearing of it, as when another process closed them."""
    db, known = run.store.db, run.waits.wakes
    try:
        if (task := await db.get(Task, run.task.id)) is None:
            raise LeaseLost("the task is gone")
        closed = await db.select(Wait, task_id=task.id, wake__gt=known)
        if known + sum((wait.wake or 0) <= task.wakes for wait in closed) < task.wakes:
            run.limits = await run.writer.limits()  # A change of limits also counts as a wake.
    except Unavailable:
        await asyncio.sleep(0.2)
        return
    run.waits.learn(closed, task.wakes)
    run.observe(task, [])


async def _suspend(run: Run, *, returned: bool) -> bool:
    """Parks the run and ends the attempt. Returns False instead if a wait has closed that the run has yet to see."""
    run.withdraw(*run.journal.unreached_waits)
    run.leave_unreached_questions()
    wakes, suspended = run.waits.wakes, False
    run.park()
    try:
        unreached = tuple(entry.number for entry in run.journal.unreached.values())
        suspended = await run.writer.suspend(wakes, unreached, returned=returned)
    finally:
        if not suspended:
            run.unpark()
    if not suspended:
        run.waits.expect(wakes + 1)
    return suspended


def _interrupt(run: Run, *, everything: bool) -> None:
    for work, interruptible in run.in_flight.items():
        if (everything or interruptible) and isinstance(work, asyncio.Task) and not work.cancelling():
            work.cancel()


async def _await_calls_in_flight(run: Run, leaving: asyncio.Event) -> bool:
    """Waits until the calls in flight are recorded, and returns whether none of the attempt's calls still runs.

    A stop or a shutdown waits only for the grace period.
    """
    loop, deadline = asyncio.get_running_loop(), None
    while run.in_flight:
        run.attention.clear()
        if run.writer.broken:
            raise run.writer.broken
        stopping = run.interruption is Interruption.STOP
        if stopping:
            _interrupt(run, everything=False)
        if deadline is None and (stopping or leaving.is_set()):
            deadline = loop.time() + run.store.settings.grace_seconds
        try:
            async with asyncio.timeout_at(deadline):
                await run.attention.wait()
        except TimeoutError:
            _interrupt(run, everything=True)
            if run.in_flight:
                await asyncio.wait(run.in_flight, timeout=1)
            break
    return not (run.in_flight or run.late_threads)


async def _hand_back(run: Run, leaving: asyncio.Event) -> bool:
    if run.agent.resumable:
        run.close()
    returned = await _await_calls_in_flight(run, leaving)
    run.close()
    await run.writer.hand_back((), returned=returned)
    return returned


async def _conclude(run: Run, leaving: asyncio.Event) -> bool:
    assert run.main
    if run.main.cancelled():
        return await _fail(run, RuntimeError("The agent was cancelled by its own code."), leaving)
    if error := run.main.exception():
        return await _fail(run, error, leaving)
    for unhandled in run.loop.unhandled_errors():
        log.warning("A branch of the agent failed unnoticed.", exc_info=unhandled, extra={"task_id": run.task.id})
    run.leave_unreached_questions()
    run.close()
    _interrupt(run, everything=False)
    returned = await _await_calls_in_flight(run, leaving)
    await run.writer.complete(run.main.result(), returned=returned)
    return returned


async def _fail(run: Run, error: BaseException, leaving: asyncio.Event) -> bool:
    """Fails the task, unless the error is an `EffectUnknown`. Then the next attempt gets the call's verdict instead."""
    run.close()
    returned = await _await_calls_in_flight(run, leaving)  # A retry may still use the result of a READ.
    if call_ids := failures.unknown_effects_in(error):
        run.writer.escape(call_ids)
        await run.writer.hand_back(call_ids, returned=returned)
    else:
        log.error("The agent %s failed.", run.agent.name, exc_info=error, extra={"task_id": run.task.id})
        await run.writer.fail(failures.failure_of(error, run.journal), returned=returned)
    return returned
