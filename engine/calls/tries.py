"""One try of a call: running its tool, and recording what came of it.

These coroutines run on the host loop, so cancelling a branch or discarding the run leaves them alone.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from consigne.engine import tracing
from consigne.engine.calls import permits, retry, threads
from consigne.engine.calls.invoke import invoke, is_async, unawaited_work
from consigne.engine.calls.slow_calls import slow_calls_on
from consigne.engine.errors import NotRun
from consigne.engine.replay.attempt_writer import AttemptWriter
from consigne.engine.replay.run import Run
from consigne.engine.sdk.current_call import running_call
from consigne.engine.sdk.definitions import Tool, timeout_of
from consigne.engine.sdk.reports import ToolCall
from consigne.models import Entry
from consigne.models.values import CallState, Effect

Ended = tuple[Entry, float | None]
"""The entry after a try, and the seconds before another if there is to be one."""


async def read(run: Run, tool: Tool[..., Any], entry: Entry, named: dict[str, Any], *, stored: bool) -> Ended:
    """`stored` says whether the journal already has the entry. A quick READ is written only once, when it ends."""

    def record() -> None:
        nonlocal stored
        run.writer.record(entry, new=not stored)
        stored = True

    entry.assign(tries=entry.tries + 1, attempt=run.lease.number, ended_at=None)
    slow_calls = slow_calls_on(run.loop.host)
    slow_calls.watch(run.loop.host, record)
    try:
        delay = await _invoke(run, tool, entry, named)
    except asyncio.CancelledError:
        if stored and not run.discarded:
            entry.state, entry.error = CallState.REJECTED, "The agent cancelled it."
            entry.ended_at = run.store.clock.now()
            record()
        raise
    finally:
        slow_calls.forget(record)
    record()
    return entry, delay


async def act(
    run: Run, tool: Tool[..., Any], commit_intent: Callable[[], Awaitable[Entry]], named: dict[str, Any]
) -> Ended:
    """Runs an effect once its intent is durable."""
    if is_async(tool.function):
        return await _act(run, tool, await commit_intent(), named)
    async with threads.reserved(tool.function, run.task.id):  # A call that only waits for a thread is never UNKNOWN.
        return await _act(run, tool, await commit_intent(), named)


async def _act(run: Run, tool: Tool[..., Any], entry: Entry, named: dict[str, Any]) -> Ended:
    if entry.state is not CallState.STARTED:
        return entry, None
    now, delay = run.store.clock.now(), None
    if now < run.lease_until:
        delay = await _invoke(run, tool, entry, named)
    else:  # The process froze past its lease. A person may since have said that the call did not happen.
        state = CallState.UNKNOWN if entry.doubted_in else CallState.REJECTED
        entry.state, entry.error, entry.raised, entry.ended_at = state, "It never started.", None, now
    # Among many writes, the result's commit would also wait for all the other agents' steps, and stay in doubt longer.
    goes_ahead = run.agent.pace.is_quick and run.agent.resumable and not run.store.committer.is_crowded
    if entry.state is CallState.SUCCEEDED and goes_ahead:
        run.writer.end_effect_ahead(entry)
        return entry, None
    return await run.writer.end_effect(entry), delay


async def _invoke(run: Run, tool: Tool[..., Any], entry: Entry, named: dict[str, Any]) -> float | None:
    if run.rehearsing:
        raise NotRun(f"the result of a new call of {tool.name}")
    if permit := permits.current.get():
        permit.start()
    store = run.store
    running_call.set(call := ToolCall(run, entry))
    timeout = timeout_of(tool.timeout, store.settings.tool_timeout_seconds)
    try:
        with tracing.span("call", tool.name, entry.task_id, entry.id, run.span):
            on_late_thread = partial(_record_late_result, run, run.writer, tool, entry)
            value = await invoke(tool.function, *tool.signature.spread(named), timeout, on_late_thread)
    except Exception as error:
        return retry.fail(entry, error, tool.retries, store.clock.now())
    finally:
        call.finish()
    retry.succeed(entry, value, tool.signature.result, store.settings.max_value_bytes, store.clock.now())
    return None


def _record_late_result(
    run: Run, writer: AttemptWriter, tool: Tool[..., Any], entry: Entry, thread: asyncio.Future[Any]
) -> None:
    """Records what a thread does after its call has timed out or been cancelled."""
    store, late = run.store, entry.copy()

    def arrived(_: object) -> None:
        if isinstance(error := thread.exception() or unawaited_work(thread.result()), Exception):
            retry.fail(late, error, 0, store.clock.now())
        else:
            retry.succeed(
                late, thread.result(), tool.signature.result, store.settings.max_value_bytes, store.clock.now()
            )
        if late.effect is not Effect.READ:
            writer.end_effect_late(late)
        run.late_threads.discard(thread)
        run.attention.set()

    run.late_threads.add(thread)
    thread.add_done_callback(arrived)
