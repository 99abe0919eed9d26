"""Finds out, from another thread, whose code is blocking an event loop."""

import asyncio
import gc
import sys
import sysconfig
import traceback
from collections.abc import Sequence
from contextvars import Context
from dataclasses import dataclass
from types import FrameType

from consigne.engine.calls.invoke import invocation
from consigne.engine.replay.loop import RunLoop
from consigne.engine.replay.run import Run
from consigne.engine.sdk.current_call import running_call
from consigne.engine.sdk.reports import ToolCall

_LIBRARIES = ("<frozen ", *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")))
_STACK_DEPTH = 12


@dataclass(frozen=True)
class Blocker:
    """The code that is holding the event loop."""

    what: str
    """Such as "The tool fetch_report"."""
    place: str
    """The innermost line of the application's own code, or else the innermost line."""
    stack: str
    task_id: str | None = None
    timeout: float | None = None
    """The timeout in seconds, if the code is a tool, a probe or a transport."""


def find_blocker(loop: asyncio.AbstractEventLoop, thread_id: int, runs: Sequence[Run]) -> Blocker | None:
    """None if the loop's thread has ended."""
    if (innermost := sys._current_frames().get(thread_id)) is None:
        return None
    frames = [frame for frame, _ in traceback.walk_stack(innermost)]
    own = next(filter(_is_application_code, frames), innermost)
    place = f"{own.f_code.co_filename}, line {own.f_lineno}"
    stack = "".join(traceback.format_stack(innermost, _STACK_DEPTH)).rstrip()
    variables = _context_of(asyncio.current_task(loop))
    if (invoked := variables.get(invocation)) and (call := variables.get(running_call)):
        name = getattr(invoked.function, "__name__", type(invoked.function).__name__)
        what = f"The tool {call.tool_name}" if isinstance(call, ToolCall) else f"The transport or probe {name}"
        return Blocker(what, place, stack, call.task_id, invoked.timeout)
    if run := _run_in(frames, runs):
        return Blocker(f"The agent {run.agent.name}", place, stack, run.task.id)
    return Blocker("Code outside any tool or agent", place, stack)


def _is_application_code(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__package__")).partition(".")[0]
    return not (package == "consigne" or frame.f_code.co_filename.startswith(_LIBRARIES))


def _context_of(task: asyncio.Task[object] | None) -> Context:
    # `Task.get_context` is new in Python 3.12. This finds the same object on every version.
    return next((held for held in gc.get_referents(task) if isinstance(held, Context)), Context())


def _run_in(frames: list[FrameType], runs: Sequence[Run]) -> Run | None:
    """The run whose agent code is on this stack, if any."""
    for frame in frames:
        if frame.f_code is RunLoop._step.__code__:
            task_id = frame.f_locals["self"].task_id
            return next((run for run in runs if run.task.id == task_id), None)
    return None
