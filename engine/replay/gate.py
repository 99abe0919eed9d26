"""Hands results to an agent's parallel branches one at a time, and knows when they have all come to rest.

A result goes out only when no branch can run, and the lowest turn goes first. The journal keeps each result's turn,
so a replay interleaves the branches as the first run did, and a race between them ends the same way.
"""

import asyncio
import heapq
import weakref
from collections.abc import Callable, Coroutine, Generator
from contextvars import Context, ContextVar, copy_context
from itertools import count
from typing import Any, TypeVar

T = TypeVar("T")

# Turns below these are the recorded ones.
NEW_WORK = 1 << 40
CLOSED_WAIT = 2 << 40
NEW_RESULT = 3 << 40
ALL_QUIET = 4 << 40
"""Comes only when no work is in flight either."""

_QUIET_TICKS = 4
"""Loop iterations without a step after which branches are at rest: `gather` passes results on in callbacks."""
_PATIENT_TICKS = 2000
_STEPS_TO_DIE = 1000

_current: ContextVar["Gate | None"] = ContextVar("consigne_gate", default=None)


class _Tally:
    """Counts the `with` blocks that are open."""

    __slots__ = ("count", "gate")

    def __init__(self, gate: "Gate") -> None:
        self.count = 0
        self.gate = weakref.proxy(gate)  # No cycle, so a run's memory is freed as soon as it ends.

    def __enter__(self) -> None:
        self.count += 1

    def __exit__(self, *_: object) -> None:
        self.count -= 1
        self.gate.stir()


class Gate:
    def __init__(self, on_rest: Callable[[], None]) -> None:
        self.branches: set[asyncio.Task[Any]] = set()
        self.working = _Tally(self)
        """Around a call or a commit: the run is not at rest."""
        self.holding = _Tally(self)
        """Around I/O that the journal does not order: no result goes out meanwhile."""
        self.waiting = _Tally(self)
        """Around an open wait."""
        self.frozen = self.closed = False
        self.steps = 0
        self._loop = asyncio.get_running_loop()
        self._on_rest = on_rest
        self._turns: list[tuple[int, int, asyncio.Future[None]]] = []
        self._arrivals = count()
        self._watching = False

    def start(self, coroutine: Coroutine[Any, Any, T], context: Context) -> asyncio.Task[T]:
        """Starts the first branch. Every task created under it is a branch too."""
        if not isinstance(factory := self._loop.get_task_factory(), _Factory):
            self._loop.set_task_factory(_Factory(factory))
        context.run(_current.set, self)
        return self._loop.create_task(coroutine, context=context)

    def is_clear(self) -> bool:
        """With a single branch there is no order to keep."""
        return len(self.branches) <= 1 and not (self._turns or self.frozen or self.holding.count)

    def turn(self, number: int) -> asyncio.Future[None]:
        future = self._loop.create_future()
        heapq.heappush(self._turns, (number, next(self._arrivals), future))
        self.stir()
        return future

    def at_rest(self) -> bool:
        """Only the closing of a wait can move the run on."""
        return bool(self.waiting.count) and not (
            self._watching or self._turns or self.working.count or self.holding.count
        )

    def stir(self) -> None:
        if not self._watching and (self._turns or self.waiting.count):
            self._watching = True
            self._loop.call_soon(self._watch, self.steps, 0, 0)

    def _watch(self, steps: int, quiet: int, ticks: int) -> None:
        quiet = quiet + 1 if steps == self.steps else 0
        if quiet < _QUIET_TICKS and (ticks < _PATIENT_TICKS or not self._turns):
            self._loop.call_soon(self._watch, self.steps, quiet, ticks + 1)
            return
        self._watching = False
        while self._turns and self._turns[0][2].done():
            heapq.heappop(self._turns)
        if self.frozen or self.closed or self.holding.count:
            return
        if not self._turns:
            self._on_rest()
        elif self._turns[0][0] < ALL_QUIET or not self.working.count:
            heapq.heappop(self._turns)[2].set_result(None)
            self.stir()

    def close(self) -> None:
        self.closed = True
        for branch in self.branches:
            branch.cancel()
        for *_, future in self._turns:
            future.cancel()

    def _drop(self, branch: asyncio.Task[Any]) -> None:
        self.branches.discard(branch)
        if self.closed and not branch.cancelled():
            branch.exception()  # A discarded run's errors concern nobody.


def current() -> Gate | None:
    return _current.get()


def outside(coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Runs a coroutine with the caller's context variables, but not as a branch: discarding the run leaves it alone."""
    context = copy_context()
    context.run(_current.set, None)
    return asyncio.Task(coroutine, context=context)


class _Factory:
    def __init__(self, inner: Any) -> None:
        self._inner = inner

    def __call__(self, loop: asyncio.AbstractEventLoop, coroutine: Any, /, **options: Any) -> asyncio.Task[Any]:
        context = options.get("context")
        if gate := _current.get() if context is None else context.get(_current):
            coroutine = _Branch(coroutine, gate)
        task = self._inner(loop, coroutine, **options) if self._inner else asyncio.Task(coroutine, loop=loop, **options)
        if gate:
            gate.branches.add(task)
            task.add_done_callback(gate._drop)
        return task


class _Branch(Coroutine[Any, Any, Any]):
    """A coroutine that tells the gate of each step that it takes."""

    def __init__(self, coroutine: Coroutine[Any, Any, Any], gate: Gate) -> None:
        self._coroutine = coroutine
        self._gate = gate
        self._lives = _STEPS_TO_DIE

    def send(self, value: Any) -> Any:
        return self._step(self._coroutine.send, value)

    def throw(self, *error: Any) -> Any:
        return self._step(self._coroutine.throw, *error)

    def _step(self, method: Callable[..., Any], *arguments: Any) -> Any:
        gate = self._gate
        gate.steps += 1
        if gate.closed:
            self._lives -= 1
            if self._lives < 0:  # It catches every cancellation, in a loop.
                raise asyncio.CancelledError
        try:
            return method(*arguments)
        except SystemExit as error:  # It would stop the event loop, and every other task with it.
            raise RuntimeError(f"The agent called sys.exit({error.code!r}).") from error
        finally:
            gate.stir()

    def close(self) -> None:
        self._coroutine.close()

    def __await__(self) -> Generator[Any, Any, Any]:
        return self._coroutine.__await__()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._coroutine, name)
