"""Progress, streamed text and usage, from agents and from tools."""

import asyncio
import math
import threading
from collections.abc import Awaitable, Callable, Sequence
from decimal import Decimal
from functools import partial

from consigne.engine import encoding
from consigne.engine.input import validation
from consigne.engine.replay.run import Run, current_phase
from consigne.engine.sdk.current_call import CurrentCall, OptionalAwait, PromptMessage
from consigne.models import Entry, Output, ids

_WRITES_BETWEEN_YIELDS = 64
_LONG_TEXT = 1 << 16


def checked_progress(run: Run, text: object, fraction: float | None) -> tuple[str, float | None]:
    fraction = None if fraction is None or math.isnan(fraction) else min(max(float(fraction), 0.0), 1.0)
    return validation.prose(str(text), "message", run.store.settings), fraction


class ToolCall(CurrentCall):
    """One try of a tool. Its reports are always recorded, because a replay does not run the tool."""

    def __init__(self, run: Run, entry: Entry) -> None:
        self.key = entry.key or ""
        self.task_id, self.tool_name = entry.task_id, entry.name
        self.owner = run.task.owner
        self._run, self._writer, self._entry = run, run.writer, entry
        self._thread = threading.get_ident()
        self._output: tuple[str, str] | None = None
        self._writes = 0
        self._finished = False

    def progress(self, text: str, fraction: float | None = None) -> Awaitable[None]:
        text, fraction = checked_progress(self._run, text, fraction)
        return self._write(partial(self._writer.report_progress, text, fraction, None), len(text))

    def stream(self, text: str) -> Awaitable[None]:
        if self._finished or not text:
            return OptionalAwait()
        if self._output is None:
            output_id = ids.named(Output.KIND, self.task_id, self._entry.slot.first)
            self._output = output_id, f"{self._writer.lease.number}:{self._entry.id}:{self._entry.tries}"
        text = validation.prose(text, "text", self._run.store.settings)
        return self._write(partial(self._writer.stream, *self._output, text, False), len(text))

    def record_usage(
        self, tokens: int = 0, cost: Decimal | float | str = 0, *, model: str | None = None, estimated: bool = False
    ) -> Awaitable[None]:
        usage = validation.amounts(tokens, cost)
        model = validation.short_text(model, "model") if model else None
        return self._write(
            partial(self._writer.record_usage, usage, current_phase.get() or None, None, model, estimated)
        )

    def record_prompt(self, messages: Sequence[PromptMessage]) -> Awaitable[None]:
        stored = encoding.dumps(
            [{"role": str(m["role"]), "text": str(m["text"]), "tool": m.get("tool")} for m in messages]
        )
        return self._write(partial(self._writer.record_prompt, self._entry.id, stored), len(stored))

    def finish(self) -> None:
        self._finished = True
        if self._output:
            self._submit(partial(self._writer.stream, *self._output, "", True))

    def _write(self, write: Callable[[], None], length: int = 0) -> Awaitable[None]:
        """Queues the write from any thread. Now and then it slows the tool down, so that the queue stays short."""
        self._writes += 1
        pause = self._writes % _WRITES_BETWEEN_YIELDS == 0 or length > _LONG_TEXT
        if threading.get_ident() == self._thread:
            self._submit(write)
            return OptionalAwait(self._let_writes_commit if pause else None)
        host = self._run.loop.host
        host.call_soon_threadsafe(self._submit, write)
        if pause:
            asyncio.run_coroutine_threadsafe(self._let_writes_commit(), host).result()
        return OptionalAwait()

    def _submit(self, write: Callable[[], None]) -> None:
        if self._run.writer is self._writer and not self._run.parked:  # A thread can outlive its attempt.
            write()

    async def _let_writes_commit(self) -> None:
        await asyncio.sleep(0)
        while self._writer.backlogged:
            await asyncio.sleep(0.001)
