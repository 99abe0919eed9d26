"""Progress, streamed text and usage, from agents and from tools."""

import asyncio
import math
import threading
from collections.abc import Awaitable
from decimal import Decimal

from consigne.engine.input import validation
from consigne.engine.replay.run import Run, current_phase
from consigne.engine.rules import budgets, progress
from consigne.engine.sdk.current_call import CurrentCall, Ready
from consigne.engine.storage.batch import Operation
from consigne.models import Entry, Output, ids
from consigne.models.journal import first_slot

_WRITES_PER_BREATH = 64


def progress_write(run: Run, text: object, fraction: float | None, mark: str | None) -> Operation:
    text = validation.prose(str(text), "message", run.store.settings)
    fraction = None if fraction is None or math.isnan(fraction) else min(max(float(fraction), 0.0), 1.0)
    return Operation(progress.report, (text, fraction, mark), weight=len(text))


def usage_write(tokens: int, cost: Decimal | float | str, mark: str | None) -> Operation:
    return Operation(budgets.record_usage, (validation.amounts(tokens, cost), current_phase.get() or None, mark))


class ToolCall(CurrentCall):
    """One try of a tool. Whatever it reports is recorded each time that it really runs."""

    def __init__(self, run: Run, entry: Entry) -> None:
        self.key = entry.key or ""
        self.task_id = entry.task_id
        self._run, self._lane, self._entry = run, run.lane, entry
        self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()
        self._output: tuple[str, str] | None = None
        self._writes = 0
        self._over = False

    def progress(self, text: str, fraction: float | None = None) -> Awaitable[None]:
        return self._write(progress_write(self._run, text, fraction, None))

    def stream(self, text: str) -> Awaitable[None]:
        """Adds to the call's output. If the call runs again, its output starts again."""
        if self._over or not text:
            return Ready()
        if self._output is None:
            output_id = ids.named(Output.KIND, self.task_id, first_slot(self._entry.slot))
            self._output = output_id, f"{self._run.lease.number}:{self._entry.id}:{self._entry.tries}"
        text = validation.prose(text, "text", self._run.store.settings)
        return self._write(Operation(progress.stream, (*self._output, text, False), weight=len(text)))

    def record_usage(self, tokens: int = 0, cost: Decimal | float | str = 0) -> Awaitable[None]:
        return self._write(usage_write(tokens, cost, None))

    def finish(self) -> None:
        self._over = True
        if self._output:
            self._submit(Operation(progress.stream, (*self._output, "", True)))

    def _write(self, operation: Operation) -> Awaitable[None]:
        self._writes += 1
        pause = self._writes % _WRITES_PER_BREATH == 0 or operation.weight > 1 << 16
        if threading.get_ident() == self._thread:
            self._submit(operation)
            return Ready(self._breathe if pause else None)
        self._loop.call_soon_threadsafe(self._submit, operation)
        if pause:
            asyncio.run_coroutine_threadsafe(self._breathe(), self._loop).result()
        return Ready()

    def _submit(self, operation: Operation) -> None:
        if self._run.lane is self._lane and not self._run.parked:  # A thread can outlive its attempt.
            self._run.submit(operation)

    async def _breathe(self) -> None:
        await asyncio.sleep(0)
        while self._run.backlogged:
            await asyncio.sleep(0.001)
