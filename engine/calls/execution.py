"""Running a tool once, and recording what came of it."""

import asyncio
from functools import partial
from typing import Any

from consigne.engine import tracing
from consigne.engine.calls import retry
from consigne.engine.calls.invoke import invoke
from consigne.engine.errors import LeaseLost
from consigne.engine.replay.entries import weight_of
from consigne.engine.replay.run import Run
from consigne.engine.rules import calls
from consigne.engine.sdk.current_call import running_call
from consigne.engine.sdk.definitions import Tool, timeout_of
from consigne.engine.sdk.reports import ToolCall
from consigne.engine.storage.batch import Operation
from consigne.models import Entry
from consigne.models.values import CallState, Effect

_SHOW_READ_AFTER = 0.1
"""Seconds. A quicker READ is written once, when it ends."""


class Execution:
    """Its coroutines run outside the agent's branches, so discarding a run leaves them alone."""

    def __init__(self, run: Run, tool: Tool[..., Any]) -> None:
        self._run, self._tool = run, tool
        self._stored = True
        """The journal has the entry already."""
        self._checked: str | None = None
        """The earlier call whose verdict was last found to fit the tool."""

    async def _execute(
        self, entry: Entry, named: dict[str, Any], admitted: bool, ended: asyncio.Future[Any]
    ) -> tuple[Entry, float | None]:
        """The entry after one try, and the seconds before another if there is to be one.

        The branch awaits `ended`, which it can cancel without stopping the try, and which is quicker than a shield.
        """
        try:
            read = entry.effect is Effect.READ
            outcome = await (self._read(entry, named) if read else self._act(entry, named, admitted))
            if not ended.done():
                ended.set_result(outcome)
            return outcome
        except Exception as error:
            if not ended.done():
                ended.set_exception(error)
                ended.exception()  # Its branch may be cancelled before it wakes.
            raise
        finally:
            ended.cancel()

    async def _read(self, entry: Entry, named: dict[str, Any]) -> tuple[Entry, float | None]:
        run = self._run
        entry.tries, entry.attempt, entry.ended_at = entry.tries + 1, run.lease.number, None
        timer = asyncio.get_running_loop().call_later(_SHOW_READ_AFTER, self._record, entry)
        try:
            delay = await self._invoke(entry, named)
        except asyncio.CancelledError:
            if self._stored and not run.gate.closed:
                entry.state, entry.error, entry.ended_at = (
                    CallState.REJECTED,
                    "The agent cancelled it.",
                    run.store.clock.now(),
                )
                self._record(entry)
            raise
        finally:
            timer.cancel()
        self._record(entry)
        return entry, delay

    def _record(self, entry: Entry) -> None:
        self._run.submit(Operation(calls.record, (entry.copy(), not self._stored), weight=weight_of(entry)))
        self._stored = True

    async def _act(self, given: Entry, named: dict[str, Any], admitted: bool) -> tuple[Entry, float | None]:
        run = self._run
        arguments = given, not self._stored, admitted, run.journal.abandoned, self._checked
        entry: Entry = await run.send(Operation(calls.begin, arguments, weight=weight_of(given)))
        self._stored = True
        if entry.state is not CallState.STARTED:
            return entry, None
        now, delay = run.store.clock.now(), None
        if now < run.lease_until:
            delay = await self._invoke(entry, named)
        else:  # This process was frozen after the intent: by now a person may have been asked, and have said no.
            state = CallState.UNKNOWN if entry.doubted_in else CallState.REJECTED
            entry.state, entry.error, entry.raised, entry.ended_at = state, "It never started.", None, now
        ended = await run.send(_ending(run, entry))
        if ended is None or run.broken:
            raise LeaseLost("the attempt has ended")
        return ended, delay

    async def _invoke(self, entry: Entry, named: dict[str, Any]) -> float | None:
        run, tool, store = self._run, self._tool, self._run.store
        running_call.set(call := ToolCall(run, entry))
        timeout = timeout_of(tool.timeout, store.settings.tool_timeout_seconds)
        try:
            with tracing.span("call", tool.name, entry.task_id, entry.id, run.span):
                value = await invoke(
                    tool.function, *tool.signature.spread(named), timeout, partial(self._straggle, entry)
                )
        except Exception as error:
            return retry.fail(entry, error, tool.retries, store.clock.now())
        finally:
            call.finish()
        retry.succeed(entry, value, tool.signature.result, store.settings.max_value_bytes, store.clock.now())
        return None

    def _straggle(self, entry: Entry, thread: asyncio.Future[Any]) -> None:
        run, store, late = self._run, self._run.store, entry.copy()

        def arrived(_: object) -> None:
            if isinstance(error := thread.exception(), Exception):
                retry.fail(late, error, 0, store.clock.now())
            else:
                retry.succeed(
                    late,
                    thread.result(),
                    self._tool.signature.result,
                    store.settings.max_value_bytes,
                    store.clock.now(),
                )
            if late.effect is not Effect.READ:
                operation = _ending(run, late)
                operation.arguments = (run.lease, *operation.arguments)
                store.committer.submit(operation)
            run.stragglers.discard(thread)
            run.attention.set()

        run.stragglers.add(thread)
        thread.add_done_callback(arrived)


def _ending(run: Run, entry: Entry) -> Operation:
    return Operation(calls.end, (entry, run.store.name), weight=len(entry.result or ""), persistent=True)
