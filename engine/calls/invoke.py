"""Runs a tool, a probe or a transport once, with a timeout."""

import asyncio
import inspect
import math
from collections.abc import Callable
from contextvars import ContextVar
from types import FunctionType
from typing import Any, NamedTuple

from consigne.engine.calls import threads
from consigne.engine.calls.slow_calls import SLOW_SECONDS, slow_calls_on
from consigne.engine.errors import TimedOut
from consigne.engine.sdk.current_call import running_call

_LATE_SECONDS = 0.5
"""A timer that fires later than this was held up by a blocked event loop."""


class Invocation(NamedTuple):
    function: Callable[..., Any]
    timeout: float


invocation: ContextVar[Invocation | None] = ContextVar("consigne_invocation", default=None)
"""Set for the function and for the asyncio tasks that it starts, so that a blocked loop can be traced to it."""


def is_async(function: Callable[..., Any]) -> bool:
    if type(function) is FunctionType and function.__code__.co_flags & inspect.CO_COROUTINE:
        return True  # The usual case, for a tenth of the cost.
    return inspect.iscoroutinefunction(function)


async def invoke(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    timeout: float,
    on_late_thread: Callable[[asyncio.Future[Any]], None],
) -> Any:
    """Runs a function; a plain `def` in a thread. The timeout starts once it has that thread.

    A thread cannot be stopped. If we stop waiting for one, `on_late_thread` is given the future of its result.
    """
    invocation.set(Invocation(function, timeout))
    if is_async(function):
        return await _within(timeout, lambda: function(*args, **kwargs))
    call = running_call.get()
    async with threads.reserved(function, call.task_id if call else "") as ticket:
        assert ticket
        thread = ticket.run(args, kwargs)

    async def result() -> Any:
        try:
            value = await asyncio.shield(thread)
        except asyncio.CancelledError:
            on_late_thread(thread)
            raise
        return await value if inspect.isawaitable(value) else value

    return await _within(timeout, result)


def unawaited_work(late_result: object) -> TimedOut | None:
    """The error for a function that ended after its timeout by returning an awaitable, which nobody will await.

    Such an ending does not show whether the function's work was done.
    """
    if not inspect.isawaitable(late_result):
        return None
    if inspect.iscoroutine(late_result):
        late_result.close()
    return TimedOut("it timed out before it had done all of its work")


async def _within(timeout: float, start: Callable[[], Any]) -> Any:
    """Like `asyncio.timeout`, except that a timer which a blocked loop has held up is given that time again."""
    loop = asyncio.get_running_loop()
    task, slow_calls, due = asyncio.current_task(loop), slow_calls_on(loop), loop.time() + timeout
    assert task
    timer: asyncio.TimerHandle | None = None
    expired = False

    def start_timer() -> None:
        nonlocal timer
        timer = loop.call_at(due, expire_unless_late)

    def expire() -> None:
        nonlocal expired
        expired = task.cancel()

    def expire_unless_late() -> None:
        nonlocal timer
        # While the loop was blocked the function could not go on, and its reply may be waiting to be read.
        if (late := loop.time() - due) > _LATE_SECONDS:
            timer = loop.call_later(min(late, timeout), expire)
        else:
            expire()

    if timeout <= SLOW_SECONDS:
        start_timer()
    elif timeout != math.inf:
        slow_calls.watch(loop, start_timer)
    try:
        return await start()
    except BaseException as error:
        if task.cancelling() > expired and isinstance(error, asyncio.CancelledError):
            raise  # Its caller was cancelled.
        if expired:
            raise TimedOut(f"it timed out after {timeout:g} s") from None
        if isinstance(error, SystemExit | asyncio.CancelledError):
            raise RuntimeError(f"it raised {type(error).__name__}") from error
        raise
    finally:
        slow_calls.forget(start_timer)
        if timer:
            timer.cancel()
        if expired:
            task.uncancel()
