"""Runs a tool, a probe or a transport once, with a timeout."""

import asyncio
import inspect
import math
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from typing import Any

from consigne.engine.errors import TimedOut


async def invoke(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    timeout: float,
    straggle: Callable[[asyncio.Future[Any]], None],
) -> Any:
    """Runs a function; a plain one in a thread. A thread cannot be stopped: one that we leave goes to `straggle`."""
    thread = None
    try:
        async with asyncio.timeout(None if timeout == math.inf else timeout) as limit:
            if inspect.iscoroutinefunction(function):
                return await function(*args, **kwargs)
            result = await asyncio.shield(thread := _in_thread(function, args, kwargs))
            thread = None
            return await result if inspect.isawaitable(result) else result
    except BaseException as error:
        task = asyncio.current_task()
        cancelled = isinstance(error, asyncio.CancelledError) and task is not None and task.cancelling() > 0
        if thread is not None and (cancelled or limit.expired()):
            straggle(thread)
        if limit.expired() and not cancelled:
            raise TimedOut(f"it timed out after {timeout:g} s") from None
        if isinstance(error, SystemExit | asyncio.CancelledError) and not cancelled:
            raise RuntimeError(f"it raised {type(error).__name__}") from error
        raise


def _in_thread(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> asyncio.Future[Any]:
    # A daemon thread of its own: a pool would queue calls while their timeouts run, and hold up the process's exit.
    loop = asyncio.get_running_loop()
    future = loop.create_future()

    def work() -> None:
        settle: Callable[[Any], None]
        try:
            settle, value = future.set_result, function(*args, **kwargs)
        except BaseException as error:
            storable = isinstance(error, Exception) and not isinstance(error, StopIteration)
            settle, value = (
                future.set_exception,
                error if storable else RuntimeError(f"it raised {type(error).__name__}"),
            )
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(settle, value)

    threading.Thread(target=copy_context().run, args=(work,), daemon=True).start()
    return future
