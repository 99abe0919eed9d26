"""One try of a tool or a transport: running the function, and judging what came of it."""

import asyncio
import inspect
import logging
import math
import random
import threading
from collections.abc import Awaitable, Callable, Generator
from contextlib import suppress
from contextvars import ContextVar, copy_context
from decimal import Decimal
from typing import Any

from consigne.engine import drafts, encoding
from consigne.engine.clock import seconds_of
from consigne.engine.encoding import Codec
from consigne.engine.errors import EffectUnknown, Rejected
from consigne.engine.runtime.definitions import DEFAULT_RETRIES
from consigne.models import Entry
from consigne.models.values import CallState, Effect

log = logging.getLogger("consigne")
_ERROR_LENGTH = 4000


class Ready:
    """An awaitable that may also be left unawaited, as a tool in a thread must."""

    def __init__(self, wait: Callable[[], Awaitable[None]] | None = None) -> None:
        self._wait = wait

    def __await__(self) -> Generator[Any, None, None]:
        if self._wait:
            yield from self._wait().__await__()


class CurrentCall:
    """The running call. Its methods take effect at once: await them in async code, just call them in a thread."""

    def __init__(self, key: str, task_id: str) -> None:
        self.key = key
        """The same across repeats of the call. Give it to the outside service as an idempotency key or a reference."""
        self.task_id = task_id

    def progress(self, text: str, fraction: float | None = None) -> Awaitable[None]:
        """A send has no attempt to report on, so for a transport this and the next two do nothing."""
        return Ready()

    def stream(self, text: str) -> Awaitable[None]:
        return Ready()

    def record_usage(self, tokens: int = 0, cost: Decimal | float | str = 0) -> Awaitable[None]:
        return Ready()


running_call: ContextVar[CurrentCall | None] = ContextVar("consigne_call", default=None)


def current_call() -> CurrentCall:
    if (call := running_call.get()) is None:
        raise RuntimeError("current_call() works inside a tool, a probe or a transport.")
    return call


def rejection(cause: object) -> Rejected:
    """The engine's own refusal of one step. A tool that lets it through has not said that nothing happened."""
    error = Rejected(str(cause))
    error.step_id = ""
    return error


class TimedOut(Exception):
    """We stopped waiting. That is no proof that the function has stopped acting."""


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


def describe(error: BaseException) -> str:
    plain = isinstance(error, Rejected | EffectUnknown | TimedOut)
    text = str(error) if plain else f"{type(error).__name__}: {error}".removesuffix(": ")
    return encoding.text(text[:_ERROR_LENGTH])


def succeed(entry: Entry, value: Any, codec: Codec, limit: int, now: int) -> None:
    """Puts a result in the entry. If it cannot be stored, the entry says so, and the tool is not tried again."""
    entry.ended_at = now
    try:
        encoded = codec.encode(value)
        if drafts.size_of(encoded) > limit:
            raise ValueError(f"its bytes exceed the limit of {limit:,} (CONSIGNE_MAX_VALUE_BYTES)")
        codec.decode(encoded)
    except Exception as error:
        entry.error, entry.returned = (
            encoding.text(f"it returned, but its result cannot be stored: {error}"[:_ERROR_LENGTH]),
            True,
        )
        read = entry.effect is Effect.READ
        entry.state, entry.raised = (
            (CallState.REJECTED, Rejected.__name__) if read else (CallState.UNKNOWN, EffectUnknown.__name__)
        )
    else:
        entry.state, entry.result, entry.error, entry.raised = CallState.SUCCEEDED, encoded, None, None


def fail(entry: Entry, error: Exception, retries: int | None, now: int) -> float | None:
    """Puts an error in the entry. Returns the seconds to wait before another try, or None if there is to be none."""
    # A `Rejected` from the engine is about another step: it says nothing of what this call did before it.
    own = error if isinstance(error, Rejected) and error.step_id is None else None
    asked = None if own is None or own.retry_after is None else max(seconds_of(own.retry_after), 0)
    if own is None:
        log.warning("%s failed.", entry.name, exc_info=error, extra={"task_id": entry.task_id})
    again = entry.effect is not Effect.EXTERNAL and (own is None or asked is not None)
    again = again and entry.tries <= (DEFAULT_RETRIES if retries is None else retries)
    entry.error, entry.retry_after = describe(error), asked
    entry.ended_at = None if isinstance(error, TimedOut) and entry.effect is not Effect.READ else now
    if entry.effect is Effect.READ or (own and not entry.doubted_in):
        entry.state, entry.raised = (CallState.STARTED, None) if again else (CallState.REJECTED, Rejected.__name__)
    else:
        entry.state, entry.raised = CallState.UNKNOWN, None if again else EffectUnknown.__name__
    if not again:
        return None
    backoff = min(0.25 * 2.0 ** min(entry.tries - 1, 12), 300) * random.uniform(0.5, 1)
    return backoff if asked is None else asked + min(backoff, 1) / 4
