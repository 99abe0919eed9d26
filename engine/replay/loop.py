"""The event loop on which agent code runs. Each run has its own, and steps it from callbacks of the host loop.

The loop has no sockets and no clock. Whatever comes from outside is let in only when no branch of the agent can run,
one result at a time, lowest turn first. The journal keeps each result's turn, so a replay interleaves the branches as
the first run did, and a race between them ends the same way.

Tools run on the host loop. So does an agent with `resumable=False`, for which this loop keeps no order.
"""

import asyncio
import heapq
import inspect
import logging
import math
import sys
from asyncio import _set_running_loop
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import suppress
from contextvars import Context
from enum import IntEnum, auto
from functools import partial
from itertools import count
from threading import get_ident
from time import monotonic
from typing import Any, NoReturn, TypeVar

from consigne.engine.errors import RunFault
from consigne.engine.replay import foreign_io
from consigne.engine.replay.pace import Pace

log = logging.getLogger("consigne")
T = TypeVar("T")


class Turn(IntEnum):
    """Places in the queue for a branch whose step has no recorded turn. Recorded turns count from 1."""

    FIRST = -1
    NEW_WORK = 1 << 40
    CLOSED_WAIT = 2 << 40
    NEW_RESULT = 3 << 40
    NO_WORK = 4 << 40
    """Comes only when no call or commit is under way."""
    IDLE = 5 << 40
    """Comes only when no short timer is running either."""


class Reason(IntEnum):
    """Why a branch awaits the host loop."""

    WORK = 0
    TIMER = auto()
    WAIT = auto()


_SLICE_SECONDS = 0.002
"""How long the loop runs before it lets the host loop do other things."""
_PATIENT_ROUNDS = 2000
"""A branch that polls with `sleep(0)` never comes to rest, so after this many rounds it gets a result anyway."""
_Elapse = Callable[[], Coroutine[Any, Any, None]]
"""Returns when a timer is to fire."""
_MOST_CANCELLATIONS = 1000
"""A discarded branch that catches this many cancellations is never run again."""
_uncancellable: list[asyncio.Task[Any]] = []
"""Keeps those branches alive. Garbage collection would throw `GeneratorExit` into them, which they would catch too."""


class RunLoop(asyncio.AbstractEventLoop):
    def __init__(self, task_id: str, pace: Pace, on_rest: Callable[[], None]) -> None:
        """`on_rest` is called when no branch can run and no call or commit is under way."""
        self.task_id = task_id
        self.host = asyncio.get_running_loop()
        self.branches: set[asyncio.Task[Any]] = set()
        self.start_timer: Callable[[float], _Elapse] | None = None
        """Gives a coroutine that returns when a timer of that many seconds is to fire."""
        self.fault: RunFault | None = None
        """The first rule of replay that was broken. It fails the task even if agent code caught it."""
        self.unsaved: asyncio.Future[None] | None = None
        """Set while agent code has a result whose commit is still under way. It is cancelled if that commit fails."""
        self._host_thread: int | None = get_ident()
        """The thread that steps this loop. It is None during `call_as_host`."""
        self._pace = pace
        self._on_rest = on_rest
        self._now = 0.0
        self._awaiting = [0] * len(Reason)
        self._ready: deque[asyncio.Handle] = deque()
        self._arrived: list[asyncio.Future[None]] = []
        self._pauses: deque[tuple[asyncio.Future[Any], asyncio.Future[None]]] = deque()
        self._turns: list[tuple[int, int, asyncio.Future[None]]] = []
        self._arrivals = count()
        self._timers: dict[int, asyncio.Task[None]] = {}
        self._failed: list[asyncio.Task[Any]] = []
        self._rounds = 0
        self._stepping = self._scheduled = self._frozen = self._closed = False

    # What the engine asks of the loop

    def is_current(self) -> bool:
        """Whether the caller runs on this loop. Asking asyncio would cost a system call on Python 3.11."""
        return self._stepping and get_ident() == self._host_thread

    def is_clear(self) -> bool:
        """Whether there is no order to keep, so that a result can go to the agent without queueing for its turn."""
        alone = len(self.branches) <= 1 and not (self._ready or self._turns or self._pauses)
        return alone or not self.is_current()

    def at_rest(self) -> bool:
        """Whether nothing but the closing of a wait can move the run on."""
        moving = self._ready or self._arrived or self._pauses or self._turns
        return not (moving or self._awaiting[Reason.WORK] or self._awaiting[Reason.TIMER])

    def count_awaiting(self, reason: Reason) -> int:
        return self._awaiting[reason]

    def unhandled_errors(self) -> list[BaseException]:
        """The exceptions that ended a branch and that nobody has looked at."""
        return [error for branch in self._failed if branch._log_traceback and (error := branch.exception())]

    def advance_time(self, to: float) -> None:
        self._now = max(self._now, to)

    def turn(self, number: int) -> asyncio.Future[None]:
        """Resolves when no branch can run and no lower number is waiting."""
        future = self.create_future()
        heapq.heappush(self._turns, (number, next(self._arrivals), future))
        return future

    def release(self, turn: asyncio.Future[None]) -> None:
        """Resolves a turn early. The engine's code that awaits it must queue again before agent code goes on."""
        self._arrived.append(turn)
        self._schedule()

    async def await_host(self, future: asyncio.Future[T], reason: Reason = Reason.WORK) -> T:
        """Awaits a future of the host loop, which goes on if the branch is cancelled.

        Its timing is not recorded, so the caller must take a turn before it hands anything to agent code.
        """
        if not self.is_current():
            return await (asyncio.shield(future) if isinstance(future, asyncio.Task) else future)
        arrival: asyncio.Future[None] = asyncio.Future(loop=self)
        future.add_done_callback(partial(self._arrive, arrival))
        self._awaiting[reason] += 1
        try:
            await arrival
        finally:
            self._awaiting[reason] -= 1
        return future.result()

    async def pause_for(self, work: Coroutine[Any, Any, T]) -> T:
        """Runs a coroutine on the host loop, with no record and yet with no effect on the order of the branches.

        No result is handed out meanwhile, and pauses end in the order in which they began.
        """
        if not self.is_current():
            return await work
        task, resumption = self.on_host(work), self.create_future()
        task.add_done_callback(partial(self._arrive, None))
        self._pauses.append((task, resumption))
        try:
            await resumption
        finally:
            task.cancel()
        return task.result()

    def on_host(self, work: Coroutine[Any, Any, T], *, commits_first: bool = False) -> asyncio.Task[T]:
        """Starts the work on the host loop, once all that agent code has been given is durable.

        Pass `commits_first=True` for work that begins with a commit of its own, which follows the earlier ones anyway.
        """
        # Not `create_task`: an eager task factory would start it here and now, on the wrong loop.
        if commits_first or self.unsaved is None:
            return asyncio.Task(work, loop=self.host)
        task = asyncio.Task(_after(self.unsaved, work), loop=self.host)
        task.add_done_callback(lambda _: work.close())
        return task

    def call_as_host(self, function: Callable[[], T]) -> T:
        """Calls a function at once, with the host loop as the running one. It is not agent code, so it may do I/O."""
        running, thread, self._host_thread = asyncio.get_running_loop(), self._host_thread, None
        _set_running_loop(self.host)
        try:
            return function()
        finally:
            _set_running_loop(running)
            self._host_thread = thread

    def freeze(self) -> None:
        self._frozen = True

    def thaw(self) -> None:
        self._frozen = False
        self._schedule()

    def discard(self) -> None:
        """Cancels every branch, and goes on doing so until they have all ended."""
        if not self._closed:
            self._closed, self._frozen, self._rounds, self.start_timer = True, False, 0, None
            self._failed.clear()
            for branch in self.branches:
                if _has_started(branch):
                    branch.cancel()
                else:
                    # It takes one step first. Otherwise a coroutine that it was given would be "never awaited".
                    self._ready.append(asyncio.Handle(branch.cancel, (), self))
            if self._ready:
                self._schedule()

    def refuse_io(self, action: str) -> NoReturn:
        self.fail(foreign_io.fault(action))

    def fail(self, fault: RunFault) -> NoReturn:
        """Any thread may call it."""
        self.fault = self.fault or fault
        self.host.call_soon_threadsafe(self._on_rest)
        raise fault

    # Stepping

    def _arrive(self, arrival: asyncio.Future[None] | None, future: asyncio.Future[Any]) -> None:
        if not future.cancelled():
            future.exception()  # The branch gets the error if it is still there, and otherwise nobody needs it.
        if arrival is not None:
            self._arrived.append(arrival)
        if not self._scheduled:
            self._step()

    def _schedule(self) -> None:
        if not (self._stepping or self._scheduled or self.host.is_closed()):
            self._scheduled = True
            self.host.call_soon(self._step)

    def _step(self) -> None:
        self._scheduled = False
        if self._frozen:
            return
        started, hooks = monotonic(), sys.get_asyncgen_hooks()
        self._stepping = True
        _set_running_loop(self)
        sys.set_asyncgen_hooks(None, self._close_generator)
        try:
            while (more := self._advance()) and monotonic() - started < _SLICE_SECONDS:
                pass
        finally:
            sys.set_asyncgen_hooks(*hooks)
            _set_running_loop(self.host)
            self._stepping = False
        self._pace.note_step(monotonic() - started)
        if more:
            self._schedule()
        elif not self._awaiting[Reason.WORK]:
            self._on_rest()

    def _advance(self) -> bool:
        """Runs one round of callbacks. Returns False if there was nothing to do."""
        ready = self._ready
        if self._closed:
            self._cancel_survivors()
        elif not ready or self._rounds >= _PATIENT_ROUNDS:
            self._let_something_in()
        if not ready:
            return False
        self._rounds += 1
        for _ in range(len(ready)):
            if not (handle := ready.popleft())._cancelled:
                try:  # noqa: SIM105
                    handle._run()
                except SystemExit:
                    pass  # It is also the branch's exception, and fails the task. It must not end the process.
        return True

    def _let_something_in(self) -> None:
        self._rounds = 0
        arrived, self._arrived = self._arrived, []
        if sum(map(_resolve, arrived)):
            return
        while self._pauses:
            work, resumption = self._pauses[0]
            if not (work.done() or resumption.done()):
                return
            if _resolve(self._pauses.popleft()[1]):
                return
        while self._turns:
            number, _, future = self._turns[0]
            if not (future.done() or self._is_due(number)) or _resolve(heapq.heappop(self._turns)[2]):
                return

    def _is_due(self, turn: int) -> bool:
        if turn >= Turn.NO_WORK and self._awaiting[Reason.WORK]:
            return False
        return turn < Turn.IDLE or not self._awaiting[Reason.TIMER]

    def _cancel_survivors(self) -> None:
        if self._rounds > _MOST_CANCELLATIONS + 10 * len(self.branches):
            _uncancellable.extend(self.branches)
            self._ready.clear()
            self.branches.clear()
        elif not self._ready:
            for branch in self.branches:
                branch.cancel()

    def _branch_ended(self, branch: asyncio.Task[Any]) -> None:
        self.branches.discard(branch)
        if branch._log_traceback and not self._closed:
            self._failed = [*(other for other in self._failed[-100:] if other._log_traceback), branch]

    def _close_generator(self, generator: AsyncGenerator[Any, Any]) -> None:
        self.call_soon_threadsafe(self.create_task, generator.aclose())

    async def _fire(self, timer: asyncio.TimerHandle, elapse: _Elapse) -> None:
        if not self._closed:
            await elapse()
            self._timers.pop(id(timer), None)
            self.advance_time(timer.when())
            self._ready.append(timer)

    # What asyncio asks of a loop

    def call_soon(self, callback: Any, *args: Any, context: Context | None = None) -> asyncio.Handle:  # type: ignore[override]
        self._ready.append(handle := asyncio.Handle(callback, args, self, context))
        if not self._stepping:
            self._schedule()
        return handle

    def call_soon_threadsafe(self, callback: Any, *args: Any, context: Context | None = None) -> asyncio.Handle:  # type: ignore[override]
        self._ready.append(handle := asyncio.Handle(callback, args, self, context))
        if not self.is_current():
            with suppress(RuntimeError):  # The host loop has closed.
                self.host.call_soon_threadsafe(self._schedule)
        return handle

    def call_later(self, delay: float, callback: Any, *args: Any, context: Context | None = None) -> Any:  # type: ignore[override]
        timer = asyncio.TimerHandle(self._now + delay, callback, args, self, context)
        if delay <= 0:
            self._ready.append(timer)
            self._schedule()
        elif delay < math.inf and self.start_timer:
            self._timers[id(timer)] = self.create_task(self._fire(timer, self.start_timer(float(delay))))
        return timer

    def call_at(self, when: float, callback: Any, *args: Any, context: Context | None = None) -> Any:  # type: ignore[override]
        timer = self.call_later(when - self._now, callback, *args, context=context)
        timer._when = when  # Exactly, since libraries compare it with the time once the timer has fired.
        return timer

    def _timer_handle_cancelled(self, timer: asyncio.TimerHandle) -> None:
        if waiting := self._timers.pop(id(timer), None):
            waiting.cancel()

    def time(self) -> float:
        """Seconds since the task was created, as of the last result that the agent got. The same in every replay."""
        return self._now

    def create_future(self) -> asyncio.Future[Any]:
        return asyncio.Future(loop=self)

    def create_task(self, coro: Any, *, name: str | None = None, context: Context | None = None, **_: Any) -> Any:
        branch = asyncio.Task(coro, loop=self, name=name, context=context)
        self.branches.add(branch)
        branch.add_done_callback(self._branch_ended)
        return branch

    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> asyncio.Future[Any]:  # type: ignore[override]
        """Runs the function at once. Threads would finish in an order that no replay could follow."""
        future = self.create_future()
        try:
            future.set_result(func(*args))
        except Exception as error:
            future.set_exception(error)
        return future

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        if not self._closed:
            error, extra = context.get("exception"), {"task_id": self.task_id}
            log.warning("In agent code: %s", context["message"], exc_info=error, extra=extra)

    def get_exception_handler(self) -> None:
        return None

    def get_task_factory(self) -> None:
        return None

    def get_debug(self) -> bool:
        return False

    def is_running(self) -> bool:
        return True

    def is_closed(self) -> bool:
        return False


async def _after(saved: asyncio.Future[None], work: Coroutine[Any, Any, T]) -> T:
    await asyncio.shield(saved)
    return await work


def _has_started(branch: asyncio.Task[Any]) -> bool:
    coroutine = branch.get_coro()
    return not inspect.iscoroutine(coroutine) or inspect.getcoroutinestate(coroutine) != inspect.CORO_CREATED


def _resolve(future: asyncio.Future[None]) -> bool:
    """Returns False if the branch that awaited it has been cancelled."""
    if future.done():
        return False
    future.set_result(None)
    return True


def _refusing(action: str) -> Callable[..., NoReturn]:
    return lambda loop, *args, **kwargs: loop.refuse_io(action)


for _name in foreign_io.LOOP_METHODS:
    setattr(RunLoop, _name, _refusing(f"loop.{_name}"))
